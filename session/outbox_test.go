package session

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestDeltasAreMergedButNeverLostOrReordered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		editor := newRecordingEditor()
		out := &outbox{editor: editor, record: func(thread.Event) {}}
		for _, delta := range []string{"a1", "a2", "a3", "b1", "a4", "a5"} {
			out.sendDelta(thread.ItemDelta{ItemID: delta[:1], Text: delta})
		}
		out.send(thread.Warning{Message: "between"})
		out.sendDelta(thread.ItemDelta{ItemID: "a", Text: "a6"})

		for events, changed := editor.snapshot(); len(events) < 7; events, changed = editor.snapshot() {
			<-changed // the last one comes by itself
		}
		assert.Equal(t, []thread.Event{
			thread.ItemDelta{ItemID: "a", Text: "a1"}, thread.ItemDelta{ItemID: "a", Text: "a2a3"}, thread.ItemDelta{ItemID: "b", Text: "b1"},
			thread.ItemDelta{ItemID: "a", Text: "a4"}, thread.ItemDelta{ItemID: "a", Text: "a5"},
			thread.Warning{Message: "between"}, thread.ItemDelta{ItemID: "a", Text: "a6"},
		}, editor.events)
	})
}

func TestASnapshotAndTheEventsAfterItAddUp(t *testing.T) {
	r := newRig(t, "", nil)
	var words []string
	for i := range 5000 {
		words = append(words, fmt.Sprint(i, " "))
	}
	pause := make(chan struct{})
	id := r.prompt("go", scripted.Reply{Text: words, Pause: pause})
	r.awaitOutput("0 ")

	state, page, resume := r.session.Snapshot()
	before := len(eventsOf[thread.ItemDelta](r))
	resume()
	close(pause)
	r.complete(id)

	assert.Equal(t, id, state.ActiveTurnID)
	require.Len(t, page.Turns, 1)
	require.Len(t, page.Turns[0].Items, 2)
	var whole strings.Builder
	whole.WriteString(page.Turns[0].Items[1].Text)
	for _, delta := range eventsOf[thread.ItemDelta](r)[before:] {
		whole.WriteString(delta.Text)
	}
	assert.Equal(t, strings.Join(words, ""), whole.String())
}
