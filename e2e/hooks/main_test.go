// Package hooks tests hooks, trust and slash commands through the built binary. What takes a real sandbox is in e2e/confined.
package hooks

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// None of these needs a sandbox on the machine that runs the tests.
const (
	unasked   = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"
	onRequest = "sandbox_mode = 'danger-full-access'\n"
	asked     = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"
)

// logIt is a hook that keeps its input in its machine's home folder.
const logIt = `cat >>"$HOME/seen"`

type object = map[string]any

// on declares one hook.
func on(event, matcher, command string, more ...object) object {
	handler := object{"type": "command", "command": command}
	for _, keys := range more {
		maps.Copy(handler, keys)
	}
	return object{"event": event, "matcher": matcher, "hooks": []object{handler}}
}

func hooksJSON(entries ...object) string {
	events := map[string][]object{}
	for _, entry := range entries {
		event := entry["event"].(string)
		events[event] = append(events[event], object{"matcher": entry["matcher"], "hooks": entry["hooks"]})
	}
	return encode(object{"hooks": events})
}

func encode(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return string(text)
}

// says is a hook that gives an answer.
func says(answer object) string { return "echo '" + encode(answer) + "'" }

func specific(answer object) string { return says(object{"hookSpecificOutput": answer}) }

var withDevbox = []stage.Remote{{ID: "devbox"}}

func start(t *testing.T, config string, hooks ...object) *editortest.Editor {
	t.Parallel()
	return editortest.Start(t, stage.Plan{Config: config, Remotes: withDevbox, Home: stage.Files{"hooks.json": hooksJSON(hooks...)}})
}

func done() scripted.Reply { return scripted.Say("done") }

// call plays a turn of one call, and returns what the model was told.
func call(ed *editortest.Editor, reply scripted.Reply) string {
	ed.Turn("go", reply, done())
	return ed.LastRequest().LastResult()
}

// seen returns, once, the inputs that logIt has kept on a machine.
func seen(t *testing.T, ed *editortest.Editor, id string) (inputs []object) {
	path := filepath.Join(ed.Root, "user", id, "seen")
	data, _ := os.ReadFile(path)
	_ = os.Remove(path)
	for line := range strings.Lines(string(data)) {
		var input object
		require.NoError(t, json.Unmarshal([]byte(line), &input))
		inputs = append(inputs, input)
	}
	return inputs
}

func column(inputs []object, name string) (values []any) {
	for _, input := range inputs {
		values = append(values, input[name])
	}
	return values
}

func warnings(ed *editortest.Editor) (all string) {
	for _, warning := range editortest.Events[thread.Warning](ed) {
		all += warning.Message + "\n"
	}
	return all
}

func answer(ed *editortest.Editor, decision thread.Decision) {
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: decision} })
}
