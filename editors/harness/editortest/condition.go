package editortest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A Condition is something to wait for. It is checked whenever the sidecar sends something.
type Condition struct {
	What string
	// Check returns an error once the condition can no longer come to hold.
	Check func(State) (bool, error)
}

// Await waits until each condition has held, in turn, and returns the state that met the last.
func (e *Editor) Await(conditions ...Condition) State {
	e.tb.Helper()
	var s State
	for _, condition := range conditions {
		var last error // set when the next check is the final one
		for {
			s = e.State()
			holds, err := condition.Check(s)
			if holds {
				break
			}
			require.NoError(e.tb, errors.Join(err, last), "waiting for %s", condition.What)
			select {
			case <-e.changed:
			case <-e.Client.Conn().Done():
				last = errors.New("the sidecar has gone")
			case <-e.ctx.Done():
				last = errors.New("out of patience")
			}
		}
	}
	return s
}

// Once waits for the first condition, and requires the others to hold at that moment.
func (e *Editor) Once(when Condition, must ...Condition) {
	e.tb.Helper()
	s := e.Await(when)
	for _, condition := range must {
		holds, err := condition.Check(s)
		require.True(e.tb, holds, "after %s, expected %s (%v)", when.What, condition.What, err)
	}
}

// TurnEnded holds once the current turn has ended. It fails on an approval
// request that the test has not taken, since that would hold the turn for ever.
func TurnEnded() Condition { return turnEnded(true) }

func turnEnded(blockedByApprovals bool) Condition {
	return Condition{"the turn's end", func(s State) (bool, error) {
		if s.turnOver() != nil {
			return true, nil
		}
		if s.current == "" {
			return false, errors.New("no turn is current: use Prompt or Follow")
		}
		if !blockedByApprovals {
			return false, nil
		}
		return false, s.blocked()
	}}
}

// Item holds once the current turn has a matching item.
func Item(what string, match func(thread.Item) bool) Condition {
	return Condition{what, func(s State) (bool, error) {
		items := s.Turn().Items
		if slices.ContainsFunc(items, match) {
			return true, nil
		}
		// A command may go on after its turn.
		if slices.ContainsFunc(items, func(item thread.Item) bool { return item.Status == thread.Running }) {
			return false, s.blocked()
		}
		return false, errors.Join(s.turnOver(), s.blocked())
	}}
}

// Output holds once a command of the current turn has printed the text.
func Output(text string) Condition {
	return Item(fmt.Sprintf("the output %q", text), func(item thread.Item) bool {
		return item.Type == thread.CommandRun && strings.Contains(item.Text, text)
	})
}

// Heard holds once a matching event has come. A nil match takes any of that type.
func Heard[E thread.Event](match func(E) bool) Condition {
	return Condition{fmt.Sprintf("a matching %T", *new(E)), func(s State) (bool, error) {
		return slices.ContainsFunc(s.Events, func(event thread.Event) bool {
			typed, ok := event.(E)
			return ok && (match == nil || match(typed))
		}), nil
	}}
}

// EnvironmentIs holds while an environment has the given status.
func EnvironmentIs(id string, status thread.Connection) Condition {
	return Condition{fmt.Sprintf("%s to be %s", id, status), func(s State) (bool, error) {
		list, err := Try(s.editor, wire.EnvironmentList, wire.Empty{})
		return slices.ContainsFunc(list.Environments, func(e thread.Environment) bool { return e.ID == id && e.Status == status }), err
	}}
}

// FileHas holds when a file exists and contains the text. It is meant for Once.
func FileHas(name, text string) Condition {
	return Condition{fmt.Sprintf("%s to contain %q", name, text), func(s State) (bool, error) {
		data, err := os.ReadFile(s.editor.Path(name))
		return err == nil && strings.Contains(string(data), text), s.turnOver()
	}}
}

func (s State) turnOver() error {
	if turn := s.Turn(); turn.Status != "" && turn.Status != thread.Running {
		return fmt.Errorf("the turn has ended: %s %s", turn.Status, turn.Error)
	}
	return nil
}

func (s State) blocked() error {
	if approval := s.unseenApproval(); approval != nil {
		return fmt.Errorf("the sidecar asks, and the test does not answer: %s", approval)
	}
	return nil
}
