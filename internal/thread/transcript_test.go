package thread

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func apply(t *testing.T, transcript *Transcript, events ...Event) (last Item) {
	t.Helper()
	for _, event := range events {
		var err error
		last, err = transcript.Apply(event)
		require.NoError(t, err, "%+v", event)
	}
	return last
}

var turnRef = TurnRef{ThreadID: "thread", TurnID: "turn"}

func TestACommandOutlivesItsTurnInTheTranscript(t *testing.T) {
	var transcript Transcript
	command := Item{ID: "a", Type: CommandRun, Status: Running, Text: "one "}
	updated := Item{ID: "a", Type: CommandRun, Status: Running, EnvironmentID: "box"}
	item := apply(t, &transcript, TurnStarted{turnRef}, ItemStarted{turnRef, command}, ItemDelta{turnRef, "a", "two "},
		ItemUpdated{turnRef, updated}, TurnCompleted{turnRef, Outcome{Status: Completed}}, ItemDelta{turnRef, "a", "three"})
	updated.Text = "one two three"
	assert.Equal(t, updated, item)

	transcript.ForgetFinished()
	var restored Transcript
	restored.Restore(transcript.Turns())
	assert.Equal(t, "one two three!", apply(t, &restored, ItemDelta{turnRef, "a", "!"}).Text)

	final := Item{ID: "a", Status: Completed, Text: "all"}
	assert.Equal(t, final, apply(t, &transcript, ItemCompleted{turnRef, final}))
	assert.Equal(t, []Turn{{TurnID: "turn", Outcome: Outcome{Status: Completed}, Items: []Item{final}}}, transcript.Turns())
	transcript.ForgetFinished()
	assert.Empty(t, transcript.Turns())
}

func TestEventsOutOfOrderAreRefused(t *testing.T) {
	var transcript Transcript
	apply(t, &transcript, TurnStarted{turnRef}, ItemStarted{turnRef, Item{ID: "a"}})
	other := TurnRef{TurnID: "other"}
	for _, event := range []Event{
		TurnStarted{turnRef}, ItemStarted{turnRef, Item{ID: "a"}}, ItemStarted{other, Item{ID: "b"}},
		ItemDelta{turnRef, "b", "text"}, ItemCompleted{other, Item{ID: "a"}}, TurnCompleted{TurnRef: other},
	} {
		_, err := transcript.Apply(event)
		assert.Error(t, err, "%+v", event)
	}
}
