package execserver_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func newServer(t *testing.T, options execserver.Options) *execserver.Server {
	t.Parallel()
	server := execserver.New(options)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// A client speaks the protocol as Codex does: it acknowledges nothing.
type client struct {
	*rpc.Conn
	t      *testing.T
	events chan notification
}

type notification struct {
	method string
	execproto.Event
}

func dial(t *testing.T, server *execserver.Server) *client {
	near, far := net.Pipe()
	go func() { _ = server.Serve(context.Background(), rpc.Lines(far, far)) }()
	c := &client{rpc.NewConn(rpc.Lines(near, near), rpc.Options{Dialect: rpc.ExecServer}), t, make(chan notification, 10000)}
	c.Start(&rpc.Routes{Unrouted: func(method string, params []byte) {
		n := notification{method: method}
		if assert.NoError(t, rpc.Decode(params, &n.Event)) && method != execproto.SessionHeartbeat {
			c.events <- n
		}
	}})
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func (c *client) hello(params execproto.InitializeParams) (sessionID string) {
	sessionID = must(c, execproto.Initialize, params).SessionID
	require.NoError(c.t, c.Notify(c.t.Context(), execproto.Initialized, nil))
	return sessionID
}

func connect(t *testing.T, server *execserver.Server) *client {
	c := dial(t, server)
	c.hello(execproto.InitializeParams{})
	return c
}

func must[P, R any](c *client, method rpc.Method[P, R], params P) R {
	c.t.Helper()
	result, err := rpc.Call(testrig.Context(c.t), c.Conn, method, params)
	require.NoError(c.t, err)
	return result
}

func refused[P, R any](c *client, method rpc.Method[P, R], params P, code jsonrpc2.Code, cause string) {
	c.t.Helper()
	_, err := rpc.Call(testrig.Context(c.t), c.Conn, method, params)
	var refusal *jsonrpc2.Error
	require.ErrorAs(c.t, err, &refusal)
	assert.Equal(c.t, code, refusal.Code)
	assert.Contains(c.t, refusal.Message, cause)
}

func shell(id, script string) execproto.StartParams {
	return execproto.StartParams{ProcessID: id, Argv: []string{"/bin/sh", "-c", script}, Cwd: "/", PipeStdin: true}
}

// until returns the notifications up to and including the first with that method.
func (c *client) until(method string) (seen []notification) {
	c.t.Helper()
	for ctx := testrig.Context(c.t); len(seen) == 0 || seen[len(seen)-1].method != method; {
		select {
		case n := <-c.events:
			seen = append(seen, n)
		case <-ctx.Done():
			require.FailNow(c.t, "no "+method)
		}
	}
	return seen
}

// sleeper starts a process that stays, and returns its id on the machine.
func (c *client) sleeper() int {
	must(c, execproto.ProcessStart, shell("sleeper", "echo $$; exec sleep 1000"))
	pid, err := strconv.Atoi(strings.TrimSpace(string(c.until(execproto.ProcessOutput)[0].Chunk)))
	require.NoError(c.t, err)
	return pid
}

func TestHandshakeComesFirstAndOnce(t *testing.T) {
	c := dial(t, newServer(t, execserver.Options{}))
	refused(c, execproto.EnvironmentStatus, execproto.Empty{}, jsonrpc2.InvalidRequest, "before initialize")
	refused(c, execproto.Initialize, execproto.InitializeParams{ResumeSessionID: "guess"}, jsonrpc2.InvalidRequest, "unknown session")
	hello := must(c, execproto.Initialize, execproto.InitializeParams{})
	refused(c, execproto.ProcessStart, shell("p", "true"), jsonrpc2.InvalidRequest, "before initialized")
	require.NoError(t, c.Notify(t.Context(), execproto.Initialized, nil))
	refused(c, execproto.Initialize, execproto.InitializeParams{}, jsonrpc2.InvalidRequest, "already")
	assert.Equal(t, *hello.Info, must(c, execproto.EnvironmentInfo, execproto.Empty{}))
}

func TestSessionsAreApart(t *testing.T) {
	server := newServer(t, execserver.Options{})
	first, second := connect(t, server), connect(t, server)
	kept, ended := first.sleeper(), second.sleeper()
	require.NoError(t, second.Close())
	testrig.AwaitDeath(t, ended)
	assert.True(t, testrig.Alive(kept))
}

func TestResumeTakesOverFromALinkThatSeemsAlive(t *testing.T) {
	server := newServer(t, execserver.Options{Linger: time.Hour})
	old := dial(t, server)
	id := old.hello(execproto.InitializeParams{})
	old.sleeper()

	resumed := dial(t, server)
	assert.Equal(t, id, resumed.hello(execproto.InitializeParams{ResumeSessionID: id}))
	<-old.Done()
	assert.True(t, must(resumed, execproto.ProcessTerminate, execproto.ProcessRef{ProcessID: "sleeper"}).Running)
	assert.Equal(t, uint64(3), resumed.until(execproto.ProcessClosed)[1].Seq)
}
