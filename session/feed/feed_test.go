package feed

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
)

var turn = thread.TurnRef{ThreadID: "thread", TurnID: "turn"}

// A client keeps what it is delivered. While stalled is open, it takes nothing.
type client struct {
	*Subscription
	stalled chan struct{}
	saw     []thread.Turn

	mu     sync.Mutex
	events []thread.Event
}

func subscribe(t *testing.T, f *Feed, stalled bool) *client {
	c := &client{stalled: make(chan struct{})}
	if !stalled {
		close(c.stalled)
	}
	var resume func()
	c.Subscription, resume = f.Subscribe(func(ongoing []thread.Turn) { c.saw = ongoing })
	resume()
	go c.Deliver(func(event thread.Event) {
		select {
		case <-c.stalled:
		case <-t.Context().Done():
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.events = append(c.events, event)
	})
	t.Cleanup(c.Cancel)
	return c
}

// heard waits until delivery is idle.
func heard[E thread.Event](c *client) (events []E) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range c.events {
		if e, ok := event.(E); ok {
			events = append(events, e)
		}
	}
	return events
}

func deltas(c *client) (texts []string) {
	for _, delta := range heard[thread.ItemDelta](c) {
		texts = append(texts, delta.Text)
	}
	return texts
}

func newFeed() *Feed {
	f := New(func(thread.Event) {})
	f.Publish(thread.TurnStarted{TurnRef: turn})
	return f
}

func flood(f *Feed) {
	for range 3 {
		f.Publish(thread.TerminalOutput{Data: make([]byte, maxBacklog)})
	}
}

func TestTheFirstDeltaGoesAtOnceAndCloseOnesAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed()
		c, item := subscribe(t, f, false), f.Show(turn, thread.Item{})
		item.Append("a")
		assert.Equal(t, []string{"a"}, deltas(c))
		item.Append("b")
		item.Append("c")
		assert.Equal(t, []string{"a"}, deltas(c))
		<-time.After(deltaInterval)
		assert.Equal(t, []string{"a", "bc"}, deltas(c))

		item.Append("d")
		item.Finish(nil)
		assert.Equal(t, []string{"a", "bc", "d"}, deltas(c), "another event does not wait, nor overtake")
		assert.Equal(t, "abcd", heard[thread.ItemCompleted](c)[0].Item.Text)
	})
}

func TestALateSubscriberMissesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed()
		item := f.Show(turn, thread.Item{})
		var whole strings.Builder
		go func() {
			for i := range 2000 {
				item.Append(strconv.Itoa(i))
				whole.WriteString(strconv.Itoa(i))
			}
			f.Close()
		}()
		var clients []*client
		for range 20 {
			clients = append(clients, subscribe(t, f, false))
		}
		<-time.After(time.Second)
		for _, c := range clients {
			assert.Equal(t, whole.String(), c.saw[0].Items[0].Text+strings.Join(deltas(c), ""))
		}
	})
}

func TestOnlyOutputWaitsForAStalledClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed()
		stalled, reading := subscribe(t, f, true), subscribe(t, f, false)
		flood(f)
		synctest.Wait()
		for i := range 100 {
			f.PublishState(func() thread.State { return thread.State{ContextTokens: i} })
		}
		assert.Len(t, heard[thread.StateChanged](reading), 100)

		f.AwaitRoom(t.Context()) // one keeps up
		reading.Cancel()
		room := make(chan struct{})
		go func() { f.AwaitRoom(t.Context()); close(room) }()
		synctest.Wait()
		select {
		case <-room:
			t.Fatal("output did not wait")
		default:
		}
		close(stalled.stalled)
		<-room
		assert.Len(t, heard[thread.TerminalOutput](stalled), 3)
		assert.Equal(t, []thread.StateChanged{{State: thread.State{ContextTokens: 99}}}, heard[thread.StateChanged](stalled))
	})
}

func TestAClientThatOthersLeaveFarBehindGetsTheTextWithTheItemsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed()
		stalled, reading := subscribe(t, f, true), subscribe(t, f, false)
		piece := strings.Repeat("x", maxDelta)
		for range 2 * maxLag / maxDelta {
			f.Publish(thread.ItemDelta{TurnRef: turn, ItemID: "long", Text: piece})
			time.Sleep(deltaInterval)
		}
		synctest.Wait()
		assert.LessOrEqual(t, stalled.backlog, maxLag+maxDelta+eventWeight)

		close(stalled.stalled)
		time.Sleep(time.Second)
		before := len(heard[thread.ItemDelta](stalled))
		f.Publish(thread.ItemDelta{TurnRef: turn, ItemID: "long", Text: "after a gap"})
		f.Publish(thread.ItemCompleted{TurnRef: turn, Item: thread.Item{ID: "long"}})
		assert.Len(t, heard[thread.ItemDelta](stalled), before)
		assert.Len(t, heard[thread.ItemCompleted](stalled), 1)
		assert.Len(t, heard[thread.ItemDelta](reading), 2*maxLag/maxDelta+1)
	})
}

func TestOutputStopsWaitingWhenTheClientLeavesOrTheThreadCloses(t *testing.T) {
	for name, release := range map[string]func(*Feed, *client){
		"leaves": func(_ *Feed, c *client) { c.Cancel() },
		"closes": func(f *Feed, _ *client) { f.Hurry() },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFeed()
			c := subscribe(t, f, true)
			flood(f)
			time.AfterFunc(time.Second, func() { release(f, c) })
			began := time.Now()
			f.AwaitRoom(t.Context())
			assert.Equal(t, time.Second, time.Since(began), name)

			queued := len(c.queue)
			flood(f)
			assert.Len(t, c.queue, queued, name)
		})
	}
}

func TestAPauseSeparatesEarlierEventsFromLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFeed()
		f.Publish(thread.Warning{Message: "before anyone listened"})
		c := subscribe(t, f, false)
		pause := c.Pause()
		f.Publish(thread.Warning{Message: "later"})
		pause.Await(t.Context())
		require.Equal(t, []thread.Warning{{Message: "before anyone listened"}}, heard[thread.Warning](c))
		pause.Resume()
		assert.Len(t, heard[thread.Warning](c), 2)
	})
}
