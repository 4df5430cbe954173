package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.lsp.dev/protocol"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestAnEditorThatStopsReadingAndLeavesEndsEverything(t *testing.T) {
	t.Parallel()
	ctx, s := testrig.Context(t), editortest.SetStage(t, stage.Plan{Config: unconfinedConfig})
	sidecar := exec.CommandContext(ctx, testrig.Binary(t), "serve", "--stdio")
	sidecar.Dir, sidecar.Env = s.Dir(thread.LocalID), s.Environ()
	stdin, err := sidecar.StdinPipe()
	require.NoError(t, err)
	stdout, err := sidecar.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, sidecar.Start())

	// The editor's reader stops for good at the terminal's first output.
	turnEnded, left := make(chan struct{}), make(chan struct{})
	conn := rpc.NewConn(rpc.Headers(stdout, stdin), rpc.Options{})
	defer conn.Close()
	defer close(left)
	conn.Start(&rpc.Routes{Unrouted: func(method string, _ []byte) {
		switch method {
		case "agent/turn/completed":
			close(turnEnded)
		case "agent/terminal/output":
			<-left
		}
	}})
	require.NoError(t, conn.Call(ctx, protocol.MethodInitialize, wire.Empty{}, nil))
	state, err := rpc.Call(ctx, conn, wire.ThreadStart, wire.ThreadStartParams{})
	require.NoError(t, err)
	s.Model.Play(scripted.Use("exec_command", map[string]any{"cmd": "echo $$ >pid; exec yes", "tty": true, "yield_time_ms": 250}), scripted.Say("done"))
	_, err = rpc.Call(ctx, conn, wire.TurnStart, wire.TurnStartParams{ThreadID: state.ThreadID, Input: editortest.Text("go")})
	require.NoError(t, err)
	<-turnEnded
	require.NoError(t, conn.Notify(ctx, string(wire.TerminalAttach), wire.TerminalParams{ThreadID: state.ThreadID, TerminalID: 1}))

	var pid, unchanged int
	var written []byte
	testrig.Eventually(t, "the flood is held up", func() bool {
		id, _ := os.ReadFile(s.Path("pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(id)))
		now, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
		if unchanged++; err != nil || string(now) != string(written) {
			unchanged, written = 0, now
		}
		return unchanged > 20
	})
	update := fmt.Sprintf(`{"jsonrpc":"2.0","id":"last","method":%q,"params":{"threadId":%q,"settings":{"mode":"plan"}}}`, wire.ThreadUpdate, state.ThreadID)
	_, err = fmt.Fprintf(stdin, "Content-Length: %d\r\n\r\n%s", len(update), update)
	require.NoError(t, err)
	require.NoError(t, stdin.Close())

	require.NoError(t, sidecar.Wait())
	testrig.AwaitDeath(t, pid)
}
