package acp_test

import (
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestAFailureWithAStopReasonUsesItAndCanBeRetried(t *testing.T) {
	c := start(t, stage.Plan{})
	c.Model.Play(scripted.Reply{Text: []string{"It beg"}, Truncated: true})
	reason, err := c.send(sdk.TextBlock("go"))
	require.NoError(t, err)
	assert.Equal(t, sdk.StopReasonMaxTokens, reason)
	assert.Contains(t, c.take().said(), "ran out of output tokens")

	assert.Equal(t, "ins", c.turn("/retry", scripted.Say("ins")).said())
}
