package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestUnderRunTheModelKnowsThatItsCommandsEndWithTheTurn(t *testing.T) {
	t.Parallel()
	const warning = "every command that is still running is ended"
	set := editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Say("ok"))
	require.Equal(t, 0, finish(t, program(t, set, "run", "start the server")).status)
	assert.Contains(t, lastRequest(t, set).Text(), warning)

	ed := editortest.Start(t, stage.Plan{})
	ed.Turn("start the server", scripted.Say("ok"))
	assert.NotContains(t, ed.LastRequest().Text(), warning)
}
