// Package rollout stores threads. Each is an append-only log of JSON lines,
// which holds every turn's frozen rules, items and decisions, and the history
// that the model sees. docs/threads.md describes the format.
package rollout

import (
	"bytes"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// A format rises only when an earlier version would misread a log, and a log has the lowest that it can.
const (
	plainFormat  = 1
	rewindFormat = 2 // it may hold a Rewound record
	latestFormat = rewindFormat
)

// Type says what a Record holds.
type Type string

// A reader skips a type that it does not know.
const (
	Began       Type = "thread"     // Header; the first line
	Renamed     Type = "title"      // Title
	Configured  Type = "settings"   // Settings and EditorConfigs, for the next turn
	TurnStarted Type = "turn"       // Frozen and EditorConfigs
	Shown       Type = "item"       // Item; it replaces an earlier one with its id
	Decided     Type = "decision"   // Decision
	Remembered  Type = "history"    // Entries, which extend the history
	Compacted   Type = "checkpoint" // Entries, which replace the history
	TurnEnded   Type = "outcome"    // Outcome and Standing
	Rewound     Type = "rewind"     // ItemID, if the turn is not taken back from its start
)

// A Record is one line of a log.
type Record struct {
	// These two come first, so that a scan need not decode the rest.
	Type   Type   `json:"type"`
	TurnID string `json:"turn,omitzero"`

	At time.Time `json:"at"` // set by Append

	Header   *Header          `json:"thread,omitzero"`
	Title    string           `json:"title,omitzero"`
	Settings *thread.Settings `json:"settings,omitzero"`
	Frozen   *thread.Frozen   `json:"frozen,omitzero"`
	Item     *thread.Item     `json:"item,omitzero"`
	Decision *Decision        `json:"decision,omitzero"`
	Entries  []*model.Entry   `json:"entries,omitempty"`
	Outcome  *thread.Outcome  `json:"outcome,omitzero"`
	ItemID   string           `json:"itemId,omitzero"`
	Standing
	// CostUSD is the thread's so far. Settings, turns and outcomes have it, so that no rewind or crash loses it.
	CostUSD float64 `json:"costUsd,omitzero"`

	// EditorConfigs are those that the editor has given, by environment, selected or not.
	EditorConfigs map[string]thread.EnvironmentConfig `json:"editorConfigs,omitempty"`
}

// A Header says what a thread is.
type Header struct {
	Format     int          `json:"format"`
	ThreadID   string       `json:"threadId"`
	Title      string       `json:"title"`
	Cwd        machine.Path `json:"cwd,omitzero"`
	ForkedFrom string       `json:"forkedFrom,omitzero"`
	// Parent is the thread that this one worked for as a subagent.
	Parent string `json:"parent,omitzero"`
}

// Standing is what a turn leaves for the next, beside the history.
type Standing struct {
	ContextTokens int  `json:"contextTokens,omitzero"`
	PlanReady     bool `json:"planReady,omitzero"`
}

// A Decision says who allowed or refused one action, and why.
type Decision struct {
	ItemID        string              `json:"itemId,omitzero"`
	Kind          thread.ApprovalKind `json:"kind"`
	EnvironmentID string              `json:"environmentId,omitzero"`
	Cwd           machine.Path        `json:"cwd,omitzero"`
	// Subject is the script, the files, the host or the tool.
	Subject string `json:"subject"`

	Allowed   bool `json:"allowed"`
	Sandboxed bool `json:"sandboxed,omitzero"` // it was allowed to run confined only
	// By is one word: user, rule, grant (an earlier answer) or policy (the settings).
	By string `json:"by"`
	// Answer is the user's, if they were asked.
	Answer thread.Decision `json:"answer,omitzero"`
	// Reason is the rule, the setting or the user's feedback.
	Reason string `json:"reason,omitzero"`
}

// whole reports whether r has what its type promises.
func (r *Record) whole() bool {
	switch r.Type {
	case Began:
		return r.Header != nil
	case Configured:
		return r.Settings != nil
	case TurnStarted:
		return r.Frozen != nil
	case Shown:
		return r.Item != nil
	case Decided:
		return r.Decision != nil
	case TurnEnded:
		return r.Outcome != nil
	}
	return r.Type != ""
}

// headSize is enough of a line for glance.
const headSize = 128

// glance reads the type and the turn from the start of a line as we write it.
func glance(head []byte) (_ Type, turnID string, ok bool) {
	rest, ok := bytes.CutPrefix(head, []byte(`{"type":"`))
	kind, rest, closed := bytes.Cut(rest, []byte(`",`))
	if !ok || !closed {
		return "", "", false
	}
	if rest, ok = bytes.CutPrefix(rest, []byte(`"turn":"`)); !ok {
		return Type(kind), "", bytes.HasPrefix(rest, []byte(`"at"`))
	}
	turn, _, ok := bytes.Cut(rest, []byte(`"`))
	return Type(kind), string(turn), ok
}
