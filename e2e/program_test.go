package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// program is agent-sidecar, to be run in a stage's workspace.
func program(t *testing.T, set *stage.Stage, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
	cmd.Dir, cmd.Env = set.Dir(thread.LocalID), append(set.Environ(), "TERM=xterm", "NO_COLOR=")
	return cmd
}

type finished struct {
	stdout, stderr string
	status         int
}

// finish runs a command with no terminal.
func finish(t *testing.T, cmd *exec.Cmd) finished {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, cmd.Start())
	_ = cmd.Wait() // the status tells
	return finished{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// A person sits at the terminal of a running command.
type person struct {
	t     *testing.T
	cmd   *exec.Cmd
	tty   *os.File
	ended chan struct{}

	mu     sync.Mutex
	screen strings.Builder
	read   int // how much of the screen earlier waits have passed
}

func sitAt(t *testing.T, cmd *exec.Cmd) *person {
	t.Helper()
	master, slave, err := pty.Open()
	require.NoError(t, err)
	defer slave.Close()
	cmd.Stdout, cmd.Stderr = slave, slave
	if cmd.Stdin == nil {
		cmd.Stdin = slave
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 1}
	require.NoError(t, cmd.Start())

	p := &person{t: t, cmd: cmd, tty: master, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_, _ = io.Copy(p, master)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.ended
		_ = master.Close()
		if t.Failed() {
			t.Logf("the screen:\n%s", p.screen.String())
		}
	})
	return p
}

func (p *person) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.screen.Write(output)
}

// see waits for text to appear, after all that was seen before.
func (p *person) see(text string) {
	p.t.Helper()
	found := false
	testrig.Eventually(p.t, text, func() (over bool) {
		select {
		case <-p.ended:
			over = true
		default:
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := strings.Index(p.screen.String()[p.read:], text); i >= 0 {
			p.read, found = p.read+i+len(text), true
		}
		return found || over
	})
	require.True(p.t, found, "it ended without showing %q", text)
}

func (p *person) press(keys string) {
	p.t.Helper()
	_, err := p.tty.WriteString(keys)
	require.NoError(p.t, err)
}

// leave waits for the command's end, and returns all that it showed and its exit status.
func (p *person) leave() (screen string, status int) {
	<-p.ended
	return p.screen.String(), p.cmd.ProcessState.ExitCode()
}
