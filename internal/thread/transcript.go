package thread

import (
	"errors"
	"slices"
	"strings"
)

// A Transcript folds events into turns and items. The zero value is empty.
type Transcript struct {
	turns []*transcriptTurn
}

type transcriptTurn struct {
	Turn
	running map[string]*runningItem // by id
}

type runningItem struct {
	index int // in Turn.Items
	text  strings.Builder
}

// Apply folds in one event, and returns the item that it is about, as that now stands.
// It fails, and changes nothing, if the event breaks the promised order.
// Events that are about no turn or item are ignored.
func (t *Transcript) Apply(event Event) (Item, error) {
	switch e := event.(type) {
	case TurnStarted:
		if t.turn(e.TurnID) != nil {
			return Item{}, errors.New("the turn has started before")
		}
		turn := Turn{TurnID: e.TurnID, Outcome: Outcome{Status: Running}}
		t.turns = append(t.turns, &transcriptTurn{Turn: turn, running: map[string]*runningItem{}})
	case TurnCompleted:
		turn := t.turn(e.TurnID)
		if turn == nil || turn.Status != Running {
			return Item{}, errors.New("the turn is not running")
		}
		turn.Outcome = e.Outcome
	case ItemStarted:
		turn := t.turn(e.TurnID)
		if turn == nil || turn.Status != Running || turn.running[e.Item.ID] != nil {
			return Item{}, errors.New("the item has started before, or its turn is not running")
		}
		turn.start(e.Item)
		return e.Item, nil
	case ItemDelta:
		return t.change(e.TurnID, e.ItemID, func(item *Item, text *strings.Builder) {
			text.WriteString(e.Text)
			item.Text = text.String()
		})
	case ItemUpdated:
		return t.change(e.TurnID, e.Item.ID, func(item *Item, text *strings.Builder) {
			*item = e.Item
			item.Text = text.String()
		})
	case ItemCompleted:
		return t.change(e.TurnID, e.Item.ID, func(item *Item, _ *strings.Builder) {
			*item = e.Item
			delete(t.turn(e.TurnID).running, item.ID)
		})
	}
	return Item{}, nil
}

// Restore starts from the turns of a snapshot, so that the events after it can be applied.
func (t *Transcript) Restore(turns []Turn) {
	for _, turn := range turns {
		restored := &transcriptTurn{Turn: Turn{TurnID: turn.TurnID, Outcome: turn.Outcome}, running: map[string]*runningItem{}}
		for _, item := range turn.Items {
			if item.Status == Running {
				restored.start(item)
			} else {
				restored.Items = append(restored.Items, item)
			}
		}
		t.turns = append(slices.DeleteFunc(t.turns, func(old *transcriptTurn) bool { return old.TurnID == turn.TurnID }), restored)
	}
}

func (turn *transcriptTurn) start(item Item) {
	running := &runningItem{index: len(turn.Items)}
	running.text.WriteString(item.Text)
	turn.running[item.ID], turn.Items = running, append(turn.Items, item)
}

func (t *Transcript) turn(id string) *transcriptTurn {
	for _, turn := range slices.Backward(t.turns) {
		if turn.TurnID == id {
			return turn
		}
	}
	return nil
}

func (t *Transcript) change(turnID, itemID string, change func(*Item, *strings.Builder)) (Item, error) {
	turn := t.turn(turnID)
	if turn == nil || turn.running[itemID] == nil {
		return Item{}, errors.New("the item is not running")
	}
	running := turn.running[itemID]
	change(&turn.Items[running.index], &running.text)
	return turn.Items[running.index], nil
}

// Item returns an item as it stands, if the transcript has it running.
func (t *Transcript) Item(turnID, itemID string) (Item, bool) {
	item, err := t.change(turnID, itemID, func(*Item, *strings.Builder) {})
	return item, err == nil
}

// Turns returns a copy of the turns, oldest first.
func (t *Transcript) Turns() []Turn {
	var turns []Turn
	for _, turn := range t.turns {
		turns = append(turns, Turn{TurnID: turn.TurnID, Outcome: turn.Outcome, Items: slices.Clone(turn.Items)})
	}
	return turns
}

// ForgetFinished drops the turns that no event can change any more.
// A turn that has ended stays for as long as a command of its own runs on.
func (t *Transcript) ForgetFinished() {
	t.turns = slices.DeleteFunc(t.turns, func(turn *transcriptTurn) bool { return turn.Status != Running && len(turn.running) == 0 })
}
