package editortest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
)

// State is what an editor has heard from its sidecar.
type State struct {
	Events    []thread.Event
	Turns     []thread.Turn // of all threads, with their items as they now stand
	Approvals []*Approval   // all that were asked, answered or not

	transcript thread.Transcript
	current    string   // the id of the turn that conditions are about
	faults     []string // broken promises of the protocol
	life       int      // counts launches, so that a last event of an old sidecar does not pass for the new one's
	editor     *Editor
}

// State returns a snapshot.
func (e *Editor) State() State {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.state
	s.editor, s.Turns = e, s.transcript.Turns()
	return s
}

func (e *Editor) update(change func(*State)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.state)
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// Turn returns the current turn, which has no status before it has started.
func (s State) Turn() thread.Turn {
	if turn := s.turn(s.current); turn != nil {
		return *turn
	}
	return thread.Turn{TurnID: s.current}
}

// Events returns the events of one type that an editor has heard so far.
func Events[E thread.Event](e *Editor) []E {
	var events []E
	for _, event := range e.State().Events {
		if event, ok := event.(E); ok {
			events = append(events, event)
		}
	}
	return events
}

func (s State) turn(id string) *thread.Turn {
	if i := slices.IndexFunc(s.Turns, func(turn thread.Turn) bool { return turn.TurnID == id }); i >= 0 {
		return &s.Turns[i]
	}
	return nil
}

func (s *State) record(method string, params []byte, event thread.Event) {
	_, err := s.transcript.Apply(event)
	if event == nil {
		err = errors.New("it is unknown or has the wrong shape")
	}
	if err != nil {
		s.faults = append(s.faults, fmt.Sprintf("%s: %v: %.300s", method, err, params))
	}
	s.Events = append(s.Events, event)
}

// String is a short transcript, for a failed test.
func (s State) String() string {
	var text strings.Builder
	for _, turn := range s.Turns {
		fmt.Fprintf(&text, "turn %s: %s %s\n", turn.TurnID, turn.Status, turn.Error)
		for _, item := range turn.Items[max(0, len(turn.Items)-20):] {
			fmt.Fprintf(&text, "  %s %s %s", item.Type, item.EnvironmentID, item.Status)
			if item.Command != nil {
				fmt.Fprintf(&text, " $ %.200s", item.Command.Line)
			}
			fmt.Fprintf(&text, " %.300q %s\n", item.Text, item.Error)
		}
	}
	for _, approval := range s.Approvals {
		fmt.Fprintf(&text, "asked: %s\n", approval)
	}
	for _, event := range s.Events {
		if warning, ok := event.(thread.Warning); ok {
			fmt.Fprintf(&text, "warning: %s\n", warning.Message)
		}
	}
	return text.String()
}
