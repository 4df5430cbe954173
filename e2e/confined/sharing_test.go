//go:build sandbox

package confined

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func TestNoConfinedCommandReachesASidecarsSocket(t *testing.T) {
	inProjects(t, func(p project) {
		editortest.JoinWith(p.T, p.Stage, func(options *client.Options) { options.Share = true })
		sockets, _ := filepath.Glob(p.Home + "/sidecars/*")
		require.Len(p, sockets, 1)
		knock := `printf 'Content-Length: 58\r\n\r\n{"jsonrpc":"2.0","id":1,"method":"agent/sidecar/describe"}' | ` + testrig.Binary(p.T) + " stdio-to-uds " + sockets[0]
		outside, _ := exec.CommandContext(testrig.Context(p.T), "sh", "-c", knock).CombinedOutput()
		require.Contains(p, string(outside), "agentProtocol")

		for _, open := range []bool{false, true} {
			editortest.Call(p.Editor, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: p.ThreadID, Settings: thread.Update{Network: &sandbox.Network{Enabled: open}}})
			_, result := play(p.Editor, editortest.Exec(p.id, knock+"; echo status $?"), thread.Decline)
			assert.Contains(p, result, "status 1")
			assert.NotContains(p, result, "agentProtocol")
		}
	})
}
