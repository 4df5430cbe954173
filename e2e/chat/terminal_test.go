// Package chat tests the conversation in a terminal: the built binary on a real PTY, behind a terminal emulator.
package chat

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// Neither needs a sandbox on the machine that runs the tests.
const (
	unasked = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"
	asked   = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"
)

const (
	enter, tab, escape = "\r", "\t", "\x1b[27u"
	up, down           = "\x1b[A", "\x1b[B"
	ctrlC, ctrlD       = "\x03", "\x04"
)

// A terminal has 80 columns and 24 rows, and a person at it.
type terminal struct {
	*testing.T
	cmd           *exec.Cmd
	master, slave *os.File
	before        *term.State
	exited        chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      strings.Builder
}

func open(t *testing.T, set *stage.Stage, env []string, args ...string) *terminal {
	t.Helper()
	master, slave, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(slave, &pty.Winsize{Cols: 80, Rows: 24}))
	cmd := exec.Command(testrig.Binary(t), args...)
	cmd.Dir, cmd.Env = set.Dir(thread.LocalID), append(append(set.Environ(), "TERM=xterm-256color", "NO_COLOR="), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	tt := &terminal{T: t, cmd: cmd, master: master, slave: slave, exited: make(chan struct{}), emulator: vt.NewEmulator(80, 24)}
	tt.before, err = term.GetState(int(master.Fd()))
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(tt, master) })
	copying.Go(func() { _, _ = io.Copy(io.Discard, tt.emulator) }) // its answers to queries
	go func() {
		defer close(tt.exited)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-tt.exited
		if t.Failed() {
			t.Logf("the terminal:\n%s", tt.all())
		}
		_ = slave.Close()
		_ = tt.emulator.InputPipe().(io.Closer).Close()
		copying.Wait()
		_ = master.Close()
	})
	return tt
}

// start opens a conversation, and waits until it takes keys.
func start(t *testing.T, set *stage.Stage, args ...string) *terminal {
	t.Helper()
	tt := open(t, set, nil, args...)
	tt.seeOnScreen("scripted · local")
	return tt
}

func (tt *terminal) Write(output []byte) (int, error) {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	tt.raw.Write(output)
	return tt.emulator.Write(output)
}

func (tt *terminal) screen() string {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	return tt.emulator.String()
}

// all returns the scrollback and the screen, without the spaces that end their lines.
func (tt *terminal) all() string {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	var text strings.Builder
	for _, line := range tt.emulator.Scrollback().Lines() {
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	for line := range strings.Lines(tt.emulator.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

func (tt *terminal) written() string {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	return tt.raw.String()
}

func (tt *terminal) see(text string) {
	tt.Helper()
	testrig.Eventually(tt.T, text, func() bool { return strings.Contains(tt.all(), text) })
}

func (tt *terminal) seeOnScreen(text string) {
	tt.Helper()
	testrig.Eventually(tt.T, text, func() bool { return strings.Contains(tt.screen(), text) })
}

// seeTurns waits until so many turns have completed, and the next can start.
func (tt *terminal) seeTurns(n int) {
	tt.Helper()
	testrig.Eventually(tt.T, "the end of a turn", func() bool {
		return strings.Count(tt.all(), "completed in") == n && !strings.Contains(tt.screen(), "Working")
	})
}

func (tt *terminal) press(keys ...string) {
	tt.Helper()
	_, err := tt.master.WriteString(strings.Join(keys, ""))
	require.NoError(tt, err)
}

func (tt *terminal) resize(cols, rows int) {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	tt.emulator.Resize(cols, rows)
	require.NoError(tt, pty.Setsize(tt.slave, &pty.Winsize{Cols: uint16(cols), Rows: uint16(rows)}))
}

// seeExit requires the terminal to be as it was found.
func (tt *terminal) seeExit(status int) {
	tt.Helper()
	select {
	case <-tt.exited:
	case <-testrig.Context(tt.T).Done():
		require.Fail(tt, "it does not exit")
	}
	assert.Equal(tt, status, tt.cmd.ProcessState.ExitCode())
	after, err := term.GetState(int(tt.master.Fd()))
	require.NoError(tt, err)
	assert.Equal(tt, tt.before, after)
	const pasteOn, pasteOff, cursorOff, cursorOn = "\x1b[?2004h", "\x1b[?2004l", "\x1b[?25l", "\x1b[?25h"
	testrig.Eventually(tt.T, "its modes are reset", func() bool {
		raw := tt.written()
		return strings.LastIndex(raw, pasteOff) >= strings.LastIndex(raw, pasteOn) && strings.LastIndex(raw, cursorOn) >= strings.LastIndex(raw, cursorOff)
	})
	assert.NotContains(tt, tt.written(), "\x1b[?1049h", "it keeps the terminal's own scrollback")
}
