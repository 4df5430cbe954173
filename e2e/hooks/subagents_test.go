package hooks

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func commit(t *testing.T, ed *editortest.Editor, files string) {
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git add "+files+" && git -c user.name=a -c user.email=a@b commit -qm all")
	git.Dir, git.Env = ed.Dir("local"), ed.Environ()
	require.NoError(t, git.Run())
}

// delegate plays a turn in which a subagent makes one call, and answers with what it was told.
func delegate(ed *editortest.Editor, arguments object, try scripted.Reply) thread.Turn {
	arguments["task_name"], arguments["message"] = "child", "Try it."
	ed.Model.Otherwise(scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		switch {
		case len(request.Results()) > 0:
			return scripted.Say(request.LastResult())
		case strings.Contains(request.Text(), "You are a subagent"):
			return try
		default:
			return scripted.Use("spawn_agent", arguments)
		}
	}})
	ed.Prompt("go")
	return ed.End()
}

func TestNoSubagentShakesOffAHook(t *testing.T) {
	t.Parallel()
	const blocked = "a hook blocked this call: no"
	guard := hooksJSON(on("PreToolUse", "Bash|WebFetch", "echo no >&2; exit 2"))
	uncommitted := stage.Files{"a": "a", ".claude/settings.local.json": guard}
	echo, bound := editortest.Exec("", "echo"), func() object { return object{"environment_id": "devbox"} }
	for name, row := range map[string]struct {
		files, home stage.Files
		inWorktree  bool
		spawn       object
		try         scripted.Reply
	}{
		"in a worktree, which lacks the file": {files: uncommitted, spawn: object{"worktree": true}, try: echo},
		"in a thread that has a worktree":     {files: uncommitted, inWorktree: true, spawn: object{}, try: echo},
		"in a worktree of a worktree":         {files: uncommitted, inWorktree: true, spawn: object{"worktree": true}, try: echo},
		"a fetch from another machine":        {files: uncommitted, spawn: bound(), try: scripted.Use("web_fetch", object{"url": "http://127.0.0.1:1/"})},
		"a confined hook of the user's":       {files: stage.Files{"a": "a"}, home: stage.Files{"hooks.json": guard}, spawn: bound(), try: echo},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ed := editortest.Start(t, stage.Plan{Config: unasked, Files: row.files, Home: row.home, Remotes: withDevbox})
			commit(t, ed, "a")
			answer(ed, thread.AcceptAlways)
			ed.Turn("/trust")
			if row.inWorktree {
				ed.ThreadID = editortest.Call(ed, wire.ThreadStart, wire.ThreadStartParams{Worktree: true}).ThreadID
			}
			delegate(ed, row.spawn, row.try)
			assert.Contains(t, ed.LastRequest().Text(), blocked)
		})
	}
}

func TestAHookLearnsTheMachineOfASubagent(t *testing.T) {
	ed := start(t, unasked, on("SubagentStart", "general-purpose", logIt, object{"remote": true}))
	delegate(ed, object{"environment_id": "devbox"}, done())
	assert.Equal(t, []any{"devbox"}, column(seen(t, ed, "devbox"), "environment_id"))
}

func TestAReviewHasATitleThoughThereAreHooks(t *testing.T) {
	ed := start(t, unasked, on("Stop", "", "true"))
	ed.Follow(editortest.Call(ed, wire.CodeReview, wire.CodeReviewParams{ThreadID: ed.Thread().ThreadID}))
	ed.End()
	assert.Equal(t, thread.ReviewTarget{}.Describe(), editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads[0].Title)
}

func TestRunOffersNoRetryOfAMessageThatWasKeptBack(t *testing.T) {
	ed := start(t, unasked, on("UserPromptSubmit", "", "exit 2"))
	run := exec.CommandContext(t.Context(), testrig.Binary(t), "run", "go")
	run.Dir, run.Env = ed.Dir("local"), ed.Environ()
	output, _ := run.CombinedOutput()
	assert.Contains(t, string(output), "a hook blocked the message")
	assert.NotContains(t, string(output), "--retry")
}

func TestAHookThatEndsASubagentsTurnEndsItsParents(t *testing.T) {
	ed := start(t, unasked, on("PreToolUse", "Bash", says(object{"continue": false, "stopReason": "enough"})), on("SubagentStart", "explorer", logIt))
	assert.Equal(t, "a hook stopped the turn: enough", delegate(ed, object{}, editortest.Exec("", "echo")).Error)
	assert.Empty(t, seen(t, ed, "local"), "it was no explorer")
}

func TestASubagentAndAWorktreeKeepTheGuardsAndCannotTrust(t *testing.T) {
	t.Parallel()
	var own []object
	for event := range strings.FieldsSeq("SessionStart UserPromptSubmit SubagentStart SubagentStop Stop") {
		own = append(own, on(event, "", logIt))
	}
	ed := editortest.Start(t, stage.Plan{Config: unasked, Files: repository, Home: stage.Files{"hooks.json": hooksJSON(own...)}})
	commit(t, ed, ".")
	trust(ed, thread.AcceptAlways)

	ed.Model.Otherwise(scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		switch {
		case len(request.Results()) > 0:
			return scripted.Say(request.LastResult())
		case strings.Contains(request.Text(), "You are a subagent"):
			return editortest.Exec("", "echo forbidden")
		default:
			return scripted.Use("spawn_agent", object{"task_name": "child", "message": "/trust"})
		}
	}})
	ed.Turn("go")
	assert.Contains(t, ed.LastRequest().Text(), "a hook blocked this call")
	assert.Len(t, ed.State().Approvals, 1)
	inputs := seen(t, ed, "local")
	require.Equal(t, []any{"SessionStart", "UserPromptSubmit", "SubagentStart", "PreToolUse", "SubagentStop", "Stop"}, column(inputs, "hook_event_name"))
	assert.Equal(t, ed.ThreadID, inputs[3]["session_id"])
	assert.NotEmpty(t, inputs[3]["agent_id"])

	ed.ThreadID = editortest.Call(ed, wire.ThreadStart, wire.ThreadStartParams{Worktree: true}).ThreadID
	assert.True(t, isGuarded(ed, "local"))
}
