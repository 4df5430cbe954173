package e2e

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/testrig"
)

// relayToNewExecutor returns a relay that has not been started.
func relayToNewExecutor(t *testing.T) *exec.Cmd {
	dir := testrig.Dir(t, nil)
	startOurs(t, dir, "exec-server", "--listen", "unix://s").line()
	relay := farCommand(dir, testrig.Binary(t), "stdio-to-uds", "s")
	t.Cleanup(func() { _, _ = relay.Process.Kill(), relay.Wait() })
	return relay
}

func TestALinkPassesItsRelayByAndStillEndsWithIt(t *testing.T) {
	t.Parallel()
	relay := relayToNewExecutor(t)
	in, err := relay.StdinPipe()
	require.NoError(t, err)
	out, err := relay.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, relay.Start())
	answers := bufio.NewReader(out)
	ask := func(request string) string {
		_, err := io.WriteString(in, request)
		require.NoError(t, err)
		answer, err := answers.ReadString('\n')
		require.NoError(t, err)
		return answer
	}
	assert.Contains(t, ask(initializeLine), `"sessionId"`)

	require.NoError(t, relay.Process.Signal(syscall.SIGSTOP))
	require.NoError(t, unix.Waitid(unix.P_PID, relay.Process.Pid, nil, unix.WSTOPPED, nil))
	assert.Contains(t, ask(`{"method":"initialized"}`+"\n"+`{"id":2,"method":"environment/status","params":{}}`+"\n"), `"ready"`)

	require.NoError(t, relay.Process.Kill())
	rest, err := io.ReadAll(answers)
	require.NoError(t, err)
	assert.Empty(t, rest)
}

func TestAPipeBlocksAgainOnceItsRelayHasEnded(t *testing.T) {
	t.Parallel()
	answers, out, err := os.Pipe()
	require.NoError(t, err)
	defer answers.Close()
	defer out.Close()
	fd := out.Fd()
	relay := relayToNewExecutor(t)
	relay.Stdin, relay.Stdout = strings.NewReader(initializeLine), out
	require.NoError(t, relay.Run())
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	require.NoError(t, err)
	assert.Zero(t, flags&unix.O_NONBLOCK)
}

func TestARelayLeavesATerminalAsItWas(t *testing.T) {
	t.Parallel()
	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	relay := relayToNewExecutor(t)
	relay.Stdin = terminal
	out, err := relay.StdoutPipe()
	require.NoError(t, err)
	fd := terminal.Fd()
	require.NoError(t, relay.Start())
	_, err = keyboard.WriteString(initializeLine)
	require.NoError(t, err)
	answer, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, answer, `"sessionId"`)
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	require.NoError(t, err)
	assert.Zero(t, flags&unix.O_NONBLOCK)
}
