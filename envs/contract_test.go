package envs_test

import (
	"crypto/sha256"
	"io"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// The contract suite holds every Environment to the same behaviour.

type opener = func(testing.TB) envs.Environment

var (
	ourEnvironments = map[string]opener{
		"local": func(t testing.TB) envs.Environment {
			here := local.New()
			t.Cleanup(func() { require.NoError(t, here.Close()) })
			return here
		},
		"remote": func(t testing.TB) envs.Environment {
			return newWire(listen(t, execserver.Options{})).connect(t)
		},
	}
	// foreignEnvironments has Codex's executor under the build tag interop.
	foreignEnvironments = map[string]opener{}
)

// eachEnvironment tests what any executor can do.
func eachEnvironment(t *testing.T, test func(*testing.T, envs.Environment)) {
	all := maps.Clone(ourEnvironments)
	maps.Copy(all, foreignEnvironments)
	each(t, all, test)
}

// eachOfOurs tests what needs our additions to the protocol.
func eachOfOurs(t *testing.T, test func(*testing.T, envs.Environment)) {
	each(t, ourEnvironments, test)
}

func each(t *testing.T, openers map[string]opener, test func(*testing.T, envs.Environment)) {
	t.Parallel()
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// script is a shell command in a scratch folder.
func script(t testing.TB, text string) machine.Command {
	return machine.Command{
		Argv: []string{"/bin/sh", "-c", text}, Cwd: machine.Path(testrig.Dir(t, nil)),
		Env: map[string]string{"PATH": "/usr/bin:/bin"},
	}
}

func onTerminal(cmd machine.Command) machine.Command {
	cmd.TTY = true
	return cmd
}

func withStdin(cmd machine.Command) machine.Command {
	cmd.PipeStdin = true
	return cmd
}

// A watched process keeps what it has said.
type watched struct {
	envs.Process
	t      *testing.T
	output strings.Builder // of all streams, with lostMark at a gap
	stderr string
	exit   *machine.Exit
}

const lostMark = "<lost>"

func startWatched(t *testing.T, env envs.Environment, cmd machine.Command) *watched {
	t.Helper()
	process, err := env.Start(testrig.Context(t), cmd, sandbox.Unconfined())
	require.NoError(t, err)
	return &watched{Process: process, t: t}
}

// readUntil reads until done holds, or else returns the error that ended the events.
func (w *watched) readUntil(done func() bool) error {
	for ctx := testrig.Context(w.t); !done(); {
		event, err := w.Next(ctx)
		if err != nil {
			return err
		}
		w.output.Write(event.Data)
		switch {
		case event.Dropped:
			w.output.WriteString(lostMark)
		case event.Stream == machine.Stderr:
			w.stderr += string(event.Data)
		case event.Exit != nil:
			require.Nil(w.t, w.exit, "a second exit")
			w.exit = event.Exit
		}
	}
	return nil
}

func (w *watched) expect(text string) {
	w.t.Helper()
	err := w.readUntil(func() bool { return strings.Contains(w.output.String(), text) })
	require.NoError(w.t, err, "waiting for %q in %q", text, w.output.String())
}

func (w *watched) awaitExit() {
	w.t.Helper()
	require.NoError(w.t, w.readUntil(func() bool { return w.exit != nil }))
}

func (w *watched) readAll() error { return w.readUntil(func() bool { return false }) }

// finish returns all the output and the exit code.
func (w *watched) finish() (string, int) {
	w.t.Helper()
	require.Equal(w.t, io.EOF, w.readAll())
	require.NotNil(w.t, w.exit)
	return w.output.String(), w.exit.Code
}

func (w *watched) requireResult(output string, code int) {
	w.t.Helper()
	gotOutput, gotCode := w.finish()
	if len(output) > 1000 { // too long to show
		require.Equal(w.t, sha256.Sum256([]byte(output)), sha256.Sum256([]byte(gotOutput)), "got %d bytes, want %d, or others", len(gotOutput), len(output))
	} else {
		require.Equal(w.t, output, gotOutput)
	}
	require.Equal(w.t, code, gotCode)
}

func (w *watched) send(input string) {
	w.t.Helper()
	require.NoError(w.t, w.Write(testrig.Context(w.t), []byte(input)))
}

// pids returns the live processes whose ids the script has printed before "ready".
func (w *watched) pids() (pids []int) {
	w.t.Helper()
	w.expect("ready")
	list, _, _ := strings.Cut(w.output.String(), "ready")
	for word := range strings.FieldsSeq(list) {
		pid, err := strconv.Atoi(word)
		require.NoError(w.t, err)
		require.True(w.t, testrig.Alive(pid))
		pids = append(pids, pid)
	}
	require.NotEmpty(w.t, pids)
	return pids
}

// counted is the output of `seq n`.
func counted(n int, lineEnd string) string {
	var lines strings.Builder
	for i := range n {
		lines.WriteString(strconv.Itoa(i+1) + lineEnd)
	}
	return lines.String()
}
