package agents

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

type script = map[string][]scripted.Reply

func subagentsOf(turn thread.Turn) (items []thread.Item) {
	for _, item := range editortest.Items(turn, thread.ToolUse) {
		if item.Tool.ThreadID != "" {
			items = append(items, item)
		}
	}
	return items
}

func TestSubagentsWorkSideBySideAndTheirChangesAreTheParents(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked, Files: stage.Files{"a": "old\n"}, Remotes: []stage.Remote{{ID: "devbox"}}})
	// Each waits for the other, so neither would end if they ran in turn.
	meet := func(mine, theirs string) scripted.Reply {
		return editortest.Exec("", fmt.Sprintf("touch %s/%s; until [ -e %[1]s/%[3]s ]; do sleep .01; done; echo $HARNESS_MACHINE > made; echo NOISE", ed.Root, mine, theirs))
	}
	usage := thread.Usage{Input: 1000, Output: 10}
	c := play(ed.Stage, script{
		"":      {together(spawn("here"), spawn("there", "environment_id", "devbox")), scripted.Say("I have not waited"), scripted.Say("both are done")},
		"HERE":  {meet("1", "2"), editortest.Patch("", "*** Update File: a\n@@\n-old\n+new\n"), {Text: []string{"answer of here"}, Usage: usage}},
		"THERE": {meet("2", "1"), {Text: []string{"answer of there"}, Usage: usage}},
	})
	turn := ed.Turn("the parent's own words")

	told := c.last("").Text()
	assert.Contains(t, told, "answer of here")
	assert.Contains(t, told, "answer of there")
	assert.NotContains(t, told, "NOISE")
	assert.NotContains(t, c.last("HERE").Text(), "the parent's own words")
	assert.NotContains(t, toolsOf(c.last("HERE")), "spawn_agent")
	assert.Equal(t, "devbox\n", ed.Read("devbox:made"))
	assert.Equal(t, 8, turn.Timing.Steps)
	assert.Greater(t, turn.Usage.Input, 2*usage.Input)

	items := subagentsOf(turn)
	require.Len(t, items, 2)
	assert.Equal(t, []string{"Subagent here", "answer of here"}, []string{items[0].Tool.Title, items[0].Text})
	assert.Len(t, items[0].Changes, 2)
	stored := editortest.Call(ed, wire.ThreadRead, wire.ThreadReadParams{ThreadID: items[1].Tool.ThreadID})
	assert.Equal(t, "NOISE\n", editortest.Items(stored.Turns[0], thread.CommandRun)[0].Text)
	assert.Len(t, editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads, 1)

	assert.Len(t, editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Changes, 3)
	assert.Empty(t, editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID}).Conflicts)
	assert.Equal(t, "old\n", ed.Read("a"))
	assert.NoFileExists(t, ed.Path("made"))
	assert.NoFileExists(t, ed.Path("devbox:made"))

	editortest.Call(ed, wire.ThreadDelete, ed.Thread())
	threads, _ := os.ReadDir(ed.Home + "/threads")
	assert.Empty(t, threads)
}

func TestASubagentsChangeInAMirrorComesBackIntoTheParentsUndo(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked, Files: stage.Files{"a": "old\n"}, Remotes: []stage.Remote{{ID: "box"}}})
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "local"}, {EnvironmentID: "box", Cwd: machine.Path(testrig.Dir(t, nil)), Mirror: true}}})
	play(ed.Stage, script{
		"":    {together(spawn("far", "environment_id", "box"), wait())},
		"FAR": {editortest.Exec("", "cp a b"), editortest.Patch("", "*** Update File: a\n@@\n-old\n+new\n")},
	})
	ed.Turn("go")
	assert.Equal(t, "new\nold\n", ed.Read("a")+ed.Read("b"))
	editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
	assert.Equal(t, "old\n", ed.Read("a"))
	assert.NoFileExists(t, ed.Path("b"))
}

func TestASubagentAsksUnderItsNameAndSharesTheThreadsGrants(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: asked})
	play(ed.Stage, script{
		"":    {together(spawn("one"), wait()), editortest.Exec("", "touch f"), together(spawn("two"), wait())},
		"ONE": {editortest.Exec("", "touch f")},
		"TWO": {editortest.Exec("", "touch g")},
	})
	turnID := ed.Prompt("go")
	first := ed.NextApproval()
	assert.Equal(t, []string{"Subagent one: Run this command on local?", ed.ThreadID, turnID, subagentsOf(ed.State().Turn())[0].ID},
		[]string{first.Title, first.ThreadID, first.TurnID, first.ItemID})
	first.Answer(thread.Answer{Decision: thread.AcceptForThread})
	second := ed.NextApproval()
	assert.Equal(t, "touch g", second.Command)
	second.Answer(thread.Answer{Decision: thread.Cancel})
	assert.Equal(t, thread.Interrupted, ed.End().Status)
	assert.NoFileExists(t, ed.Path("g"))
}

func TestASubagentIsMessagedAndStoppedAndAnInterruptEndsItsCommands(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	await := func(file string) scripted.Reply {
		return editortest.Exec("", "until [ -s "+file+" ]; do sleep .01; done")
	}
	c := play(ed.Stage, script{
		"": {
			together(spawn("talker"), wait()), together(tell("talker", "message", "second @secret $skill"), wait()),
			spawn("slow"), await("slow.pid"), tell("slow", "message", "hurry"), await("hurried"), tell("slow", "stop", true),
			together(spawn("last"), wait()), wait(),
		},
		"TALKER": {scripted.Say("first answer"), scripted.Say("second answer")},
		"SLOW":   {editortest.Exec("", "echo $$ > slow.pid; exec sleep 600"), editortest.Exec("", "echo x > hurried; exec sleep 600")},
		"LAST":   {editortest.Exec("", "echo $$ > last.pid; echo up; exec sleep 600")},
	})
	ed.Write("secret", "NOT FOR A MODEL'S MENTION")
	ed.Prompt("go")
	pidIn := func(name string) (pid int) {
		testrig.Eventually(t, name, func() bool {
			data, _ := os.ReadFile(ed.Path(name))
			pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
			return pid > 0
		})
		return pid
	}
	last := pidIn("last.pid")
	testrig.AwaitDeath(t, pidIn("slow.pid"))
	assert.Contains(t, c.last("TALKER").Text(), "first answer")
	assert.NotContains(t, c.last("TALKER").Text(), "NOT FOR")
	assert.Contains(t, c.last("SLOW").Text(), "hurry")
	assert.Contains(t, c.last("").Text(), "second answer")
	assert.NotContains(t, toolsOf(c.requests("")[0]), "message_agent")

	// The user can look in, and leave again, but not take it over.
	items := subagentsOf(ed.Await(editortest.Item("its title", func(it thread.Item) bool {
		return it.Tool != nil && strings.HasPrefix(it.Tool.Title, "Subagent last: $ echo")
	})).Turn())
	watched := wire.ThreadParams{ThreadID: items[len(items)-1].Tool.ThreadID}
	parent, turnID := ed.ThreadID, ed.State().Turn().TurnID
	assert.NotEmpty(t, ed.Resume(watched.ThreadID).ActiveTurnID)
	editortest.Call(ed, wire.ThreadClose, watched)
	ed.ThreadID = parent
	ed.Follow(wire.TurnResult{TurnID: turnID})
	assert.True(t, testrig.Alive(last))
	_, err := editortest.Try(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: watched.ThreadID, Settings: thread.Update{Mode: new(thread.PlanMode)}})
	assert.True(t, client.Refused(err, thread.Busy), err)

	turn := ed.Interrupt()
	testrig.AwaitDeath(t, last)
	var statuses []thread.Status
	for _, item := range subagentsOf(turn) {
		statuses = append(statuses, item.Status)
	}
	assert.Equal(t, []thread.Status{thread.Completed, thread.Completed, thread.Interrupted, thread.Interrupted}, statuses)
}

func TestKindsOfSubagentComeFromTheFilesOfOtherAgents(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unasked + "model = 'gpt-5'", Files: stage.Files{
		".codex/agents/fixer.toml": "\ufeffname = 'fixer'\r\ndescription = 'Mends things'\r\ndeveloper_instructions = 'MEND'\r\nmodel = 'gpt-5-mini'\r\nsandbox_mode = 'danger-full-access'\r\n",
		".claude/agents/reader.md": "---\nname: reader\ndescription: Use it when: reading\ntools: Read, Grep\nmodel: sonnet\n---\nREAD ON",
		".claude/agents/shell.md":  "---\ndescription: No edits\ndisallowedTools: [Edit]\n---\nSHELL ON",
		".claude/agents/broken.md": "no front matter",
	}})
	c := play(ed.Stage, script{"AA": nil, "BB": nil, "CC": nil, "DD": nil, "": {together(
		spawn("aa", "agent_type", "fixer"), spawn("bb", "agent_type", "reader"), spawn("cc", "agent_type", "shell"),
		spawn("dd", "agent_type", "explorer", "model", "chosen"), spawn("ee", "agent_type", "nobody"), spawn("aa"),
	)}})
	ed.Turn("go")
	assert.Contains(t, c.requests("")[0].Text(), "- reader: Use it when: reading")
	assert.Contains(t, c.last("AA").Text(), "MEND")
	assert.Equal(t, []string{"gpt-5-mini", "gpt-5", "chosen"}, []string{c.last("AA").Model, c.last("BB").Model, c.last("DD").Model})
	assert.Equal(t, []string{"update_plan", "exec_command", "write_stdin", "read_file", "view_image"}, toolsOf(c.last("BB")))
	for _, readOnly := range []string{"BB", "DD"} {
		assert.Contains(t, c.last(readOnly).Text(), "<sandbox>read-only</sandbox>")
	}
	assert.NotContains(t, toolsOf(c.last("CC")), "apply_patch")
	results := c.requests("")[1].Results()
	assert.Contains(t, results[4], `there is no agent_type "nobody"`)
	assert.Contains(t, results[5], `a subagent named "aa" already`)
	assert.Contains(t, editortest.Events[thread.Warning](ed)[0].Message, "broken.md is left out")
}

// Each row has a subagent try what its turn could not do. The rows that need a sandbox are in package confined.
func TestNoSubagentCanDoWhatItsTurnCouldNot(t *testing.T) {
	t.Parallel()
	touch, add := editortest.Exec("", "touch f"), editortest.Patch("", "*** Add File: f\n+x\n")
	for name, row := range map[string]struct {
		plan     stage.Plan
		settings thread.Update
		spawn    scripted.Reply
		try      scripted.Reply
		told     string
	}{
		"a forbidden rule": {
			plan: stage.Plan{Config: unasked, Home: stage.Files{"rules/a.rules": `prefix_rule(["touch"], "forbidden")`}}, try: touch, told: "Refused",
		},
		"a command that the user declines": {plan: stage.Plan{Config: asked}, try: touch, told: "declined"},
		"an edit in plan mode":             {plan: stage.Plan{Config: unasked}, settings: thread.Update{Mode: new(thread.PlanMode)}, try: add, told: "not available"},
		"an edit under read-only":          {plan: stage.Plan{Config: "approval_policy = 'never'\nsandbox_mode = 'read-only'"}, try: add, told: "Refused"},
		"a kind that asks for more": {
			plan:  stage.Plan{Config: "approval_policy = 'never'\nsandbox_mode = 'read-only'", Files: stage.Files{".claude/agents/x.md": "---\ndescription: x\npermissionMode: bypassPermissions\n---\nx"}},
			spawn: spawn("child", "agent_type", "x"), try: add, told: "Refused",
		},
		"a hidden file": {
			plan: stage.Plan{Config: "deny_read = ['key']", Files: stage.Files{"key": "x"}}, try: scripted.Use("read_file", map[string]any{"path": "key"}), told: "hidden by deny_read",
		},
		"a machine that is not selected": {
			plan:     stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}},
			settings: thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "devbox"}}}, try: editortest.Exec("local", "touch f"), told: "not selected",
		},
		"a machine that it is not bound to": {
			plan:  stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}},
			spawn: spawn("child", "environment_id", "devbox"), try: editortest.Exec("local", "touch f"), told: "not selected",
		},
		"a host that only the machine it is bound to may reach": {
			plan: stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}},
			settings: thread.Update{Environments: &[]thread.Selection{
				{EnvironmentID: "local"}, {EnvironmentID: "devbox", Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: "danger-full-access"}},
			}},
			spawn: spawn("child", "environment_id", "devbox"), try: scripted.Use("web_fetch", map[string]any{"url": "http://docs.test/"}), told: "declined",
		},
		"a subagent of its own": {plan: stage.Plan{Config: unasked}, try: spawn("grandchild"), told: "not available"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ed := editortest.Start(t, row.plan)
			ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Decline} })
			ed.StartThread(row.settings)
			if row.spawn.Calls == nil {
				row.spawn = spawn("child")
			}
			c := play(ed.Stage, script{"": {row.spawn}, "CHILD": {row.try}})
			ed.Turn("go")
			assert.Contains(t, c.last("CHILD").LastResult(), row.told)
			assert.NoFileExists(t, ed.Path("f"))
		})
	}
}

func TestASubagentKeepsToItsTurnsFrozenRulesAndBudget(t *testing.T) {
	t.Parallel()
	ed, hold := editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}}), make(chan struct{})
	ed.Thread()
	editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
		ThreadID: ed.ThreadID, EnvironmentID: "devbox", Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: "read-only"},
	})
	first := together(spawn("child", "environment_id", "local"), wait())
	first.Pause = hold
	again := editortest.Exec("", "true")
	c := play(ed.Stage, script{"": {first}, "CHILD": {again, again, again, again}})
	ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: editortest.Text("go"), Budget: thread.Budget{Steps: 3}}))
	editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.ThreadID, Settings: thread.Update{Model: new("later")}})
	close(hold)
	turn := ed.End()
	assert.Equal(t, thread.BudgetSpent, turn.Cause)
	assert.Len(t, c.requests("CHILD"), 2)
	frozen := editortest.Call(ed, wire.TurnContext, wire.TurnParams{ThreadID: subagentsOf(turn)[0].Tool.ThreadID})
	assert.Equal(t, scripted.Name, frozen.Settings.Model)
	assert.False(t, frozen.FullAccess, "its turn has a machine that is confined")
}

func TestTheModelAsksAQuestionOnlyWhereOneCanBePut(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{})
	ask := scripted.Use("ask_user", map[string]any{"question": "Which\u202e one?", "options": []string{"red", "blue"}})
	plain := editortest.Join(t, set, nil)
	plain.Turn("go", scripted.Say("done"))
	assert.NotContains(t, toolsOf(plain.LastRequest()), "ask_user")

	ed := editortest.JoinWith(t, set, func(options *client.Options) { options.Questions = true })
	set.Model.Play(ask, ask, scripted.Say("done"))
	ed.Prompt("go")
	question := ed.NextApproval()
	assert.Equal(t, []any{thread.Question, "Which<U+202E> one?", []string{"red", "blue"}}, []any{question.Kind, question.Title, question.Options})
	question.Answer(thread.Answer{Decision: thread.Accept, Feedback: "blue"})
	ed.NextApproval().Decline()
	ed.End()
	assert.Equal(t, "The user answered: blue", ed.LastRequest().Results()[0])
	assert.Contains(t, ed.LastRequest().LastResult(), "no answer")
}

func TestTheFirstRequestStaysSmall(t *testing.T) {
	t.Parallel()
	for _, id := range []string{thread.LocalID, "devbox"} {
		set := editortest.SetStage(t, stage.Plan{Config: "model = 'gpt-5.5'", Remotes: []stage.Remote{{ID: "devbox"}}})
		ed := editortest.JoinWith(t, set, func(options *client.Options) { options.Questions = true })
		ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: id}}})
		ed.Turn("go", scripted.Say("done"))
		assert.Subset(t, toolsOf(ed.LastRequest()), []string{"spawn_agent", "wait_agent", "ask_user"})
		assert.Less(t, len(ed.LastRequest().Body), 14_500, id)
		t.Log(id, len(ed.LastRequest().Body))
	}
}
