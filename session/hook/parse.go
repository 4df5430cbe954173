package hook

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/patch"
)

// maxHooks bounds those of one file, since all that match an event run at once.
const maxHooks = 200

// A matcher of plain names is a list, and any other a regular expression.
var plainNames = lazy.Regexp(`^[\w\s|,-]+$`)

// Declared is what one file says.
type Declared struct {
	Hooks []Hook
	// Unsupported names the hooks that cannot run here. Unenforced is the first of them that could have blocked something.
	Unsupported []string
	Unenforced  string
}

// Decode reads a JSON file as people save it. Its error names the line.
func Decode(name string, data []byte, target any) error {
	data, _ = patch.Decode(data)
	if data = bytes.TrimPrefix(data, []byte("\ufeff")); len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	err := json.Unmarshal(data, target)
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%s:%d: this is not JSON: %w", name, line(syntax.ByteOffset), syntax.Err)
	} else if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s:%d: %w", name, line(mismatch.ByteOffset), wrongType(mismatch))
	}
	return err
}

func wrongType(mismatch *json.SemanticError) error {
	return fmt.Errorf("the value at %q has the wrong type", "/"+strings.TrimPrefix(string(mismatch.JSONPointer), "/"))
}

// ParseFile reads a hooks.json, or a file of Claude Code's settings.
func ParseFile(name string, data []byte) (Declared, error) {
	var file map[string]any
	if err := Decode(name, data, &file); err != nil || file["disableAllHooks"] == true {
		return Declared{}, err
	}
	for _, event := range events {
		if file[string(event)] != nil {
			return Declared{}, fmt.Errorf(`%s: %s belongs inside {"hooks": {…}}`, name, event)
		}
	}
	table, isObject := file["hooks"].(map[string]any)
	if !isObject && file["hooks"] != nil {
		return Declared{}, fmt.Errorf("%s: hooks must be an object with a member for each event", name)
	}
	declared, err := ParseTable(name, table)
	if err != nil {
		return declared, fmt.Errorf("%s: hooks.%w", name, err)
	}
	return declared, nil
}

// ParseTable reads the hooks of a decoded file. Its error begins with the event.
func ParseTable(source string, table map[string]any) (d Declared, _ error) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if err := d.addEvent(source, Event(name), table[name]); err != nil {
			return Declared{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return d, nil
}

func (d *Declared) addEvent(source string, event Event, value any) error {
	if !slices.Contains(events, event) {
		return d.addUnknownEvent(event)
	}
	var groups []struct {
		Matcher string    `json:"matcher"`
		Hooks   []Handler `json:"hooks"`
	}
	encoded, _ := json.Marshal(value) // what cannot be encoded fails below
	// Codex's TOML spells some keys as status_message.
	err := json.Unmarshal(encoded, &groups, json.MatchCaseInsensitiveNames(true))
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok && mismatch.JSONPointer != "" {
		return wrongType(mismatch)
	} else if err != nil {
		return errors.New("it must be a list of entries, each with its hooks")
	}
	for _, group := range groups {
		pattern, err := compile(group.Matcher)
		if err != nil {
			return fmt.Errorf("the matcher %q: %w", group.Matcher, err)
		} else if group.Hooks == nil {
			return errors.New("an entry has no list of hooks")
		}
		for _, handler := range group.Hooks {
			if err := d.add(Hook{Event: event, Matcher: group.Matcher, Handler: handler, Source: source, pattern: pattern}); err != nil {
				return err
			}
		}
	}
	return nil
}

// addUnknownEvent passes over the peers' further events, but not over a slip that would leave a guard out.
func (d *Declared) addUnknownEvent(event Event) error {
	const slip = 2
	for _, known := range events {
		if len(event) <= len(known)+slip && levenshtein.ComputeDistance(strings.ToLower(string(event)), strings.ToLower(string(known))) <= min(slip, len(known)/4) {
			return fmt.Errorf("unknown event; did you mean %q?", known)
		}
	}
	if event != "state" { // where Codex notes what its user trusts
		d.skip(string(event), event == "PreModelRequest")
	}
	return nil
}

func (d *Declared) add(h Hook) error {
	switch {
	case h.Type != "" && h.Type != "command":
		d.skip(fmt.Sprintf("%s of type %q", h.Event, h.Type), h.IsGuard())
	case strings.TrimSpace(h.Command) == "":
		return errors.New("a hook has no command")
	case h.Seconds < 0:
		return errors.New("a timeout must not be negative")
	case !slices.Contains([]string{"", "block", "continue"}, h.OnFailure):
		return fmt.Errorf("onFailure is %q, not block or continue", h.OnFailure)
	case h.Remote && h.Sandbox != nil && !*h.Sandbox:
		return errors.New("a remote hook always runs in the sandbox")
	case len(d.Hooks) == maxHooks:
		return fmt.Errorf("the file has more than the limit of %d hooks", maxHooks)
	default:
		d.Hooks = append(d.Hooks, h)
	}
	return nil
}

func (d *Declared) skip(what string, guards bool) {
	if d.Unsupported = append(d.Unsupported, what); guards && d.Unenforced == "" {
		d.Unenforced = what
	}
}

func compile(matcher string) (pattern *regexp.Regexp, err error) {
	switch matcher = strings.TrimSpace(matcher); {
	case plainNames().MatchString(matcher):
		names := strings.Fields(strings.NewReplacer("|", " ", ",", " ").Replace(matcher))
		pattern, err = regexp.Compile("^(" + strings.Join(names, "|") + ")$")
	case matcher != "" && matcher != "*":
		pattern, err = regexp.Compile(matcher)
	}
	return pattern, err
}
