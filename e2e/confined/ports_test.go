//go:build sandbox

package confined

import (
	"bufio"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// onEachSandbox runs a test under both back ends, on both machines.
func onEachSandbox(t *testing.T, test func(t *testing.T, ed *editortest.Editor, id, backend string)) {
	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run(backend, func(t *testing.T) {
			onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
				editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
					ThreadID: ed.Thread().ThreadID, EnvironmentID: id, Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxBackend: backend},
				})
				test(t, ed, id, backend)
			})
		})
	}
}

func forwardCall(id string, port int, reverse bool) scripted.Reply {
	return scripted.Use("forward_port", map[string]any{"environment_id": id, "port": port, "reverse": reverse})
}

func startServer(t *testing.T, ed *editortest.Editor, id, host string) (port int) {
	port = testrig.FreePort()
	asked, result := play(ed, editortest.Exec(id, testrig.ServerScript(t, net.JoinHostPort(host, fmt.Sprint(port)), "sandbox")), thread.Decline)
	require.Empty(t, asked)
	require.Contains(t, result, "\nlistening")
	return port
}

// curl returns what a confined command gets from a port of its localhost.
func curl(ed *editortest.Editor, id string, port int) string {
	_, result := play(ed, editortest.Exec(id, fmt.Sprintf("curl -s localhost:%d || echo unreachable", port)), thread.Decline)
	return result
}

func firstLine(text string) string { return strings.SplitN(text, "\n", 2)[0] }

func TestASandboxedServerIsOpenedWithOneApproval(t *testing.T) {
	hosts := []string{"127.0.0.1", "0.0.0.0"}
	if listener, err := net.Listen("tcp", "[::1]:0"); err == nil && listener.Close() == nil {
		hosts = append(hosts, "::1")
	}
	onEachSandbox(t, func(t *testing.T, ed *editortest.Editor, id, backend string) {
		for _, host := range hosts {
			port := startServer(t, ed, id, host)
			asked, result := play(ed, forwardCall(id, port, false), thread.Accept)
			url := firstLine(result)
			require.Equal(t, testrig.Page+"sandbox", testrig.Fetch(t, url), result)
			if backend == sandbox.Landlock && id == "local" && host != "::1" {
				assert.Empty(t, asked, "it was within the user's reach already")
				continue
			}
			require.Len(t, asked, 1)
			assert.Equal(t, thread.PortApproval, asked[0].Kind)
			assert.Contains(t, asked[0].Reason, fmt.Sprintf("port %d in the sandbox on %s", port, id))
			if backend == sandbox.Bubblewrap {
				assert.Equal(t, fmt.Sprint("http://127.0.0.1:", port), url)
			}
			for range 40 { // more than one batch of sockets
				require.Equal(t, testrig.Page+"sandbox", testrig.Fetch(t, url))
			}
			asked, again := play(ed, forwardCall(id, port, false), thread.Decline)
			assert.Empty(t, asked)
			assert.Equal(t, result, again)
		}
	})
}

func TestAReverseForwardOpensOnePortToCommands(t *testing.T) {
	onEachSandbox(t, func(t *testing.T, ed *editortest.Editor, id, _ string) {
		database, other := testrig.Serve(t, "127.0.0.1", "database"), testrig.Serve(t, "127.0.0.1", "other")
		play(ed, forwardCall(id, database, true), thread.Decline)
		assert.Contains(t, curl(ed, id, database), "unreachable")

		asked, result := play(ed, forwardCall(id, database, true), thread.Accept)
		require.Len(t, asked, 1)
		assert.Equal(t, fmt.Sprint("http://127.0.0.1:", database), firstLine(result))
		assert.Contains(t, curl(ed, id, database), testrig.Page+"database")
		assert.Contains(t, curl(ed, id, other), "unreachable")
		listed := editortest.Call(ed, wire.PortList, ed.Thread()).Forwards
		require.Len(t, listed, 1)
		assert.Equal(t, testrig.Page+"database", testrig.Fetch(t, listed[0].URL), "outside the sandbox")

		editortest.Call(ed, wire.PortStop, wire.PortParams{ThreadID: ed.ThreadID, PortRef: listed[0].PortRef})
		testrig.Eventually(t, "the port to close", func() bool { return strings.Contains(curl(ed, id, database), "unreachable") })
	})
}

func TestCommandsGainNothingByAForward(t *testing.T) {
	onEachSandbox(t, func(t *testing.T, ed *editortest.Editor, id, _ string) {
		port := testrig.Serve(t, "127.0.0.1", "unconfined")
		asked, result := play(ed, forwardCall("devbox", port, false), thread.Accept)
		require.Len(t, asked, 1)
		assert.Contains(t, asked[0].Reason, "outside the sandbox on devbox")
		url := firstLine(result)
		require.Equal(t, testrig.Page+"unconfined", testrig.Fetch(t, url))

		_, result = play(ed, editortest.Exec(id, "curl -s "+url+" || echo unreachable"), thread.Decline)
		assert.Contains(t, result, "unreachable")
		_, result = play(ed, editortest.Exec("local", "curl -s --noproxy '' "+url), thread.Accept)
		assert.Contains(t, result, "forwarded for the user", "not even with leave to reach 127.0.0.1")
		_, result = play(ed, detached("local", "curl -s --noproxy '' "+url), thread.Accept)
		assert.Contains(t, result, "forwarded for the user", "nor from a job")
	})
}

func TestAForwardMayComeBeforeItsServer(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
	port := testrig.FreePort()
	_, result := play(ed, forwardCall("devbox", port, false), thread.Accept)
	assert.Contains(t, result, "Nothing listens on it yet")
	assert.NotContains(t, testrig.Fetch(t, firstLine(result)), testrig.Page)
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, "nothing listens on port") }))

	play(ed, editortest.Exec("devbox", testrig.ServerScript(t, fmt.Sprint("127.0.0.1:", port), "late")), thread.Decline)
	assert.Equal(t, testrig.Page+"late", testrig.Fetch(t, firstLine(result)))
}

func TestAListeningCommandIsOfferedAndOpenedByTheUser(t *testing.T) {
	onEachSandbox(t, func(t *testing.T, ed *editortest.Editor, id, _ string) {
		brief := testrig.ServerScript(t, fmt.Sprint("127.0.0.1:", testrig.FreePort()), "brief")
		play(ed, editortest.Exec(id, brief+"; kill $!; tail -f /dev/null &"), thread.Decline)
		port := startServer(t, ed, id, "127.0.0.1")
		state := ed.Await(editortest.Heard(func(e thread.PortListening) bool { return e.Port == port && e.EnvironmentID == id }))
		for _, event := range state.Events {
			if offer, ok := event.(thread.PortListening); ok {
				assert.Equal(t, port, offer.Port)
			}
		}
		opened := editortest.Call(ed, wire.PortForward, wire.PortParams{ThreadID: ed.ThreadID, PortRef: thread.PortRef{EnvironmentID: id, Port: port}})
		testrig.RequireEcho(t, opened.URL)
		assert.Empty(t, ed.State().Approvals)
	})
}

func detached(id, script string) scripted.Reply {
	return scripted.Use("exec_command", map[string]any{"cmd": script, "environment_id": id, "detach": true, "yield_time_ms": 30_000})
}

func TestAJobsServerIsOfferedAndOpened(t *testing.T) {
	onEachSandbox(t, func(t *testing.T, ed *editortest.Editor, id, _ string) {
		port := testrig.FreePort()
		play(ed, detached(id, testrig.ServerScript(t, fmt.Sprint("127.0.0.1:", port), "job")), thread.Accept)
		defer editortest.Call(ed, wire.ThreadDelete, ed.Thread()) // which stops the job
		ed.Await(editortest.Heard(func(e thread.PortListening) bool { return e.Port == port }))
		_, result := play(ed, forwardCall(id, port, false), thread.Accept)
		assert.Equal(t, testrig.Page+"job", testrig.Fetch(t, firstLine(result)))
	})
}

func TestAForwardNeverDriftsToAnotherSidecarsServer(t *testing.T) {
	ours, other := start(t, stage.Plan{}), start(t, stage.Plan{})
	port := startServer(t, ours, "local", "127.0.0.1")
	_, result := play(ours, forwardCall("local", port, false), thread.Accept)
	play(other, editortest.Exec("local", testrig.ServerScript(t, fmt.Sprint("127.0.0.1:", port), "other")), thread.Decline)
	require.Equal(t, testrig.Page+"sandbox", testrig.Fetch(t, firstLine(result)))

	editortest.Call(ours, wire.TerminalKill, wire.TerminalParams{ThreadID: ours.ThreadID, TerminalID: 1})
	testrig.Eventually(t, "our server to end", func() bool { return strings.Contains(curl(ours, "local", port), "unreachable") })
	assert.NotContains(t, testrig.Fetch(t, firstLine(result)), testrig.Page)

	asked, result := play(ours, forwardCall("local", port, false), thread.Accept)
	require.Len(t, asked, 1)
	assert.Contains(t, asked[0].Reason, "in another sidecar's sandbox")
	assert.Equal(t, testrig.Page+"other", testrig.Fetch(t, firstLine(result)))
}

func TestTheCommandLineReachesAnotherSidecarsSandbox(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		port := startServer(t, ed, id, "127.0.0.1")
		cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), "forward", fmt.Sprint(id, ":", port))
		cmd.Env = ed.Environ()
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		url := fmt.Sprint("http://127.0.0.1:", port)
		require.Equal(t, fmt.Sprintf("%s:%d is at %s\n", id, port, url), line)
		assert.Equal(t, testrig.Page+"sandbox", testrig.Fetch(t, url))
	})
}
