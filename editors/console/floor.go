package console

import (
	"slices"
	"time"

	"agent-sidecar/internal/thread"
)

// floorTime is the longest that one item keeps the others off the screen.
const floorTime = 2 * time.Second

// A floor gives the screen to one item at a time, so that commands which run side
// by side appear one after another, and not shuffled line by line.
type floor struct {
	holder  string      // an item's id, or none
	timer   *time.Timer // ends its hold
	waiting []itemEvent // of other items, in order
}

type itemEvent struct {
	itemID string
	event  thread.Event
}

// offer renders an item's event now, or when that item gets the floor.
func (c *Console) offer(itemID string, event thread.Event) {
	c.floor.waiting = append(c.floor.waiting, itemEvent{itemID, event})
	if c.floor.holder == "" || c.floor.holder == itemID {
		c.giveFloor(itemID)
	}
}

// giveFloor renders what an item has waiting. If that ends it, the floor moves on.
func (c *Console) giveFloor(itemID string) {
	f := &c.floor
	f.waiting = slices.DeleteFunc(f.waiting, func(e itemEvent) bool {
		if e.itemID == itemID {
			c.render(e.event)
		}
		return e.itemID == itemID
	})
	switch {
	case c.running[itemID] == nil:
		c.passFloor()
	case f.holder == "":
		var timer *time.Timer
		timer = time.AfterFunc(floorTime, func() {
			defer c.lock()()
			if f.timer == timer {
				c.passFloor()
			}
		})
		f.holder, f.timer = itemID, timer
	}
}

// passFloor ends the hold, in favour of the item that has waited longest.
func (c *Console) passFloor() {
	f := &c.floor
	if f.timer != nil {
		f.timer.Stop()
	}
	if f.holder, f.timer = "", nil; len(f.waiting) > 0 {
		c.giveFloor(f.waiting[0].itemID)
	}
}

// clearFloor renders all that waits, for something that must come after it.
func (c *Console) clearFloor() {
	for c.floor.holder != "" {
		c.passFloor()
	}
}
