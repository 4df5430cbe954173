package threads

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

var seeds = flag.Uint64("seeds", 6, "how many random threads to play")

// The strict models fail this test if they are ever sent a request that a provider would refuse.
func TestNoMishapEverBreaksAThread(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &walk{Editor: editortest.Start(t, stage.Plan{Config: asked}), t: t, Rand: rand.New(rand.NewPCG(seed, 0))}
			for _, wireAPI := range formats {
				addProvider(t, w.Editor, "by-"+wireAPI, wireAPI).Otherwise(scripted.Reply{Compute: w.next})
			}
			w.switchProvider()
			for range 12 {
				w.turn()
				w.between()
			}
			w.plan(nil)
			w.Turn("are you there?")
		})
	}
}

// A walk is one thread's random life.
type walk struct {
	*editortest.Editor
	*rand.Rand
	t *testing.T

	mu      sync.Mutex // guards replies
	replies []scripted.Reply
}

// stuck is in the output of a reply or command that will never end by itself.
const stuck = "STUCK"

func (w *walk) plan(replies []scripted.Reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replies = replies
}

func (w *walk) next(r scripted.Request) scripted.Reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	if wantsSummary(r) || len(w.replies) == 0 {
		return done()
	}
	reply := w.replies[0]
	w.replies = w.replies[1:]
	return reply
}

func pick[T any](w *walk, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *walk) reply() scripted.Reply {
	reply := scripted.Reply{
		Reasoning: pick(w, nil, []string{"thought ", fmt.Sprint(w.Uint32())}),
		Text:      pick(w, nil, []string{" "}, []string{"some ", "text"}),
		Truncated: w.IntN(8) == 0,
	}
	for range pick(w, 0, 1, 1, 2, 3) {
		reply.Calls = append(reply.Calls, pick(w,
			shell("touch a").Calls[0], shell("touch b").Calls[0], shell("echo a").Calls[0], shell("echo " + stuck + "; sleep 600").Calls[0],
			scripted.Call{Name: "apply_patch", Arguments: "*** Begin Patch\n*** Delete File: a\n*** End Patch\n", Freeform: true},
			scripted.Call{Name: "exec_command", Arguments: `{"cmd": "tou`},
			scripted.Call{Name: "no.such/tool"},
		))
	}
	stall := reply
	stall.Text, stall.Fault = []string{stuck}, scripted.Stall
	return pick(w, reply, reply, reply, reply, reply, stall, pick(w, scripted.ContextFull(), scripted.Fail(500), scripted.Fail(401)))
}

// turn answers approvals at random until the turn ends, or is ended for it.
func (w *walk) turn() {
	w.plan([]scripted.Reply{w.reply(), w.reply(), w.reply()})
	before := w.State()
	answered, strikeAt := len(before.Approvals), len(before.Events)+1+w.IntN(40)
	due := func(s editortest.State) bool {
		return len(s.Events) >= strikeAt || slices.ContainsFunc(s.Turn().Items, func(item thread.Item) bool { return strings.Contains(item.Text, stuck) })
	}
	over := func(s editortest.State) bool { return s.Turn().Status != "" && s.Turn().Status != thread.Running }
	w.Prompt("go")
	for {
		s := w.Await(editortest.Condition{What: "something to do", Check: func(s editortest.State) (bool, error) {
			return over(s) || due(s) || len(s.Approvals) > answered, nil
		}})
		switch {
		case over(s):
			require.NotContains(w.t, s.Turn().Error, "internal error")
			return
		case due(s) || w.IntN(5) == 0:
			pick(w, func() { w.Interrupt() }, func() { w.Kill(); reopen(w.Editor) })()
			return
		}
		s.Approvals[answered].Answer(thread.Answer{Decision: pick(w, thread.Accept, thread.Accept, thread.Decline, thread.Decline, thread.Cancel)})
		answered++
	}
}

func (w *walk) between() {
	switch w.IntN(9) {
	case 0, 1, 2:
		w.switchProvider()
	case 3:
		compact(w.Editor)
	case 4:
		w.ThreadID = editortest.Call(w.Editor, wire.ThreadFork, wire.TurnParams{ThreadID: w.ThreadID}).ThreadID
	case 5:
		w.Quit()
		w.tearHistory()
		reopen(w.Editor)
	}
}

func (w *walk) switchProvider() {
	update(w.Editor, thread.Update{Provider: new("by-" + pick(w, formats...)), Model: new(pick(w, "one", "another"))})
}

func (w *walk) tearHistory() {
	lines := strings.Split(testrig.ReadFile(w.t, logPath(w.Editor)), "\n")
	for i, line := range lines {
		if (strings.Contains(line, `"type":"history"`) || strings.Contains(line, `"type":"checkpoint"`)) && w.IntN(4) == 0 {
			lines[i] = line[:w.IntN(len(line))]
		}
	}
	testrig.WriteFile(w.t, logPath(w.Editor), strings.Join(lines, "\n"))
}
