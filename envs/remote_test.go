package envs_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// patient keeps a session, and all its output, for longer than any test.
var patient = execserver.Options{Linger: time.Hour, Hold: time.Hour}

func connectOver(t *testing.T, options execserver.Options) (*wire, *remote.Machine) {
	t.Parallel()
	link := newWire(listen(t, options))
	env := link.connect(t)
	link.await(t, thread.Ready)
	return link, env
}

func TestDeadRemoteFailsCallsWithTheDialErrorAndRecovers(t *testing.T) {
	t.Parallel()
	link := newWire(listen(t, patient))
	link.takeDown()
	env := link.connect(t)
	_, err := env.Start(testrig.Context(t), script(t, "true"), sandbox.Unconfined())
	require.EqualError(t, err, "cannot reach devbox: ssh: no route to host")
	assert.Equal(t, envs.Status{State: thread.Unreachable, Err: errNoRoute}, env.Status())

	link.restore()
	link.await(t, thread.Ready)
	startWatched(t, env, script(t, "echo up")).requireResult("up\n", 0)
}

// deadLauncher refuses input at once, and only then learns why.
type deadLauncher struct{ written chan struct{} }

func (d deadLauncher) WriteMessages(...[]byte) error {
	close(d.written)
	return errors.New("broken pipe")
}

func (d deadLauncher) ReadMessage() ([]byte, error) {
	<-d.written
	return nil, errors.Join(errors.New("agent-sidecar: command not found"), io.EOF)
}

func (deadLauncher) Close() error { return nil }

func TestLaunchersLastWordsAreTheCause(t *testing.T) {
	t.Parallel()
	env := newWire(func(context.Context) (rpc.Transport, error) { return deadLauncher{make(chan struct{})}, nil }).connect(t)
	_, err := env.Info(testrig.Context(t))
	require.ErrorContains(t, err, "cannot reach devbox: agent-sidecar: command not found")
	assert.NotErrorIs(t, err, io.EOF)
}

func TestMuteExecutorTimesOut(t *testing.T) {
	t.Parallel()
	env := remote.Connect(remote.Options{ID: "devbox", InitializeTimeout: time.Millisecond, Dial: func(context.Context) (rpc.Transport, error) {
		near, _ := net.Pipe()
		return rpc.Lines(near, near), nil
	}})
	defer env.Close()
	_, err := env.Info(testrig.Context(t))
	require.EqualError(t, err, "cannot reach devbox: the executor did not answer within 1ms")
}

// Scenario remote/reconnect.
func TestReconnectNeedsNoUser(t *testing.T) {
	link, env := connectOver(t, patient)
	link.takeDown()
	for !errors.Is(link.await(t, thread.Reconnecting).Err, errNoRoute) {
		assert.Equal(t, thread.Reconnecting, env.Status().State)
	}
	pinged := make(chan error)
	go func() {
		_, err := env.Ping(testrig.Context(t))
		pinged <- err
	}()
	link.restore()
	link.await(t, thread.Ready)
	assert.NoError(t, <-pinged, "a call waits for the link")
}

func TestCallGivesUpOnALinkThatStaysDown(t *testing.T) {
	t.Parallel()
	link := newWire(listen(t, patient))
	link.options.ConnectTimeout = 200 * time.Millisecond
	env := link.connect(t)
	link.await(t, thread.Ready)
	link.takeDown()
	link.await(t, thread.Reconnecting)
	_, err := env.Start(testrig.Context(t), script(t, "true"), sandbox.Unconfined())
	require.ErrorContains(t, err, "cannot reach devbox")
}

// testReattach cuts the link under a counter that the test drives through stdin.
func testReattach(t *testing.T, link *wire, env envs.Environment) {
	cmd := withStdin(script(t, "echo run >>runs; for i in $(seq 30); do read -r n; echo $n; done; exit 3"))
	w := startWatched(t, env, cmd)
	lines := strings.SplitAfter(counted(30, "\n"), "\n")[:30]
	for i, line := range lines {
		if i%5 == 4 {
			link.cutAt([]string{`"process/write"`, `"accepted"`, `"process/output"`}[i/5%3])
		}
		w.send(line)
		w.expect(strings.Join(lines[:i+1], ""))
	}
	w.requireResult(counted(30, "\n"), 3)
	assert.Equal(t, "run\n", testrig.ReadFile(t, string(cmd.Cwd)+"/runs"))
	for range 6 {
		link.await(t, thread.Ready)
	}
}

// Scenario remote/reattach.
func TestReattachRepeatsAndLosesNothing(t *testing.T) {
	link, env := connectOver(t, patient)
	testReattach(t, link, env)
}

func TestFloodSurvivesCuts(t *testing.T) {
	link, env := connectOver(t, patient)
	want := counted(700000, "\n")
	w := startWatched(t, env, script(t, "seq 700000"))
	for cut := range 4 {
		require.NoError(t, w.readUntil(func() bool { return w.output.Len() > cut*len(want)/5 }))
		link.cut()
		link.await(t, thread.Ready)
	}
	w.requireResult(want, 0)
}

// outlast runs the rest of a script while the link is down.
func outlast(t *testing.T, link *wire, env envs.Environment, rest string) *watched {
	cmd := script(t, "mkfifo go; echo $$ ready; cat go; "+rest)
	w := startWatched(t, env, cmd)
	pids := w.pids()
	w.output.Reset()
	link.takeDown()
	require.NoError(t, os.WriteFile(string(cmd.Cwd)+"/go", nil, 0))
	testrig.AwaitDeath(t, pids...)
	link.restore()
	return w
}

func TestExitDuringAnOutageIsReplayed(t *testing.T) {
	link, env := connectOver(t, patient)
	w := outlast(t, link, env, "echo bye; kill -HUP $$")
	w.requireResult("bye\n", 129)
	assert.Equal(t, "SIGHUP", w.exit.Signal)
}

func testDroppedOutput(t *testing.T, link *wire, env envs.Environment) {
	output, code := outlast(t, link, env, "seq 500000; exit 7").finish()
	tail, marked := strings.CutPrefix(output, lostMark)
	require.True(t, marked, "the output begins %.40q", output)
	assert.True(t, strings.HasSuffix(counted(500000, "\n"), tail), "what follows the gap is whole")
	assert.Greater(t, len(tail), 500<<10)
	assert.Equal(t, 7, code)
}

func TestLongOutageDropsOutputAndSaysSo(t *testing.T) {
	link, env := connectOver(t, execserver.Options{Linger: time.Hour, Hold: time.Millisecond})
	testDroppedOutput(t, link, env)
}

func TestStartWhoseReplyIsLostIsAdoptedNotRepeated(t *testing.T) {
	link, env := connectOver(t, patient)
	cmd := script(t, "echo run >>runs; echo hello")
	link.cutAt(`"sandboxType"`)
	startWatched(t, env, cmd).requireResult("hello\n", 0)
	link.await(t, thread.Reconnecting)
	assert.Equal(t, "run\n", testrig.ReadFile(t, string(cmd.Cwd)+"/runs"))
}

func TestStartThatIsLostIsReportedNotRepeated(t *testing.T) {
	link, env := connectOver(t, patient)
	cmd := script(t, "echo run >>runs")
	link.cutAt(`"process/start"`)
	_, err := env.Start(testrig.Context(t), cmd, sandbox.Unconfined())
	require.ErrorIs(t, err, envs.ErrOutcomeUnknown)
	startWatched(t, env, script(t, "true")).requireResult("", 0)
	assert.NoFileExists(t, string(cmd.Cwd)+"/runs")
}

func TestCancelledStartLeavesNoProcess(t *testing.T) {
	link, env := connectOver(t, patient)
	cmd := script(t, "trap 'touch ended; exit' TERM; touch started; while :; do sleep 0.01; done")
	link.with(func() { link.down = true })
	link.cutAt(`"sandboxType"`)
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := env.Start(ctx, cmd, sandbox.Unconfined())
		failed <- err
	}()
	awaitFile(t, cmd.Cwd.Resolve("started"))
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	link.restore()
	awaitFile(t, cmd.Cwd.Resolve("ended"))
}

func awaitFile(t *testing.T, path machine.Path) {
	t.Helper()
	testrig.Eventually(t, string(path), func() bool {
		_, err := os.Stat(string(path))
		return err == nil
	})
}

func TestTerminateWaitsForTheLink(t *testing.T) {
	link, env := connectOver(t, patient)
	w := startWatched(t, env, script(t, "exec sleep 1000"))
	link.takeDown()
	require.NoError(t, w.Terminate(t.Context()))
	link.restore()
	w.requireResult("", 143)
}

func TestLostSessionIsReapedAndItsOutcomeUnknown(t *testing.T) {
	for name, linger := range map[string]time.Duration{"at once": 0, "after the grace period": 20 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			link, env := connectOver(t, execserver.Options{Linger: linger})
			w := startWatched(t, env, script(t, "echo $$ ready; exec sleep 1000"))
			pids := w.pids()
			link.takeDown()
			testrig.AwaitDeath(t, pids...)
			require.ErrorIs(t, w.readAll(), envs.ErrOutcomeUnknown)
			assert.ErrorIs(t, w.Write(t.Context(), []byte("x")), envs.ErrOutcomeUnknown)
			link.await(t, thread.Unreachable)

			link.restore()
			link.await(t, thread.Ready)
			startWatched(t, env, script(t, "echo anew")).requireResult("anew\n", 0)
		})
	}
}

func TestRestartedExecutorMakesOutcomesUnknown(t *testing.T) {
	link, env := connectOver(t, patient)
	w := startWatched(t, env, script(t, "exec sleep 1000"))
	other := listen(t, patient)
	link.with(func() { link.far = other })
	link.cut()
	err := w.readAll()
	require.ErrorIs(t, err, envs.ErrOutcomeUnknown)
	assert.ErrorContains(t, err, "no longer has the session")
	startWatched(t, env, script(t, "echo anew")).requireResult("anew\n", 0)
}

func TestHeartbeatFindsASilentLink(t *testing.T) {
	t.Parallel()
	link := newWire(listen(t, patient))
	link.options.Heartbeat = 25 * time.Millisecond
	w := startWatched(t, link.connect(t), withStdin(script(t, "head -n 1")))
	link.silence()
	w.send("through\n")
	w.requireResult("through\n", 0)
	link.await(t, thread.Reconnecting)
}

func TestCloseEndsASessionThatWouldLinger(t *testing.T) {
	_, env := connectOver(t, patient)
	pids := startWatched(t, env, script(t, "sleep 1000 >/dev/null 2>&1 & echo $! ready")).pids()
	require.NoError(t, env.Close())
	testrig.AwaitDeath(t, pids...)
}

func TestBytesThatJSONWouldChangeAreRefused(t *testing.T) {
	_, env := connectOver(t, patient)
	_, err := env.Start(testrig.Context(t), script(t, "rm caf\xe9"), sandbox.Unconfined())
	require.ErrorIs(t, err, machine.ErrInvalidCommand)
}

// fakeExecutor answers "initialize" as an executor without capabilities would, and the rest from routes.
func fakeExecutor(t *testing.T, serve func(*rpc.Routes, *rpc.Conn)) dialFunc {
	return func(context.Context) (rpc.Transport, error) {
		near, far := net.Pipe()
		conn, routes := rpc.NewConn(rpc.Lines(far, far), rpc.Options{Dialect: rpc.ExecServer}), &rpc.Routes{}
		rpc.Handle(routes, execproto.Initialize, answer[execproto.InitializeParams](execproto.InitializeResult{SessionID: t.Name()}))
		rpc.Handle(routes, execproto.EnvironmentInfo, answer[execproto.Empty](execproto.Info{Shell: execproto.Shell{Path: "/bin/sh"}}))
		serve(routes, conn)
		conn.Start(routes)
		return rpc.Lines(near, near), nil
	}
}

func answer[P, R any](result R) func(context.Context, P) (R, error) {
	return func(context.Context, P) (R, error) { return result, nil }
}

func TestGapThatTheExecutorCannotFillIsReported(t *testing.T) {
	t.Parallel()
	env := newWire(fakeExecutor(t, func(routes *rpc.Routes, conn *rpc.Conn) {
		rpc.Handle(routes, execproto.ProcessRead, answer[execproto.ReadParams](execproto.ReadResult{NextSeq: 1}))
		rpc.Handle(routes, execproto.ProcessStart, func(ctx context.Context, p execproto.StartParams) (execproto.StartResult, error) {
			return execproto.StartResult{}, conn.Notify(ctx, execproto.ProcessClosed, execproto.Event{ProcessID: p.ProcessID, Seq: 9})
		})
	})).connect(t)
	require.ErrorIs(t, startWatched(t, env, script(t, "true")).readAll(), envs.ErrOutcomeUnknown)
}
