//go:build ssh && linux

package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestSSHOpensASandboxedServerWithOneApproval(t *testing.T) {
	t.Parallel()
	host, port := startSSHHost(t, "bash"), testrig.FreePort()
	ed := editortest.Join(t, host.Stage, nil)
	acceptEverything(ed)
	address := fmt.Sprint("127.0.0.1:", port)
	ed.Turn("show me the app", editortest.Exec("far", testrig.ServerScript(t, address, "far")), forwardPort("far", port, false), scripted.Say("done"))
	require.Len(t, ed.State().Approvals, 1)
	assert.Contains(t, ed.State().Approvals[0].Reason, "in the sandbox on far")
	url := regexp.MustCompile(`http://\S+`).FindString(ed.LastRequest().LastResult())
	require.Equal(t, "http://"+address, url)
	testrig.RequireEcho(t, url)

	host.link.cut()
	testrig.Eventually(t, "the forward to work again", func() bool { return testrig.Fetch(t, url) == testrig.Page+"far" })
}
