package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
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
	sidecar, stdin, stdout := startOnPipes(t, s, "serve", "--stdio")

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

	var pid int
	awaitHeldUp(t, func() int {
		id, _ := os.ReadFile(s.Path("pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(id)))
		return pid
	})
	update := fmt.Sprintf(`{"jsonrpc":"2.0","id":"last","method":%q,"params":{"threadId":%q,"settings":{"mode":"plan"}}}`, wire.ThreadUpdate, state.ThreadID)
	_, err = fmt.Fprintf(stdin, "Content-Length: %d\r\n\r\n%s", len(update), update)
	require.NoError(t, err)
	require.NoError(t, stdin.Close())

	require.NoError(t, sidecar.Wait())
	testrig.AwaitDeath(t, pid)
}

func TestAnACPClientThatStopsReadingAndLeavesEndsEverything(t *testing.T) {
	t.Parallel()
	ctx, s := testrig.Context(t), editortest.SetStage(t, stage.Plan{Config: unconfinedConfig})
	sidecar, stdin, stdout := startOnPipes(t, s, "acp")
	left := make(chan struct{})
	conn := rpc.NewConn(rpc.Lines(stdout, stdin), rpc.Options{Dialect: rpc.ACP})
	defer conn.Close()
	defer close(left)
	conn.Start(&rpc.Routes{Unrouted: func(_ string, params []byte) {
		if strings.Contains(string(params), "flood") {
			<-left
		}
	}})
	require.NoError(t, conn.Call(ctx, "initialize", map[string]any{"protocolVersion": 1}, nil))
	var opened map[string]any
	require.NoError(t, conn.Call(ctx, "session/new", map[string]any{"cwd": sidecar.Dir, "mcpServers": []any{}}, &opened))
	id := opened["sessionId"]
	s.Model.Play(scripted.Say(slices.Repeat([]string{strings.Repeat("flood ", 1000)}, 2500)...))
	prompt := map[string]any{"sessionId": id, "prompt": []any{map[string]any{"type": "text", "text": "go"}}}
	go func() { _ = conn.Call(ctx, "session/prompt", prompt, nil) }() // it is never answered
	_, err := s.Model.Await(ctx, 1)
	require.NoError(t, err)
	awaitHeldUp(t, func() int { return sidecar.Process.Pid })

	_, err = fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":"last","method":"session/set_mode","params":{"sessionId":%q,"modeId":"plan"}}`+"\n", id)
	require.NoError(t, err)
	require.NoError(t, stdin.Close())
	require.NoError(t, sidecar.Wait())
}

func startOnPipes(t *testing.T, s *stage.Stage, args ...string) (sidecar *exec.Cmd, stdin io.WriteCloser, stdout io.ReadCloser) {
	sidecar = exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
	sidecar.Dir, sidecar.Env = s.Dir(thread.LocalID), s.Environ()
	stdin, err := sidecar.StdinPipe()
	require.NoError(t, err)
	stdout, err = sidecar.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, sidecar.Start())
	return sidecar, stdin, stdout
}

// awaitHeldUp waits until a process has stopped reading and writing.
func awaitHeldUp(t *testing.T, pid func() int) {
	var unchanged int
	var counts []byte
	testrig.Eventually(t, "the flood is held up", func() bool {
		now, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid()))
		if unchanged++; err != nil || string(now) != string(counts) {
			unchanged, counts = 0, now
		}
		return unchanged > 20
	})
}
