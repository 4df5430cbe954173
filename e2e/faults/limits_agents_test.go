//go:build faults

package faults

import (
	"fmt"
	"slices"
	"testing"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfSubagents(t *testing.T) {
	const started = "It has started"
	// spawn starts n subagents of a kind in one reply, and returns what the last call gave. None ends before that is known.
	spawn := func(t *testing.T, plan stage.Plan, n int, name, kind string) (told string) {
		ed := editortest.Start(t, plan)
		var all scripted.Reply
		for i := range n {
			all.Calls = append(all.Calls, scripted.NewCall("spawn_agent", object{"task_name": fmt.Sprint(name, i), "agent_type": kind, "message": subagentsTask}))
		}
		known := make(chan struct{})
		ed.Model.Otherwise(scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
			switch {
			case isSubagents(request):
				<-known
			case len(request.Results()) == 0:
				return all
			case told == "":
				told = request.LastResult()
				close(known)
			}
			return scripted.Say("done")
		}})
		ed.Turn("go")
		return told + fmt.Sprint(editortest.Events[thread.Warning](ed))
	}
	const kind = "description = 'd'\ndeveloper_instructions = 'i'\n#"
	tryLimits(t, []limit{
		{name: "at once", edge: 8, accepted: started, refusal: "8 subagents are at work", try: func(t *testing.T, n int) string {
			return spawn(t, stage.Plan{}, n, "a", "")
		}},
		{name: "in a turn", edge: 32, accepted: started, refusal: "at most 32 subagents", try: func(t *testing.T, n int) string {
			return spawn(t, stage.Plan{Config: "agents.max_threads = 1000"}, n, "a", "")
		}},
		{name: "a name", edge: 64, accepted: started, refusal: "at most 64 bytes", try: func(t *testing.T, n int) string {
			return spawn(t, stage.Plan{}, 1, filled(n-1), "")
		}},
		{name: "a kind's file", edge: 256 * kiB, accepted: started, refusal: "at most 256 KiB", try: func(t *testing.T, n int) string {
			return spawn(t, stage.Plan{Files: stage.Files{".codex/agents/k.toml": kind + filled(n-len(kind))}}, 1, "a", "k")
		}},
		{name: "kinds", edge: 200, accepted: started, refusal: "limit of 200", try: func(t *testing.T, n int) string {
			files := stage.Files{}
			for i := range n {
				files[fmt.Sprintf(".codex/agents/%06d.toml", i+1)] = kind
			}
			return spawn(t, stage.Plan{Files: files}, 1, "a", fmt.Sprintf("%06d", n))
		}},
		{name: "a question's options", edge: 9, accepted: "answered: this", refusal: "from 2 to 9 options", try: func(t *testing.T, n int) string {
			ed := editortest.JoinWith(t, editortest.SetStage(t, stage.Plan{}), func(options *client.Options) { options.Questions = true })
			ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept, Feedback: "this"} })
			ed.Turn("go", scripted.Use("ask_user", object{"question": "Which?", "options": slices.Repeat([]string{"o"}, n)}), scripted.Say("done"))
			return ed.LastRequest().LastResult()
		}},
	})
}
