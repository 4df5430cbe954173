package pty_test

import (
	"io"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/pty"
)

// ownerVariable holds a script that makes the test binary run it, in place of the tests.
const ownerVariable = "PTY_TEST_OWNER_SCRIPT"

func TestMain(m *testing.M) {
	if script := os.Getenv(ownerVariable); script != "" {
		own(script)
	}
	testrig.Main(m)
}

// own stands in for a sidecar: it passes on a script's output until it is killed.
func own(script string) {
	p, err := new(pty.Supervisor).Start(shell(script))
	if err != nil {
		log.Fatal(err)
	}
	for event := range p.Events() {
		_, _ = os.Stdout.Write(event.Data)
	}
	log.Fatal("the script has ended")
}

func supervisor(tb testing.TB) *pty.Supervisor {
	s := &pty.Supervisor{}
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}

func shell(script string) pty.Command {
	return pty.Command{Program: "/bin/sh", Argv: []string{"sh", "-c", script}, Dir: "/", Env: []string{"PATH=" + os.Getenv("PATH")}}
}

// finish returns the rest of a process's output, and its exit.
func finish(tb testing.TB, p *pty.Process) (output string, exit machine.Exit) {
	for event := range p.Events() {
		output += string(event.Data)
		if event.Exit != nil {
			exit = *event.Exit
		}
	}
	require.Equal(tb, io.EOF, p.Err())
	return output, exit
}

func TestExtraFilesBecomeDescriptors(t *testing.T) {
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	_, err = write.WriteString("third")
	require.NoError(t, err)
	require.NoError(t, write.Close())

	for tty, want := range map[bool]string{false: "third", true: "not inherited"} {
		cmd := shell("(cat <&3) 2>/dev/null || printf 'not inherited'")
		if cmd.TTY = tty; !tty {
			cmd.Files = []*os.File{read}
		}
		p, err := supervisor(t).Start(cmd)
		require.NoError(t, err)
		output, _ := finish(t, p)
		require.Equal(t, want, output)
	}
}
