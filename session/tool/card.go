package tool

import (
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

// A Card is a call's place in the transcript. Only the call's goroutine uses it.
type Card struct {
	feed  *feed.Feed
	turn  thread.TurnRef
	item  *feed.Item // the current one
	kept  bool       // a terminal or a subagent will finish item
	shown chan struct{}
}

// NewCard returns a Card that shows nothing yet.
func NewCard(events *feed.Feed, turn thread.TurnRef) *Card {
	return &Card{feed: events, turn: turn, shown: make(chan struct{})}
}

// Show starts the call's item or, for a second attempt, another.
func (c *Card) Show(shown thread.Item) *feed.Item {
	first := c.item == nil
	c.Finish(nil)
	c.item, c.kept = c.feed.Show(c.turn, shown), false
	if first {
		close(c.shown)
	}
	return c.item
}

// Shown is closed once there is an item. Any goroutine may wait for it.
func (c *Card) Shown() <-chan struct{} { return c.shown }

// ItemID is that of the current item, or empty before the first.
func (c *Card) ItemID() string {
	if c.item == nil {
		return ""
	}
	return c.item.ID()
}

// Finish ends the current item, unless a command that is still running has taken it over.
func (c *Card) Finish(change func(*thread.Item)) {
	if c.item != nil && !c.kept {
		c.item.Finish(change)
	}
}
