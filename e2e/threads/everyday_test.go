package threads

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestAnApprovalForTheThreadOutlastsItsClose(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: asked})
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.AcceptForThread} })
	ed.Turn("go", shell("touch a"), done())
	editortest.Call(ed, wire.ThreadClose, ed.Thread())
	resume(ed)
	ed.Turn("again", shell("touch a"), done())
	assert.Len(t, ed.State().Approvals, 1)

	ed.StartThread(thread.Update{})
	ed.Turn("another thread", shell("touch a"), done())
	assert.Len(t, ed.State().Approvals, 2)
}

func TestARunningThreadInTheListInAForkAndWithAWaitingMessage(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	ed.Model.Play(scripted.Use("exec_command", map[string]any{"cmd": "sleep 60", "yield_time_ms": 1}), stalled("so far"))
	ed.Prompt("work")
	ed.Await(editortest.Heard(func(d thread.ItemDelta) bool { return d.Text == "so far" }))
	listed := editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads[0]
	assert.Equal(t, []any{thread.Running, 1}, []any{listed.Status, listed.Commands})

	fork := editortest.Call(ed, wire.ThreadFork, wire.TurnParams{ThreadID: ed.ThreadID})
	assert.Equal(t, "work (fork)", fork.Title)
	assert.Contains(t, fork.Turns[0].Error, "it goes on in the original thread")

	steer := func(text string) wire.MessageParams {
		sent := editortest.Call(ed, wire.TurnSteer, wire.TurnSteerParams{ThreadID: ed.ThreadID, Input: editortest.Text(text)})
		return wire.MessageParams{ThreadID: ed.ThreadID, ItemID: sent.ItemID}
	}
	editortest.Call(ed, wire.TurnWithdraw, steer("withdrawn"))
	kept := steer("kept")
	assert.Equal(t, []string{"work", "kept"}, prompts([]thread.Turn{ed.Interrupt()}))
	_, err := editortest.Try(ed, wire.TurnWithdraw, kept)
	assert.Equal(t, thread.NotFound, kindOf(t, err))
}

func TestOnlyAPlanIsReady(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	update(ed, thread.Update{Mode: new(thread.PlanMode)})
	for answer, ready := range map[string]bool{
		"Which database do you use?":                      false,
		"Before I plan: which one?\n1. Postgres\n2. None": false,
		"It does two things:\n1. Parse\n2. Print":         false,
		"I looked.\n\n## Plan\n1. Edit a.go\nAll right?":  true,
		"Here is my plan:\n- Edit a.go":                   true,
		"1. Edit a.go":                                    true,
	} {
		ed.Turn("go", scripted.Say(answer))
		assert.Equal(t, ready, resume(ed).PlanReady, answer)
	}
}

func TestFilesAndFoldersAreFoundInEveryRoot(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{
		Files:   stage.Files{"src/prices.ts": "", "src/old_prices.ts": "", "a/x.go": "", "b/x.go": ""},
		Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"deep/far.py": ""}}},
	})
	second := testrig.Dir(t, map[string]string{"lib/other.rs": ""})
	update(ed, thread.Update{ExtraRoots: &[]thread.FileRef{{EnvironmentID: "local", URI: machine.Path(second)}}})
	ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	mentions := func(found wire.FileMatches) (all []string) {
		for _, file := range found.Files {
			all = append(all, file.Mention)
		}
		return all
	}
	for name, want := range map[string][]string{
		"prices.ts": {"src/prices.ts"}, "./a/x.go": {"a/x.go"}, "x.go": {"a/x.go", "b/x.go"},
		"far.py": {"devbox:deep/far.py"}, "other.rs": {second + "/lib/other.rs"},
	} {
		assert.ElementsMatch(t, want, mentions(editortest.Call(ed, wire.FileLocate, wire.FileReadParams{ThreadID: ed.ThreadID, Path: name})), name)
	}
	_, err := editortest.Try(ed, wire.FileLocate, wire.FileReadParams{ThreadID: ed.ThreadID, Path: "rices.ts"})
	assert.Equal(t, thread.NotFound, kindOf(t, err))
	search := func(query string) []string {
		return mentions(editortest.Call(ed, wire.FileSearch, wire.FileSearchParams{ThreadID: ed.ThreadID, Query: query}))
	}
	assert.Equal(t, "src/", search("src")[0])
	assert.Equal(t, []string{second + "/lib/other.rs"}, search("other"))

	ed.Turn("see @src/ and @nothing.md, not `x @Override`", done())
	assert.Contains(t, ed.LastRequest().Text(), "[a directory]\nold_prices.ts\nprices.ts")
	awaitWarning(ed, "Nothing was attached for @nothing.md: ")
}

func TestADeadMachineHoldsUpNoReviewUndoOrKill(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}})
	ed.Turn("go", editortest.Patch("devbox", "*** Add File: a\n+a\n"),
		scripted.Use("exec_command", map[string]any{"cmd": "sleep 60", "environment_id": "devbox", "yield_time_ms": 1}), done())
	require.NoError(t, ed.StopRemote("devbox", syscall.SIGKILL))
	ed.Await(editortest.EnvironmentIs("devbox", thread.Reconnecting))

	_, err := editortest.Try(ed, wire.TerminalKill, wire.TerminalParams{ThreadID: ed.ThreadID, TerminalID: 1})
	assert.ErrorContains(t, err, "devbox does not answer")
	ed.Await(editortest.Heard(func(e thread.ItemCompleted) bool { return strings.Contains(e.Item.Error, "may still be running") }))
	assert.Equal(t, []string{"devbox"}, editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Unreached)
	assert.Len(t, editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID}).Conflicts, 1)
}

func TestAProviderIsCheckedAndSaved(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{NoModel: true})
	path := filepath.Join(ed.Home, "config.toml")
	testrig.WriteFile(t, path, "# mine\nmodel = 'old'\n\n[network]\nenabled = false\n")
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		_, _ = w.Write([]byte("<html><head><title>Bad &amp; " + strings.Fields(r.Header.Get("Authorization"))[0] + "</title></head><body><h1>nginx</h1>"))
	}))
	defer gateway.Close()
	setup := thread.ModelSetup{Provider: "my server", BaseURL: gateway.URL, WireAPI: model.Chat}
	_, err := editortest.Try(ed, wire.ModelCheck, wire.ModelCheckParams{ModelSetup: setup, Key: "a-key"})
	assert.Regexp(t, `HTTP 502: Bad & Bearer$`, err)

	setup.BaseURL = ed.Model.URL
	setup.Model = editortest.Call(ed, wire.ModelCheck, wire.ModelCheckParams{ModelSetup: setup}).Models[0].Name
	ed.Model.Play(done())
	editortest.Call(ed, wire.ModelCheck, wire.ModelCheckParams{ModelSetup: setup})
	assert.Len(t, ed.Model.Requests(), 1)

	editortest.Call(ed, wire.ModelSave, wire.ModelSaveParams{ModelSetup: setup})
	assert.Equal(t, "model_provider = 'my server'\n# mine\nmodel = '"+setup.Model+"'\n\n[network]\nenabled = false\n\n"+
		"[model_providers.'my server']\nbase_url = '"+setup.BaseURL+"'\nwire_api = 'chat'\n", testrig.ReadFile(t, path))
	assert.Equal(t, thread.ModelChoice{Provider: "my server", Model: setup.Model}, editortest.Call(ed, wire.ModelDefault, wire.Empty{}))
	ed.Turn("go", done())
	_, err = editortest.Try(ed, wire.ModelSave, wire.ModelSaveParams{ModelSetup: setup})
	assert.ErrorContains(t, err, "already")
}
