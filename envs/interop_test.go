//go:build interop

package envs_test

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/remote"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// These tests, and the contract suite, drive Codex's executor.

func init() {
	foreignEnvironments["codex"] = func(t testing.TB) envs.Environment { return newWire(codexOnStdio(t)).connect(t) }
}

func codexVariables(t testing.TB) []string {
	return append(os.Environ(), "CODEX_HOME="+testrig.CodexHome(t))
}

func codexOnStdio(t testing.TB) dialFunc {
	codex := transport.Program{Name: testrig.Codex(t), Args: []string{"exec-server", "--listen", "stdio"}, Env: codexVariables(t)}
	return func(context.Context) (rpc.Transport, error) { return codex.Dial() }
}

func codexOnWebsocket(t testing.TB) dialFunc {
	codex := exec.CommandContext(t.Context(), testrig.Codex(t), "exec-server", "--listen", "ws://127.0.0.1:0")
	codex.Env = codexVariables(t)
	stdout, err := codex.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, codex.Start())
	t.Cleanup(func() { _ = codex.Wait() })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	client, err := transport.HTTPClient("")
	require.NoError(t, err)
	return func(ctx context.Context) (rpc.Transport, error) {
		conn, err := transport.DialWebsocket(ctx, client, strings.TrimSpace(url), nil)
		if err != nil {
			return nil, err
		}
		return transport.Websocket(conn), nil
	}
}

func connectToCodex(t *testing.T, far func(testing.TB) dialFunc) (*wire, *remote.Machine) {
	t.Parallel()
	link := newWire(far(t))
	env := link.connect(t)
	link.await(t, thread.Ready)
	return link, env
}

func TestInteropReattach(t *testing.T) {
	link, env := connectToCodex(t, codexOnWebsocket)
	testReattach(t, link, env)
}

func TestInteropDroppedOutputIsReported(t *testing.T) {
	link, env := connectToCodex(t, codexOnWebsocket)
	testDroppedOutput(t, link, env)
}

func TestInteropLostStdioExecutor(t *testing.T) {
	link, env := connectToCodex(t, codexOnStdio)
	w := startWatched(t, env, withStdin(script(t, "cat")))
	link.cut()
	require.ErrorIs(t, w.readAll(), envs.ErrOutcomeUnknown)
	startWatched(t, env, script(t, "echo anew")).requireResult("anew\n", 0)
}

func TestInteropRefusesAMirrorByName(t *testing.T) {
	_, env := connectToCodex(t, codexOnStdio)
	_, err := env.Mirrors().Survey(t.Context(), machine.SurveyQuery{Root: machine.Path(testrig.Dir(t, nil))})
	require.ErrorContains(t, err, "cannot keep a mirror")
}

func TestInteropSlowReaderHoldsUpTheLink(t *testing.T) {
	_, env := connectToCodex(t, codexOnStdio)
	cmd := script(t, "head -c 30000000 /dev/zero; touch finished")
	w := startWatched(t, env, cmd)
	testrig.Eventually(t, "a ping to be held up", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := env.Ping(ctx)
		return err != nil
	})
	assert.NoFileExists(t, string(cmd.Cwd)+"/finished")
	w.requireResult(string(make([]byte, 30000000)), 0)
}

func TestInteropABusyExecutorIsToldFromAStalledOne(t *testing.T) {
	link, env := connectToCodex(t, codexOnStdio)
	deaf := startWatched(t, env, withStdin(script(t, "sleep 20")))
	busy, cancel := envs.UntilStall(t.Context(), env, 4*time.Second, time.Second)
	defer cancel()
	require.Error(t, deaf.Write(busy, make([]byte, 256<<20)), "this holds up every other request")
	assert.ErrorIs(t, busy.Err(), context.DeadlineExceeded)

	link.silence()
	stalled, cancel := envs.UntilStall(t.Context(), env, 10*time.Second, time.Millisecond)
	defer cancel()
	<-stalled.Done()
	assert.ErrorIs(t, stalled.Err(), context.Canceled)
}

func TestInteropWhatHasNoFallbackIsRefused(t *testing.T) {
	_, env := connectToCodex(t, codexOnStdio)
	ctx := testrig.Context(t)
	assert.ErrorIs(t, startWatched(t, env, withStdin(script(t, "cat"))).CloseStdin(ctx), errors.ErrUnsupported)
	assert.ErrorIs(t, startWatched(t, env, onTerminal(script(t, "cat"))).Resize(ctx, machine.Size{Rows: 9, Cols: 9}), errors.ErrUnsupported)
	refusal := tryCopy(t, endAt(env, "/etc/hostname"), endAt(env, testrig.Dir(t, nil)+"/copy"))
	require.ErrorIs(t, refusal, errors.ErrUnsupported)
	require.ErrorContains(t, refusal, "has no byte streams")
	detached := script(t, "true")
	detached.Job = &machine.Job{ID: "1"}
	_, refusal = env.Start(ctx, detached, sandbox.Unconfined())
	require.ErrorContains(t, refusal, "detach and jobs need a current agent-sidecar")
	_, refusal = forward.Locate(ctx, env, 3000, sandbox.Unconfined())
	require.ErrorContains(t, refusal, "forwarded ports need")
	support, err := env.Sandbox(ctx, "landlock")
	require.NoError(t, err)
	assert.Empty(t, support.Backend)
}

func TestInteropHeartbeatFindsASilentLink(t *testing.T) {
	t.Parallel()
	link := newWire(codexOnWebsocket(t))
	link.options.Heartbeat = 100 * time.Millisecond
	w := startWatched(t, link.connect(t), withStdin(script(t, "head -n 1")))
	link.silence()
	assert.ErrorContains(t, link.await(t, thread.Reconnecting).Err, "nothing was heard")
	w.send("through\n")
	w.requireResult("through\n", 0)
}

func TestInteropCodexEnforcesOurProfile(t *testing.T) {
	_, env := connectToCodex(t, codexOnStdio)
	ctx := testrig.Context(t)
	support, err := env.Sandbox(ctx, "")
	require.NoError(t, err)
	assert.NotEmpty(t, support.Backend)

	outside := testrig.Dir(t, nil)
	cmd := script(t, "touch inside && touch "+outside+"/x")
	process, err := env.Start(ctx, cmd, sandbox.Profile{Cwd: cmd.Cwd, Writable: []machine.Path{cmd.Cwd}})
	require.NoError(t, err)
	w := &watched{Process: process, t: t}
	output, _ := w.finish()
	assert.FileExists(t, string(cmd.Cwd)+"/inside", output)
	assert.NoFileExists(t, outside+"/x")
	assert.Equal(t, &machine.Exit{Code: 1, SandboxDenied: true}, w.exit)
}
