package session

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/model/scripted"
)

// second attaches another editor to r's thread.
func (r *rig) second(approve func(context.Context, thread.Approval) (thread.Answer, error)) (*rig, Snapshot) {
	other := *r
	other.recordingEditor = newRecordingEditor()
	other.approve = approve
	return &other, other.attach(r.session)
}

func accept(context.Context, thread.Approval) (thread.Answer, error) {
	return thread.Answer{Decision: thread.Accept}, nil
}

func TestAClientThatAttachesInMidTurnMissesNothing(t *testing.T) {
	r := newRig(t, "", nil)
	var words []string
	for i := range 5000 {
		words = append(words, fmt.Sprint(i, " "))
	}
	pause := make(chan struct{})
	id := r.prompt("go", scripted.Reply{Text: words, Pause: pause})
	r.awaitOutput("0 ")

	late, snapshot := r.second(nil)
	close(pause)
	late.complete(id)

	assert.Equal(t, id, snapshot.ActiveTurnID)
	require.Len(t, snapshot.Turns, 1)
	require.Len(t, snapshot.Turns[0].Items, 2)
	var whole strings.Builder
	whole.WriteString(snapshot.Turns[0].Items[1].Text)
	for _, delta := range eventsOf[thread.ItemDelta](late) {
		whole.WriteString(delta.Text)
	}
	assert.Equal(t, strings.Join(words, ""), whole.String())
}

func TestAnOpenApprovalIsPutToEachClientAndTheFirstAnswerWins(t *testing.T) {
	r := newRig(t, askFirst, nil)
	asked, withdrawn := make(chan struct{}), make(chan struct{})
	r.approve = func(ctx context.Context, _ thread.Approval) (thread.Answer, error) {
		close(asked)
		<-ctx.Done()
		close(withdrawn)
		return thread.Answer{Decision: thread.Decline}, nil
	}
	id := r.prompt("go", shell("", "touch a"), done())
	<-asked
	r.second(accept)
	r.complete(id)
	assert.True(t, isClosed(withdrawn))
	assert.FileExists(t, r.path("local/a"))
}

func TestAnApprovalOutlastsTheClientThatWasAsked(t *testing.T) {
	r := newRig(t, askFirst, nil)
	r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
		r.attachment.Cancel()
		return thread.Answer{}, gate.ErrClientGone
	}
	id := r.prompt("go", shell("", "touch a"), done())
	<-r.attachment.Done()
	assert.NoFileExists(t, r.path("local/a"))

	next, _ := r.second(accept)
	next.complete(id)
	assert.FileExists(t, r.path("local/a"))
}

func TestEarlierTurnsAreReportedButNotKept(t *testing.T) {
	r := newRig(t, unconfined, nil)
	first := r.prompt("one", shell("", "true"), done())
	r.complete(first)
	kept := weak.Make(r.session.latest)
	r.turn("two", done())

	for kept.Value() != nil { // its goroutines may still be returning
		require.NoError(t, r.ctx.Err(), "the first turn is still in memory")
		runtime.GC()
	}
	report, err := r.host.Report(r.session.id, first)
	require.NoError(t, err)
	assert.Equal(t, thread.Completed, report.Status)
	_, err = r.session.Review(r.ctx, first)
	assert.NoError(t, err)
}
