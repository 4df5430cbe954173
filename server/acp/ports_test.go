package acp_test

import (
	"fmt"
	"regexp"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func TestPortsAreForwardedListedAndStopped(t *testing.T) {
	c := start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
	target := fmt.Sprint("devbox:", testrig.Serve(t, "127.0.0.1", "a"))
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(c.turn("/forward " + target).said())
	assert.Equal(t, testrig.Page+"a", testrig.Fetch(t, url))
	assert.Contains(t, c.turn("/forward").said(), target+" is at "+url)
	assert.Contains(t, c.turn("/unforward "+target).said(), "No port is forwarded")
	assert.Contains(t, testrig.Fetch(t, url), "refused")
	_, err := c.send(sdk.TextBlock("/forward 3000"))
	require.ErrorContains(t, err, "is not ID:PORT")
}
