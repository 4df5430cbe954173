package session

import (
	"slices"

	"agent-sidecar/internal/thread"
)

// A transcript follows events as an editor would, so that one that has lost its
// view can be given it again. It keeps a turn until it and all its items are over.
type transcript struct {
	open []*openTurn
}

type openTurn struct {
	thread.Turn
	running map[string]*runningItem
}

type runningItem struct {
	index int
	text  []byte
}

func (tr *transcript) apply(event thread.Event) {
	switch e := event.(type) {
	case thread.TurnStarted:
		turn := thread.Turn{TurnID: e.TurnID, Outcome: thread.Outcome{Status: thread.Running}}
		tr.open = append(tr.open, &openTurn{Turn: turn, running: map[string]*runningItem{}})
	case thread.ItemStarted:
		tr.change(e.TurnID, func(turn *openTurn) {
			turn.running[e.Item.ID] = &runningItem{index: len(turn.Items), text: []byte(e.Item.Text)}
			turn.Items = append(turn.Items, e.Item)
		})
	case thread.ItemDelta:
		tr.change(e.TurnID, func(turn *openTurn) {
			item := turn.running[e.ItemID]
			item.text = append(item.text, e.Text...)
		})
	case thread.ItemUpdated:
		tr.change(e.TurnID, func(turn *openTurn) { turn.Items[turn.running[e.Item.ID].index] = e.Item })
	case thread.ItemCompleted:
		tr.change(e.TurnID, func(turn *openTurn) {
			turn.Items[turn.running[e.Item.ID].index] = e.Item
			delete(turn.running, e.Item.ID)
		})
	case thread.TurnCompleted:
		tr.change(e.TurnID, func(turn *openTurn) { turn.Outcome = e.Outcome })
	}
}

func (tr *transcript) change(turnID string, change func(*openTurn)) {
	i := slices.IndexFunc(tr.open, func(turn *openTurn) bool { return turn.TurnID == turnID })
	if i < 0 {
		return
	}
	turn := tr.open[i]
	change(turn)
	if turn.Status != thread.Running && len(turn.running) == 0 {
		tr.open = slices.Delete(tr.open, i, i+1)
	}
}

func (tr *transcript) turns() []thread.Turn {
	var turns []thread.Turn
	for _, open := range tr.open {
		turn := open.Turn
		turn.Items = slices.Clone(turn.Items)
		for _, item := range open.running {
			turn.Items[item.index].Text = string(item.text)
		}
		turn.Items = slices.DeleteFunc(turn.Items, func(item thread.Item) bool { return item.Status == thread.Discarded })
		turns = append(turns, turn)
	}
	return turns
}

// Snapshot returns the thread as its events so far describe it. They are held
// back until resume is called, so that a front end can send the snapshot first.
func (s *Session) Snapshot() (state thread.State, page thread.Page, resume func()) {
	ongoing, resume := s.out.pause()
	page, err := s.page(ongoing, "", 0)
	if err != nil {
		s.host.editor.Notify(thread.Warning{ThreadID: s.id, Message: "Earlier turns cannot be shown: " + err.Error()})
	}
	return s.State(), page, resume
}
