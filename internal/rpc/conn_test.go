package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

type note struct {
	Text string `json:"text"`
}

const (
	echo  rpc.Method[note, note] = "echo"
	block rpc.Method[note, note] = "block"
)

var errMapped = errors.New("mapped")

// A peer is the far end of a Conn, driven by hand.
type peer struct {
	t    *testing.T
	conn *rpc.Conn
	in   *os.File
	out  rpc.Transport
}

func serve(t *testing.T, dialect rpc.Dialect) *peer {
	inR, inW, err := os.Pipe()
	require.NoError(t, err)
	outR, outW, err := os.Pipe()
	require.NoError(t, err)
	conn := rpc.NewConn(rpc.Lines(inR, outW), rpc.Options{
		Dialect: dialect,
		Log:     slog.New(slog.DiscardHandler),
		MapError: func(err error) *jsonrpc2.Error {
			if errors.Is(err, errMapped) {
				return jsonrpc2.NewError(-32004, err.Error())
			}
			return nil
		},
	})
	routes := &rpc.Routes{Admit: func(method string) error {
		if method == "early" {
			return jsonrpc2.NewError(jsonrpc2.ServerNotInitialized, "too early")
		}
		return nil
	}}
	rpc.Handle(routes, echo, func(_ context.Context, n note) (note, error) { return n, nil })
	rpc.HandleAsync(routes, block, func(ctx context.Context, n note) (note, error) {
		<-ctx.Done()
		return n, ctx.Err()
	})
	rpc.Handle(routes, "announce", func(ctx context.Context, n note) (note, error) {
		if n.Text == "async" {
			rpc.Async(ctx)
			rpc.Async(ctx)
		}
		rpc.AfterReply(ctx, func() { _ = conn.Notify(context.Background(), "event", n) })
		return n, nil
	})
	rpc.Listen(routes, "panic", func(context.Context, note) error { panic("boom") })
	rpc.Listen(routes, "fail", func(context.Context, note) error { return errors.New("bad \xff") })
	rpc.Listen(routes, "mapped", func(context.Context, note) error { return errMapped })
	rpc.Listen(routes, "nothing", func(context.Context, note) error { return nil })
	rpc.Listen(routes, "close", func(context.Context, note) error { return conn.Close() })
	rpc.Handle(routes, "huge", func(context.Context, note) (jsonrpc2.RawMessage, error) {
		return make([]byte, rpc.MaxMessageSize), nil
	})
	conn.Start(routes)
	p := &peer{t, conn, inW, rpc.Lines(outR, inW)}
	t.Cleanup(func() {
		_ = p.out.Close()
		_ = conn.Close()
	})
	return p
}

func (p *peer) send(format string, args ...any) {
	_, err := fmt.Fprintf(p.in, format+"\n", args...)
	require.NoError(p.t, err)
}

func (p *peer) next() string {
	message, err := p.out.ReadMessage()
	require.NoError(p.t, err)
	return string(message)
}

func (p *peer) requireAlive() {
	p.send(`{"jsonrpc":"2.0","id":"alive","method":"echo","params":{"text":"hi"}}`)
	require.JSONEq(p.t, `{"jsonrpc":"2.0","id":"alive","result":{"text":"hi"}}`, p.next())
}

func TestEachInputGetsItsAnswerAndTheConnectionLives(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":`
	for _, c := range []struct {
		dialect     rpc.Dialect
		input, want string
	}{
		{rpc.LSP, `{nope`, `"id":null,"error":{"code":-32700`},
		{rpc.LSP, `[1]`, `"id":null,"error":{"code":-32600`},
		{rpc.LSP, `{"id":1,"method":"echo"}`, `"id":1,"error":{"code":-32600`},
		{rpc.LSP, call + `"what"}`, `"code":-32601,"message":"unknown method \"what\""`},
		{rpc.LSP, call + `"echo","params":{"text":1}}`, `"code":-32602`},
		{rpc.LSP, call + `"echo"}`, `"result":{"text":""}`},
		{rpc.LSP, call + `"echo","params":{"text":"` + "\xff" + `\ud800"}}`, "\"result\":{\"text\":\"\ufffd\ufffd\"}"},
		{rpc.LSP, call + `"panic"}`, `"code":-32603,"message":"internal error in panic: boom"`},
		{rpc.LSP, call + `"fail"}`, "\"code\":-32603,\"message\":\"bad \ufffd\""},
		{rpc.LSP, call + `"mapped"}`, `"code":-32004`},
		{rpc.LSP, call + `"early"}`, `"code":-32002`},
		{rpc.LSP, call + `"nothing"}`, `"result":null`},
		{rpc.LSP, call + `"huge"}`, `over the limit of 64 MiB`},
		{rpc.LSP, `{"jsonrpc":"2.0","method":"panic"}`, ``},
		{rpc.LSP, `{"jsonrpc":"2.0","method":"fail"}`, ``},
		{rpc.LSP, `{"jsonrpc":"2.0","method":"what"}`, ``},
		{rpc.LSP, `{"jsonrpc":"2.0","method":"$/cancelRequest","params":[]}`, ``},
		{rpc.LSP, `{"jsonrpc":"2.0","id":99,"result":{}}`, ``},
		{rpc.LSP, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}`, ``},
		{rpc.ExecServer, "\r\n" + `{"id":1,"method":"echo","params":{"text":"a"}}` + "\r", `"id":1,"result":{"text":"a"}`},
		{rpc.ExecServer, `{"id":1,"jsonrpc":"2.0","method":"echo"}`, `"id":1,"result"`},
		{rpc.ExecServer, `{"id":1,"method":`, `"id":-1,"error":{"code":-32600`},
		{rpc.ExecServer, `{}`, `"id":-1,"error":{"code":-32600`},
	} {
		t.Run(c.input, func(t *testing.T) {
			p := serve(t, c.dialect)
			p.send("%s", c.input)
			if c.want != "" {
				assert.Contains(t, p.next(), c.want)
			}
			p.requireAlive()
		})
	}
}

func TestOversizedRequestIsRefusedByItsID(t *testing.T) {
	p := serve(t, rpc.ExecServer)
	p.send(`{"id":7,"method":"echo","params":{"text":"%s"}}`, strings.Repeat("x", rpc.MaxMessageSize))
	assert.Contains(t, p.next(), `"id":7,"error":{"code":-32600,"message":"the message is over the limit of 64 MiB"`)
	p.requireAlive()
}

func TestEventsFollowTheReply(t *testing.T) {
	p := serve(t, rpc.LSP)
	for i := range 200 {
		p.send(`{"jsonrpc":"2.0","id":%d,"method":"announce","params":{"text":%q}}`, i, []string{"async", "ordered"}[i%2])
		require.Contains(t, p.next(), `"result"`)
		require.Contains(t, p.next(), `"method":"event"`)
	}
}

func TestPeerCancelsARequest(t *testing.T) {
	p := serve(t, rpc.LSP)
	p.send(`{"jsonrpc":"2.0","id":"a","method":"block"}`)
	p.requireAlive()
	p.send(`{"jsonrpc":"2.0","method":"$/cancelRequest","params":{"id":"a"}}`)
	assert.Contains(t, p.next(), `"id":"a","error":{"code":-32800`)
}

func TestUnansweredRequestsAreLimited(t *testing.T) {
	p := serve(t, rpc.ExecServer)
	for i := range rpc.MaxRunning + 1 {
		p.send(`{"id":%d,"method":"block"}`, i)
	}
	assert.Contains(t, p.next(), `"id":4096,"error":{"code":-32600,"message":"over the limit of 4096`)
}

func (p *peer) call(ctx context.Context) <-chan error {
	failed := make(chan error, 1)
	go func() {
		_, err := rpc.Call(ctx, p.conn, echo, note{"hi"})
		failed <- err
	}()
	require.JSONEq(p.t, `{"jsonrpc":"2.0","id":1,"method":"echo","params":{"text":"hi"}}`, p.next())
	return failed
}

func TestCall(t *testing.T) {
	t.Run("cancelling tells the peer", func(t *testing.T) {
		p := serve(t, rpc.LSP)
		ctx, cancel := context.WithCancel(t.Context())
		failed := p.call(ctx)
		cancel()
		assert.ErrorIs(t, <-failed, context.Canceled)
		assert.JSONEq(t, `{"jsonrpc":"2.0","method":"$/cancelRequest","params":{"id":1}}`, p.next())
	})
	t.Run("a reply just before the end counts", func(t *testing.T) {
		p := serve(t, rpc.ExecServer)
		failed := p.call(t.Context())
		p.send(`{"id":1,"result":{}}`)
		require.NoError(t, p.in.Close())
		assert.NoError(t, <-failed)
	})
	t.Run("an unreadable reply ends it", func(t *testing.T) {
		p := serve(t, rpc.ExecServer)
		failed := p.call(t.Context())
		p.send(`{"id":1,"result":{"te`)
		assert.ErrorContains(t, <-failed, "unreadable response")
	})
	t.Run("the end of input ends it", func(t *testing.T) {
		p := serve(t, rpc.LSP)
		failed := p.call(t.Context())
		require.NoError(t, p.in.Close())
		assert.ErrorIs(t, <-failed, rpc.ErrClosed)
		assert.ErrorIs(t, p.conn.Call(t.Context(), "echo", nil, nil), rpc.ErrClosed)
	})
	t.Run("Close in a handler ends it", func(t *testing.T) {
		p := serve(t, rpc.ExecServer)
		failed := p.call(t.Context())
		p.send(`{"method":"close"}`)
		assert.ErrorIs(t, <-failed, rpc.ErrClosed)
		assert.NoError(t, p.conn.Wait())
	})
}

func TestEndOfInputCancelsHandlersAndSendsTheirReplies(t *testing.T) {
	p := serve(t, rpc.LSP)
	p.send(`{"jsonrpc":"2.0","id":1,"method":"block"}`)
	require.NoError(t, p.in.Close())
	assert.Contains(t, p.next(), `"id":1,"error":{"code":-32800`)
	_, err := p.out.ReadMessage()
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, p.conn.Wait())
}

func TestStalledPeerHoldsSendersButNotTheReaderOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := rpc.NewConn(rpc.Lines(near, near), rpc.Options{Dialect: rpc.ExecServer})
		var routes rpc.Routes
		handled := make(chan note, 2)
		rpc.Handle(&routes, echo, func(_ context.Context, n note) (note, error) {
			handled <- n
			return n, nil
		})
		conn.Start(&routes)

		sent, stopped := 0, make(chan error)
		go func() {
			for {
				if err := conn.Notify(t.Context(), "flood", note{strings.Repeat("x", 1024)}); err != nil {
					stopped <- err
					return
				}
				sent++
			}
		}()
		synctest.Wait()
		assert.Less(t, sent, 600)

		fmt.Fprint(far, `{"id":1,"method":"echo"}`+"\n"+`{"id":2,"method":"echo"}`+"\n")
		<-handled
		<-handled
		require.NoError(t, conn.Close())
		assert.ErrorIs(t, <-stopped, rpc.ErrClosed)
	})
}

func BenchmarkNotifyRaw(b *testing.B) {
	sink, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	require.NoError(b, err)
	conn := rpc.NewConn(rpc.Lines(sink, sink), rpc.Options{})
	defer conn.Close()
	params := []byte(`{"text":"` + strings.Repeat("x", 1024) + `"}`)
	b.ReportAllocs()
	for b.Loop() {
		_ = conn.NotifyRaw(b.Context(), "output", params)
	}
}
