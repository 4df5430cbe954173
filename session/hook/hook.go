// Package hook knows the format of hooks that Codex and Claude Code share: how
// they are declared, what they are told, and what their answers mean. It decides nothing.
package hook

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An Event is a moment at which hooks run.
type Event string

// The events, as the peers spell them.
const (
	SessionStart       Event = "SessionStart"
	SessionEnd         Event = "SessionEnd"
	UserPromptSubmit   Event = "UserPromptSubmit"
	PreToolUse         Event = "PreToolUse"
	PermissionRequest  Event = "PermissionRequest"
	PostToolUse        Event = "PostToolUse"
	PostToolUseFailure Event = "PostToolUseFailure"
	PreCompact         Event = "PreCompact"
	PostCompact        Event = "PostCompact"
	Stop               Event = "Stop"
	SubagentStart      Event = "SubagentStart"
	SubagentStop       Event = "SubagentStop"
)

var events = []Event{
	SessionStart, UserPromptSubmit, PreToolUse, PermissionRequest, PostToolUse, PostToolUseFailure, PreCompact, PostCompact, Stop, SessionEnd,
	SubagentStart, SubagentStop,
}

// guards reports whether the event's hooks stand between a request and its effect.
func (e Event) guards() bool {
	return e == UserPromptSubmit || e == PreToolUse || e == PermissionRequest
}

const (
	defaultTimeout = 10 * time.Minute
	// MaxLinger is how long a hook may hold up the end of a thread.
	MaxLinger = 3 * time.Second
)

// A Hook is a shell command to run at an Event. Its JSON is part of what the user has
// trusted, so a new field must be left out while it is zero.
type Hook struct {
	Event   Event  `json:"event"`
	Matcher string `json:"matcher,omitzero"`
	Handler
	// Source is the file that declares it.
	Source string `json:"-"`

	pattern *regexp.Regexp // nil if it matches everything
}

// A Handler is the innermost object of a declaration.
type Handler struct {
	Type    string   `json:"type,omitzero"`
	Command string   `json:"command,omitzero"`
	Args    []string `json:"args,omitzero"` // with these, Command is a program
	If      string   `json:"if,omitzero"`
	Seconds float64  `json:"timeout,omitzero"`
	Async   bool     `json:"async,omitzero"`
	// OnFailure is block or continue.
	OnFailure string `json:"onFailure,omitzero"`
	Status    string `json:"statusMessage,omitzero"`

	// Sandbox, which is true unless given, and Remote say where one of the user's own hooks runs.
	Sandbox *bool `json:"sandbox,omitzero"`
	Remote  bool  `json:"remote,omitzero"`
}

// Matches reports whether the hook's matcher takes a name, such as that of a tool.
func (h Hook) Matches(name string) bool { return h.pattern == nil || h.pattern.MatchString(name) }

// Timeout is how long it may run.
func (h Hook) Timeout() time.Duration {
	timeout := cmp.Or(time.Duration(min(h.Seconds, 24*60*60)*float64(time.Second)), defaultTimeout)
	if h.Event == SessionEnd {
		return min(timeout, MaxLinger)
	}
	return timeout
}

// BlocksOnFailure reports whether a failure or a timeout counts as a refusal.
func (h Hook) BlocksOnFailure() bool {
	return !h.Async && (h.OnFailure == "block" || h.OnFailure == "" && h.Event.guards())
}

// IsGuard reports whether the turn could do more without it.
func (h Hook) IsGuard() bool { return !h.Async && h.Event.guards() }

// Script is what the shell is given.
func (h Hook) Script() string {
	if h.Args == nil {
		return h.Command
	}
	words := slices.Concat([]string{h.Command}, h.Args)
	quote := strings.NewReplacer("'", `'\''`, "${CLAUDE_PROJECT_DIR}", `'"$CLAUDE_PROJECT_DIR"'`)
	for i, word := range words {
		words[i] = "'" + quote.Replace(word) + "'"
	}
	return strings.Join(words, " ")
}

// Describe says when it runs and what, for a person.
func (h Hook) Describe() string {
	when := string(h.Event)
	if h.Matcher != "" {
		when += " " + h.Matcher
	}
	if h.If != "" {
		when += " if " + h.If
	}
	return fmt.Sprintf("%s: %s", when, h.Script())
}
