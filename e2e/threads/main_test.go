// Package threads tests providers, stored threads and compaction through the built binary.
package threads

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// Neither needs a sandbox on the machine that runs the tests.
const (
	unasked = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"
	asked   = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"
)

var formats = []string{model.Responses, model.Chat, model.Anthropic}

func eachFormat(t *testing.T, test func(t *testing.T, wireAPI string)) {
	for _, wireAPI := range formats {
		t.Run(wireAPI, func(t *testing.T) { test(t, wireAPI) })
	}
}

func done() scripted.Reply { return scripted.Say("done") }

func shell(cmd string) scripted.Reply { return editortest.Exec("", cmd) }

func thinking(thought string, reply scripted.Reply) scripted.Reply {
	reply.Reasoning = []string{thought}
	return reply
}

// stalled streams its deltas and then nothing more.
func stalled(deltas ...string) scripted.Reply {
	return scripted.Reply{Text: deltas, Fault: scripted.Stall}
}

func resume(ed *editortest.Editor) wire.Snapshot {
	return editortest.Call(ed, wire.ThreadResume, ed.Thread())
}

func reopen(ed *editortest.Editor) wire.Snapshot {
	ed.Restart()
	return resume(ed)
}

func logPath(ed *editortest.Editor) string {
	return filepath.Join(ed.Home, "threads", ed.ThreadID, "log.jsonl")
}

// addProvider gives the sidecar another provider, from its next turn on.
func addProvider(t *testing.T, ed *editortest.Editor, id, wireAPI string) *scripted.Server {
	server, err := scripted.Start()
	require.NoError(t, err)
	t.Cleanup(func() {
		server.Close()
		require.NoError(t, server.Err())
	})
	path := filepath.Join(ed.Home, "config.toml")
	table := "\n[model_providers." + id + "]\nbase_url = '" + server.URL + "'\nwire_api = '" + wireAPI + "'\n"
	testrig.WriteFile(t, path, testrig.ReadFile(t, path)+table)
	return server
}

func update(ed *editortest.Editor, settings thread.Update) {
	editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.Thread().ThreadID, Settings: settings})
}

func switchTo(ed *editortest.Editor, provider string) {
	update(ed, thread.Update{Provider: &provider, Model: new(scripted.Name)})
}

func awaitWarning(ed *editortest.Editor, text string) {
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, text) }))
}

func kindOf(t *testing.T, err error) thread.ErrorKind {
	t.Helper()
	var refused *jsonrpc2.Error
	require.ErrorAs(t, err, &refused)
	var data thread.Error
	require.NoError(t, json.Unmarshal(refused.Data, &data), refused.Message)
	return data.Kind
}

// prompts returns what the user said to start each turn.
func prompts(turns []thread.Turn) (texts []string) {
	for _, turn := range turns {
		for _, item := range editortest.Items(turn, thread.UserMessage) {
			texts = append(texts, item.Text)
		}
	}
	return texts
}

// command runs the binary in the workspace, and returns all that it printed.
func command(t *testing.T, ed *editortest.Editor, args ...string) (string, error) {
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
	cmd.Env, cmd.Dir = append(ed.Environ(), "TZ=UTC"), ed.Dir("local")
	output, err := cmd.CombinedOutput()
	return string(output), err
}
