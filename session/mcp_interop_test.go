//go:build interop

package session

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestInteropWithAThirdPartyMCPServer(t *testing.T) {
	program := os.Getenv("AGENT_SIDECAR_TEST_NODE_MODULES") + "/.bin/mcp-server-everything"
	require.FileExists(t, program, "run this test with `make test-interop`")
	for id, mark := range map[string]string{"local": `"PATH"`, "box": `"MACHINE": "box"`} {
		t.Run(id, func(t *testing.T) {
			r := newRig(t, unconfined+fmt.Sprintf(
				"[mcp_servers.all]\ncommand = %q\nenvironment_id = %q\nenv_vars = ['MACHINE']\nstartup_timeout_sec = 90\n", program, id), nil)
			r.addRemote("box", "", "")
			r.start(thread.Update{}).awaitMCP("all", "ready")

			request := r.turn("go", calls(
				scripted.NewCall("mcp__all__get-sum", args{"a": 2, "b": 40}),
				scripted.NewCall("mcp__all__get-env", args{}),
				scripted.NewCall("mcp__all__get-sum", args{"a": "two"}),
				scripted.NewCall("mcp__all__get-tiny-image", args{}),
			), done())
			results := request.Results()
			assert.Contains(t, results[0], "42")
			assert.Contains(t, results[1], mark)
			assert.Equal(t, id == "box", strings.Contains(results[1], `"MACHINE"`))
			assert.Contains(t, results[2], "validation error")
			assert.True(t, slices.ContainsFunc(request.History, func(e model.Entry) bool { return len(e.Images) == 1 }))
		})
	}
}
