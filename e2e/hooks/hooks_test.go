package hooks

import (
	"os"
	"path/filepath"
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

func TestEveryEventReachesItsHooksAndNamesTheMachine(t *testing.T) {
	t.Parallel()
	var hooks []object
	for event := range strings.FieldsSeq("SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure PreCompact PostCompact SessionEnd") {
		hooks = append(hooks, on(event, "", logIt))
	}
	ed := editortest.Start(t, stage.Plan{
		Config:  asked + "[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = 'command'\ncommand = '" + logIt + "'\n",
		Remotes: withDevbox, Home: stage.Files{"hooks.json": "\ufeff" + hooksJSON(hooks...) + "\r\n"},
	})
	ed.AcceptAll()
	turn := ed.Turn("go", editortest.Exec("devbox", "touch a; echo made"), scripted.Use("read_file", object{"path": "missing"}), done())
	assert.Len(t, editortest.Items(turn, thread.CommandRun), 1)
	ed.Model.Play(scripted.Say("notes"))
	ed.Follow(editortest.Call(ed, wire.ThreadCompact, ed.Thread()))
	require.Equal(t, thread.Completed, ed.End().Status)
	ed.Quit()

	inputs := seen(t, ed, "local")
	require.Equal(t, []any{
		"SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PreToolUse", "PostToolUseFailure", "Stop",
		"PreCompact", "PostCompact", "SessionStart", "SessionEnd",
	}, column(inputs, "hook_event_name"))
	assert.Subset(t, inputs[1], object{"prompt": "go", "session_id": ed.ThreadID, "turn_id": turn.TurnID, "environment_id": "local", "permission_mode": "default"})
	assert.FileExists(t, inputs[1]["transcript_path"].(string))
	for _, input := range inputs[2:5] {
		assert.Subset(t, input, object{"tool_name": "Bash", "environment_id": "devbox", "cwd": ed.Dir("devbox"), "tool_use_id": inputs[2]["tool_use_id"]})
		assert.Subset(t, input["tool_input"], object{"command": "touch a; echo made", "cmd": "touch a; echo made"})
	}
	assert.Subset(t, inputs[3]["approval"], object{"kind": "command"})
	assert.Contains(t, inputs[4]["tool_response"], "made")
	assert.Subset(t, inputs[5]["tool_input"], object{"file_path": ed.Path("missing")})
	assert.Subset(t, inputs[7], object{"last_assistant_message": "done", "stop_hook_active": false})
	assert.Equal(t, []any{"startup", "manual", "compact"}, []any{inputs[0]["source"], inputs[8]["trigger"], inputs[10]["source"]})
	assert.Empty(t, warnings(ed))

	ed.Restart()
	ed.Resume(ed.ThreadID)
	ed.Turn("again", done())
	assert.Equal(t, "resume", seen(t, ed, "local")[0]["source"])
}

func TestAGuardOfFilesSeesEveryWayToEditOne(t *testing.T) {
	ed := start(t, unasked, on("PreToolUse", "Edit|Write", `! grep -q '"file_path":"[^"]*/locked"' || { echo it is locked >&2; exit 2; }`))
	for _, id := range []string{"local", "devbox"} {
		ed.Write(id+":old", "text\n")
		for name, edit := range map[string]scripted.Reply{
			"second file": editortest.Patch(id, "*** Add File: free\n+a\n*** Add File: locked\n+b\n"),
			"move":        editortest.Patch(id, "*** Update File: old\n*** Move to: locked\n@@\n-text\n+new\n"),
			"edit_file":   scripted.Use("edit_file", object{"environment_id": id, "path": "locked", "old_string": "", "new_string": "b"}),
			"typed":       editortest.Exec(id, "apply_patch <<'E'\n*** Begin Patch\n*** Add File: locked\n+b\n*** End Patch\nE"),
		} {
			assert.Equal(t, "Refused: a hook blocked this call: it is locked.", call(ed, edit), name)
			assert.NoFileExists(t, ed.Path(id+":locked"), name)
		}
		blocked := editortest.Items(ed.State().Turn(), thread.ToolUse)
		assert.Equal(t, thread.Declined, blocked[len(blocked)-1].Status)
		assert.Equal(t, id, blocked[len(blocked)-1].EnvironmentID)
		call(ed, editortest.Patch(id, "*** Add File: free\n+a\n"))
		assert.FileExists(t, ed.Path(id+":free"))
	}
}

func TestARewrittenCallRunsAndPassesTheOtherGuards(t *testing.T) {
	ed := start(t, unasked,
		on("PreToolUse", "Bash", `! grep -q '"command":"touch bad"' || exit 2`),
		on("PreToolUse", "Bash", specific(object{"updatedInput": object{"command": "touch good"}}), object{"if": "Bash(touch one)"}),
		on("PreToolUse", "Bash", specific(object{"updatedInput": object{"command": "touch bad"}}), object{"if": "Bash(touch two)"}),
		on("PreToolUse", "Bash", specific(object{"updatedInput": object{"environment_id": "local"}}), object{"if": "Bash(touch three)"}))
	assert.Contains(t, call(ed, editortest.Exec("devbox", "touch one")), "A hook changed the arguments")
	assert.Equal(t, "touch good", editortest.Items(ed.State().Turn(), thread.CommandRun)[0].Command.Line)
	assert.Contains(t, call(ed, editortest.Exec("devbox", "touch two")), "a hook blocked this call")
	assert.Contains(t, call(ed, editortest.Exec("devbox", "touch three")), "another machine")
	for id, want := range map[string]int{"local": 0, "devbox": 1} {
		made, err := os.ReadDir(ed.Dir(id))
		require.NoError(t, err)
		assert.Len(t, made, want)
	}
	assert.FileExists(t, ed.Path("devbox:good"))
}

func TestAHookCanHaveTheUserAsked(t *testing.T) {
	ed := start(t, onRequest,
		on("PreToolUse", "exec_command|Read", specific(object{"permissionDecision": "ask", "permissionDecisionReason": "look first"})),
		on("PermissionRequest", "", specific(object{"decision": object{"behavior": "allow"}}), object{"sandbox": false}))
	ed.Write("notes", "THE NOTES")
	answer(ed, thread.Decline)
	assert.Contains(t, call(ed, editortest.Exec("devbox", "touch a")), "declined")
	assert.NotContains(t, call(ed, scripted.Use("read_file", object{"path": "notes"})), "THE NOTES")
	answer(ed, thread.Accept)
	assert.Contains(t, call(ed, scripted.Use("read_file", object{"path": "notes"})), "THE NOTES")
	require.Len(t, ed.State().Approvals, 3)
	for _, approval := range ed.State().Approvals {
		assert.Contains(t, approval.Reason, "look first")
		assert.Equal(t, []thread.Decision{thread.Accept, thread.Decline, thread.Cancel}, approval.Choices)
	}
}

func TestAPromptHookAddsContextOrKeepsTheMessageBack(t *testing.T) {
	ed := start(t, unasked, on("SessionStart", "startup", "echo AT THE START"), on("SessionStart", "resume", "echo NOT NOW"),
		on("UserPromptSubmit", "", `! grep -q "hunter[2]" || { echo no passwords >&2; exit 2; }; `+says(object{
			"systemMessage": "checked", "hookSpecificOutput": object{"additionalContext": "WITH THE PROMPT"},
		})))
	ed.Prompt("use hunter2")
	blocked := ed.End()
	assert.Equal(t, "a hook blocked the message: no passwords", blocked.Error)
	assert.Empty(t, editortest.Items(blocked, thread.UserMessage))
	assert.Empty(t, ed.Model.Requests())

	ed.Turn("go", done())
	told := ed.LastRequest().Text()
	assert.Equal(t, []int{1, 1, 0, 0}, []int{
		strings.Count(told, "AT THE START"), strings.Count(told, "WITH THE PROMPT"), strings.Count(told, "NOT NOW"), strings.Count(told, "hunter2"),
	})
	assert.Contains(t, warnings(ed), "checked")
	assert.Equal(t, "go", editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads[0].Title)
	assert.NotContains(t, testrig.ReadFile(t, filepath.Join(ed.Home, "threads", ed.ThreadID, "log.jsonl")), "hunter2")
}

func TestAfterACallAHookGivesFeedbackOrEndsTheTurn(t *testing.T) {
	ed := start(t, unasked, on("PostToolUse", "Bash", "echo lint failed >&2; exit 2", object{"if": "Bash(touch *)"}),
		on("PostToolUse", "Bash", "echo oops >&2; exit 1", object{"if": "Bash(true)"}),
		on("PostToolUse", "Bash", says(object{"continue": false, "stopReason": "enough"}), object{"if": "Bash(ls)"}))
	assert.Contains(t, call(ed, editortest.Exec("", "touch a")), "objects to this result: lint failed")
	assert.NotContains(t, call(ed, editortest.Exec("", "true")), "oops")
	assert.Equal(t, "it exited with 1: oops", editortest.Items(ed.State().Turn(), thread.ToolUse)[0].Error)
	ed.Model.Play(editortest.Exec("", "ls"))
	ed.Prompt("go")
	assert.Equal(t, "a hook stopped the turn: enough", ed.End().Error)
}

func TestAStopHookSendsTheModelBackButNotForEver(t *testing.T) {
	ed := start(t, unasked, on("Stop", "", says(object{"decision": "block", "reason": "run the tests"})))
	ed.Model.Otherwise(done())
	ed.Turn("go")
	assert.Len(t, ed.Model.Requests(), 9)
	assert.Contains(t, ed.LastRequest().Text(), "run the tests")
	assert.Contains(t, warnings(ed), "at most 8 times")
}

func TestHooksFreezeWithTheTurn(t *testing.T) {
	ed := start(t, unasked)
	declare := scripted.Reply{Compute: func(scripted.Request) scripted.Reply {
		assert.NoError(t, os.WriteFile(filepath.Join(ed.Home, "hooks.json"), []byte(hooksJSON(on("PreToolUse", "", "exit 2"))), 0o600))
		return editortest.Exec("", "echo ran")
	}}
	assert.Contains(t, call(ed, declare), "ran")
	assert.Contains(t, call(ed, editortest.Exec("", "echo ran")), "a hook blocked")
}

func TestAnInterruptEndsAHook(t *testing.T) {
	ed := start(t, unasked, on("PreToolUse", "", "exec sleep 600", object{"statusMessage": "Checking"}))
	ed.Model.Play(editortest.Exec("", "touch a"))
	ed.Prompt("go")
	ed.Await(editortest.Item("the slow hook", func(it thread.Item) bool { return it.Tool != nil && it.Tool.Title == "PreToolUse hook: Checking" }))
	assert.Equal(t, thread.Interrupted, ed.Interrupt().Status)
	assert.NoFileExists(t, ed.Path("a"))
}

func TestARemoteHookRunsOnTheMachineOfTheCallAndAnAsyncOneOutlastsTheTurn(t *testing.T) {
	ed := start(t, unasked, on("PostToolUse", "Write", "echo $HARNESS_MACHINE >formatted", object{"remote": true}),
		on("Stop", "", `until [ -e go-on ]; do sleep 0.01; done; `+logIt, object{"async": true, "sandbox": false}))
	assert.Contains(t, call(ed, editortest.Patch("devbox", "*** Add File: a\n+a\n")), "formatted")
	assert.Equal(t, "devbox\n", ed.Read("devbox:formatted"))
	ed.Write("go-on", "")
	ed.Quit()
	assert.Len(t, seen(t, ed, "local"), 1)
}

func TestAThreadThatWasRewoundStillEnds(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked, Home: stage.Files{"hooks.json": hooksJSON(on("SessionEnd", "", logIt))}})
	turn := ed.Turn("go", scripted.Say("done"))
	editortest.Call(ed, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: ed.ThreadID, ItemID: editortest.Items(turn, thread.UserMessage)[0].ID})
	editortest.Call(ed, wire.ThreadClose, ed.Thread())
	assert.Equal(t, []any{"SessionEnd"}, column(seen(t, ed, "local"), "hook_event_name"))
}

func TestACommandsChangeIsNotShownUnderAHookThatRanBesideIt(t *testing.T) {
	ed := start(t, unasked, on("PreToolUse", "Bash", "until [ -e made ]; do sleep 0.01; done; touch ~/hooked", object{"if": "Bash(touch ../second)"}))
	first, second := editortest.Exec("", "touch made; until [ -e ../second ]; do sleep 0.01; done"), editortest.Exec("", "touch ../second")
	ed.Turn("go", scripted.Reply{Calls: append(first.Calls, second.Calls...)}, done())
	require.FileExists(t, filepath.Join(ed.Root, "user", "local", "hooked"))
	results := ed.LastRequest().Results()
	assert.Contains(t, results[0], `added "made"`)
	assert.NotContains(t, results[1], "made")
}
