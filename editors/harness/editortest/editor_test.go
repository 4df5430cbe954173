package editortest

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestATurnOnARemote(t *testing.T) {
	ed := Start(t, stage.Plan{Config: `approval_policy = "untrusted"`, Remotes: []stage.Remote{{ID: "devbox"}}})
	ed.Await(EnvironmentIs("devbox", thread.Ready))
	ed.Model.Play(Exec("devbox", "echo $HARNESS_MACHINE | tee where"), scripted.Say("done"))
	ed.Prompt("go")
	ed.NextApproval().Accept()
	ed.Once(TurnEnded(), Output("devbox"), FileHas("devbox:where", "devbox"))
	assert.NoFileExists(t, ed.Path("where"))
}

// failing is a test whose failure is expected.
type failing struct {
	testing.TB
	message string
}

func (f *failing) Errorf(format string, args ...any) { f.message = fmt.Sprintf(format, args...) }
func (f *failing) FailNow()                          { runtime.Goexit() }

func failureOf(ed *Editor, wait func()) string {
	f, done := &failing{TB: ed.tb}, make(chan struct{})
	ed.tb = f
	go func() {
		defer close(done)
		wait()
	}()
	<-done
	ed.tb = f.TB
	return f.message
}

func TestAHopelessWaitFailsWithItsReason(t *testing.T) {
	ed := Start(t, stage.Plan{Config: `approval_policy = "untrusted"`})
	ed.Turn("one", scripted.Say("done"))
	assert.Contains(t, failureOf(ed, func() { ed.NextApproval() }), "the turn has ended")
	assert.Contains(t, failureOf(ed, func() { ed.Once(TurnEnded(), FileHas("a", "")) }), `expected a to contain ""`)

	ed.Model.Play(Exec("", "touch a"))
	ed.Prompt("two")
	assert.Contains(t, failureOf(ed, func() { ed.End() }), "the test does not answer")

	ed.Kill()
	assert.Contains(t, failureOf(ed, func() { ed.Await(Heard[thread.TerminalClosed](nil)) }), "the sidecar has gone")
}

func TestBrokenPromisesAreNoticed(t *testing.T) {
	turn := thread.TurnRef{TurnID: "t"}
	item := thread.Item{ID: "i", Status: thread.Completed}
	var s State
	for _, event := range []thread.Event{
		thread.TurnStarted{TurnRef: turn}, thread.ItemStarted{TurnRef: turn, Item: item}, thread.ItemCompleted{TurnRef: turn, Item: item},
	} {
		s.record("", nil, event)
	}
	assert.Empty(t, s.faults)
	s.record("", nil, thread.ItemDelta{TurnRef: turn, ItemID: "i"})
	s.record("", nil, nil)
	assert.Len(t, s.faults, 2)
}
