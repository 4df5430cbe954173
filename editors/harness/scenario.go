// Package harness plays scenarios: a scripted model against a real sidecar,
// with real files, processes and remote environments.
package harness

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/model"
)

// refused is the status of a turn that did not start.
const refused = "refused"

// A Scenario is a stage and the turns to play on it. docs/harness.md describes each key.
type Scenario struct {
	Version int    `toml:"version"`
	Name    string `toml:"name"`
	stage.Plan
	Turns     []turn `toml:"turns"`
	Otherwise *reply `toml:"otherwise"`

	file *tomlfile.File
}

type turn struct {
	Prompt    string            `toml:"prompt"`
	Undo      bool              `toml:"undo"`
	Settings  map[string]any    `toml:"settings"`
	Buffers   map[string]string `toml:"buffers"`
	Replies   []reply           `toml:"replies"`
	Approvals []approval        `toml:"approvals"`
	Expect    expectation       `toml:"expect"`
}

type approval struct {
	Decision    thread.Decision     `toml:"decision"`
	Feedback    string              `toml:"feedback"`
	Kind        thread.ApprovalKind `toml:"kind"`
	Environment string              `toml:"environment"`
	Contains    string              `toml:"contains"`
}

type expectation struct {
	Status        string            `toml:"status"`
	Error         string            `toml:"error"`
	Answer        string            `toml:"answer"`
	Commands      []command         `toml:"commands"`
	Files         map[string]string `toml:"files"`
	Buffers       map[string]string `toml:"buffers"`
	Absent        []string          `toml:"absent"`
	ModelSaw      []string          `toml:"model_saw"`
	ModelNeverSaw []string          `toml:"model_never_saw"`
}

type command struct {
	Environment string `toml:"environment"`
	Contains    string `toml:"contains"`
	Output      string `toml:"output"`
	ExitCode    *int   `toml:"exit_code"`
	Status      string `toml:"status"`
}

// Load reads a scenario file.
func Load(path string) (*Scenario, error) {
	s := new(Scenario)
	var err error
	if s.file, err = tomlfile.Read(path, s); err != nil {
		return nil, err
	}
	s.Name = cmp.Or(s.Name, filepath.Base(path))
	return s, s.validate()
}

func (s *Scenario) validate() error {
	if err := s.file.Strict(); err != nil {
		return err
	}
	if version := s.file.At("version"); version.Present() && s.Version != 1 {
		return version.Errorf("this agent-sidecar reads version 1, not %d", s.Version)
	}
	problems := []error{s.file.At("wire_api").OneOf(model.Responses, model.Chat, model.Anthropic)}
	if s.Otherwise != nil {
		problems = append(problems, at(s.file.At("otherwise"), s.Otherwise.validate()))
	}
	for i, turn := range s.Turns {
		problems = append(problems, s.validateTurn(turn, s.file.At("turns").Item(i))...)
	}
	return errors.Join(problems...)
}

func (s *Scenario) validateTurn(t turn, key *tomlfile.Key) (problems []error) {
	if !t.Undo && strings.TrimSpace(t.Prompt) == "" {
		problems = append(problems, key.Errorf("a turn needs a prompt"))
	} else if t.Undo && len(t.Prompt)+len(t.Settings)+len(t.Replies) > 0 {
		problems = append(problems, key.Errorf("an undo has no prompt, settings or replies"))
	}
	_, err := t.settings(func(text string) string { return strings.ReplaceAll(text, "{{dir:", "/{{dir:") })
	problems = append(problems,
		at(key.At("settings"), err),
		key.At("expect", "status").OneOf(string(thread.Completed), string(thread.Interrupted), string(thread.Failed), refused))
	for i, reply := range t.Replies {
		problems = append(problems, at(key.At("replies").Item(i), reply.validate()))
	}
	for i, approval := range t.Approvals {
		key := key.At("approvals").Item(i)
		if approval.Decision == "" {
			problems = append(problems, key.Errorf("an approval needs a decision"))
		}
		problems = append(problems, key.At("decision").OneOf(
			string(thread.Accept), string(thread.AcceptForThread), string(thread.AcceptAlways), string(thread.Decline), string(thread.Cancel)))
	}
	// With a mistyped machine, a file would always be absent.
	for _, name := range t.Expect.Absent {
		id, _, remote := strings.Cut(name, ":")
		if remote && id != thread.LocalID && !slices.ContainsFunc(s.Remotes, func(r stage.Remote) bool { return r.ID == id }) {
			problems = append(problems, key.At("expect", "absent").Errorf("there is no machine %q", id))
		}
	}
	return problems
}

func at(key *tomlfile.Key, err error) error {
	if err != nil {
		return key.Errorf("%v", err)
	}
	return nil
}

func (t turn) settings(expand func(string) string) (update thread.Update, err error) {
	data, err := json.Marshal(mapStrings(t.Settings, func(text string) any { return expand(text) }))
	if err == nil {
		err = json.Unmarshal(data, &update, json.RejectUnknownMembers(true))
	}
	return update, err
}

// mapStrings returns a copy of a decoded value with each string in it replaced.
func mapStrings(value any, replace func(string) any) any {
	switch value := value.(type) {
	case string:
		return replace(value)
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = mapStrings(element, replace)
		}
		return list
	case map[string]any:
		table := make(map[string]any, len(value))
		for name, element := range value {
			table[name] = mapStrings(element, replace)
		}
		return table
	}
	return value
}
