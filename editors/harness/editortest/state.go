package editortest

import (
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

	current string   // the id of the turn that conditions are about
	faults  []string // broken promises of the protocol
	life    int      // counts launches, so that a last event of an old sidecar does not pass for the new one's
	editor  *Editor
}

// State returns a snapshot.
func (e *Editor) State() State {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.state
	s.editor, s.Turns = e, slices.Clone(s.Turns)
	for i := range s.Turns {
		s.Turns[i].Items = slices.Clone(s.Turns[i].Items)
	}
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

func (s State) item(turnID, id string) *thread.Item {
	if turn := s.turn(turnID); turn != nil {
		if i := slices.IndexFunc(turn.Items, func(item thread.Item) bool { return item.ID == id }); i >= 0 {
			return &turn.Items[i]
		}
	}
	return nil
}

func (s *State) record(method string, params []byte, event thread.Event) {
	if fault := s.fold(event); fault != "" {
		s.faults = append(s.faults, fmt.Sprintf("%s %s: %.300s", method, fault, params))
	}
	s.Events = append(s.Events, event)
}

// fold applies an event, or says which promise it breaks.
func (s *State) fold(event thread.Event) (fault string) {
	change := func(turnID, itemID string, apply func(*thread.Item)) {
		if item := s.item(turnID, itemID); item != nil && item.Status == thread.Running {
			apply(item)
		} else {
			fault = "is about an item that is not running"
		}
	}
	switch event := event.(type) {
	case nil:
		return "is unknown or has the wrong shape"
	case thread.TurnStarted:
		if s.turn(event.TurnID) != nil {
			return "came twice"
		}
		s.Turns = append(s.Turns, thread.Turn{TurnID: event.TurnID, Outcome: thread.Outcome{Status: thread.Running}})
	case thread.TurnCompleted:
		turn := s.turn(event.TurnID)
		if turn == nil || turn.Status != thread.Running {
			return "is about a turn that is not running"
		}
		turn.Outcome = event.Outcome
	case thread.ItemStarted:
		turn := s.turn(event.TurnID)
		if turn == nil || turn.Status != thread.Running || s.item(event.TurnID, event.Item.ID) != nil {
			return "came twice, or outside its turn"
		}
		event.Item.Status = thread.Running
		turn.Items = append(turn.Items, event.Item)
	case thread.ItemUpdated:
		change(event.TurnID, event.Item.ID, func(item *thread.Item) { event.Item.Text = item.Text; *item = event.Item })
	case thread.ItemDelta:
		change(event.TurnID, event.ItemID, func(item *thread.Item) { item.Text += event.Text })
	case thread.ItemCompleted:
		change(event.TurnID, event.Item.ID, func(item *thread.Item) { *item = event.Item })
	}
	return fault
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
