package acp_test

import (
	"regexp"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/testrig/signin"
)

func TestASignInCanBeCancelledOrFinished(t *testing.T) {
	c := start(t, stage.Plan{Config: signin.Start(t).Config()})
	begin := func() (page string, ended chan sdk.StopReason) {
		ended = make(chan sdk.StopReason, 1)
		go func() {
			reason, err := c.send(sdk.TextBlock("/mcp tracker"))
			assert.NoError(t, err)
			ended <- reason
		}()
		testrig.Eventually(t, "the link", func() bool {
			page = regexp.MustCompile(`http://\S+/authorize[^>]+`).FindString(c.take().said())
			return page != ""
		})
		return page, ended
	}
	_, ended := begin()
	require.NoError(t, c.conn.Cancel(c.ctx, sdk.CancelNotification{SessionId: c.id}))
	assert.Equal(t, sdk.StopReasonCancelled, <-ended)

	page, ended := begin()
	signin.Visit(t, page, true)
	assert.Equal(t, sdk.StopReasonEndTurn, <-ended)
	assert.Contains(t, c.take().said(), "Signed in.")
	assert.Contains(t, c.turn("/mcp").said(), "tracker: ready, with whoami, write")
}
