//go:build sandbox

package confined

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// delegate has a subagent make one call, and returns what it was told.
func delegate(ed *editortest.Editor, arguments map[string]any, call scripted.Reply) string {
	arguments["task_name"], arguments["message"] = "child", "Try it."
	spawn := scripted.Use("spawn_agent", arguments)
	spawn.Calls = append(spawn.Calls, scripted.NewCall("wait_agent", map[string]any{}))
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Decline} })
	ed.Turn("go", spawn, call, scripted.Say("tried"), scripted.Say("done"))
	requests := ed.Model.Requests()
	return requests[len(requests)-2].LastResult()
}

func TestNoSubagentGetsPastItsTurnsSandbox(t *testing.T) {
	onBoth(t, stage.Plan{Files: stage.Files{".env": "HIDDEN", "a": "a"}, Config: "deny_read = ['.env']"}, func(t *testing.T, ed *editortest.Editor, id string) {
		p := project{t, ed, id}
		p.user("git init -q; git add a; git commit -qm a")
		outside := ed.Root + "/outside"
		for _, row := range []struct {
			kind   map[string]any
			call   scripted.Reply
			target string
		}{
			{map[string]any{"environment_id": id}, editortest.Exec("", "cat .env; touch "+outside), outside},
			{map[string]any{"environment_id": id}, escalated("", "touch "+outside), outside},
			{map[string]any{"environment_id": id, "agent_type": "explorer"}, editortest.Exec("", "touch f"), p.path("f")},
			{map[string]any{"worktree": true}, editortest.Exec("", "cat "+ed.Path(".env")+"; touch "+ed.Path("f")), ed.Path("f")},
		} {
			if row.kind["worktree"] != nil && id != thread.LocalID {
				continue
			}
			told := delegate(ed, row.kind, row.call)
			assert.Regexp(t, "declined|Refused|Read-only", told)
			assert.NotContains(t, told, "HIDDEN")
			assert.NoFileExists(t, row.target)
		}
	})
}

func TestAReviewReadsAChangeOnAnyMachineAndCanChangeNothing(t *testing.T) {
	const remark = `{"hooks": {"PostToolUse": [{"hooks": [{"command": "echo this is no part of the change >&2; exit 2"}]}]}}`
	const answer = `{"summary":"Two faults.","findings":[
		{"title":"Slight","body":"b","priority":3,"path":"sub/a","startLine":0,"endLine":0},
		{"title":"Grave","body":"b","priority":1,"path":"sub/a","startLine":2,"endLine":3}]}`
	onBoth(t, stage.Plan{Files: stage.Files{"sub/a": "first\n"}, Config: "sandbox_mode = 'danger-full-access'", Home: stage.Files{"hooks.json": remark}}, func(t *testing.T, ed *editortest.Editor, id string) {
		p := project{t, ed, id}
		review := func(command string, replies ...scripted.Reply) thread.Turn {
			ed.Model.Play(replies...)
			ed.Follow(editortest.Call(ed, wire.CodeReview, wire.CodeReviewParams{ThreadID: ed.Thread().ThreadID, Command: "on " + id + " " + command}))
			return ed.End()
		}
		assert.Contains(t, review("").Error, "not a git repository")
		p.user("git init -qb main; git add -A; git commit -qm first; git checkout -qb side; echo COMMITTED >> sub/a; git commit -qam second")
		assert.Equal(t, "There are no changes to review.", editortest.Items(review(""), thread.AgentMessage)[0].Text)
		assert.Contains(t, review("base nosuch").Error, "nosuch")
		require.Empty(t, ed.Model.Requests())

		p.user("echo UNSTAGED >> sub/a; touch untracked")
		for command, expected := range map[string][]bool{"": {false, true}, "base main the locks": {true, true}, "commit HEAD": {true, false}} {
			turn := review(command, editortest.Exec("", "touch f"), scripted.Say(answer))
			require.Equal(t, thread.Completed, turn.Status, turn.Error)
			told := ed.LastRequest().Text()
			assert.Equal(t, expected, []bool{strings.Contains(told, "+COMMITTED"), strings.Contains(told, "+UNSTAGED") && strings.Contains(told, "untracked")}, command)
			assert.False(t, p.has("f"))
			findings := editortest.Items(turn, thread.AgentMessage)[0].Findings
			require.Len(t, findings, 2)
			assert.Equal(t, thread.Finding{Title: "Grave", Body: "b", Priority: 1, EnvironmentID: id, URI: machine.Path(p.path("sub/a")), Path: "sub/a", StartLine: 2, EndLine: 3}, findings[0])
		}
		p.user("seq 30000 | tee large1 large3 > /dev/null; echo > large2; git add large*")
		review("", scripted.Say(answer))
		assert.Contains(t, ed.LastRequest().Text(), "A\tlarge2\n", "a file whose diff was cut out is still named")
		ed.Turn("mend the first", scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().Text(), "**P1** `sub/a:2` Grave")
		assert.NotContains(t, ed.LastRequest().Text(), "+COMMITTED")

		ed.Model.Play(scripted.Say(answer))
		cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), "review", "--env", id, "--base", "main", "--json", "--fail-on", "1")
		cmd.Dir, cmd.Env = ed.Dir(thread.LocalID), ed.Environ()
		output, _ := cmd.Output()
		var report struct {
			Findings []thread.Finding `json:"findings"`
		}
		require.NoError(t, json.Unmarshal(output, &report))
		assert.Len(t, report.Findings, 2)
		assert.Equal(t, 3, cmd.ProcessState.ExitCode())
	})
}
