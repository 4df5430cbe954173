package threads

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestAThreadThatIsClosingIsResumedAnew(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	ed.Model.Play(shell(`trap 'echo closing' TERM; echo ready; while :; do sleep 1000; done`))
	ed.Prompt("go")
	ed.Await(editortest.Output("ready"))

	closed := make(chan error)
	go func() {
		_, err := editortest.Try(ed, wire.ThreadClose, ed.Thread())
		closed <- err
	}()
	ed.Await(editortest.Output("closing"))
	snapshot := resume(ed)
	require.NoError(t, <-closed)

	assert.Equal(t, thread.Interrupted, snapshot.Turns[0].Status)
	assert.Equal(t, thread.Completed, ed.Turn("again", scripted.Say("done")).Status)
}
