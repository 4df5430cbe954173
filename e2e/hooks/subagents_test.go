package hooks

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestASubagentAndAWorktreeKeepTheGuardsAndCannotTrust(t *testing.T) {
	t.Parallel()
	var own []object
	for event := range strings.FieldsSeq("SessionStart UserPromptSubmit SubagentStart SubagentStop Stop") {
		own = append(own, on(event, "", logIt))
	}
	ed := editortest.Start(t, stage.Plan{Config: unasked, Files: repository, Home: stage.Files{"hooks.json": hooksJSON(own...)}})
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm all")
	git.Dir, git.Env = ed.Dir("local"), ed.Environ()
	require.NoError(t, git.Run())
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
