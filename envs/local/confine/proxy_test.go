package confine

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func openGate(t *testing.T, p *proxy) (*gate, <-chan machine.Dial) {
	dials := make(chan machine.Dial, 1)
	g, err := p.admit(func(dial machine.Dial) { dials <- dial })
	require.NoError(t, err)
	t.Cleanup(g.close)
	return g, dials
}

func routeThrough(g *gate, address string) *route {
	via := &url.URL{Scheme: "http", Host: g.address.String(), User: url.UserPassword("sandbox", g.token)}
	return &route{address: address, via: via}
}

type connection struct {
	net.Conn
	err error
}

func connectSoon(ctx context.Context, r *route) <-chan connection {
	result := make(chan connection, 1)
	go func() {
		conn, err := r.connect(ctx)
		result <- connection{conn, err}
	}()
	return result
}

// greeter speaks first, as an ssh server does, and then waits.
func greeter(t *testing.T) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			fmt.Fprintln(conn, "hello")
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Our own way through a machine's proxy serves as the client here, which tests both.
func TestEachCommandAnswersForItsOwnConnections(t *testing.T) {
	ctx, p, server := testrig.Context(t), newLoopbackProxy(), greeter(t)
	first, firstDials := openGate(t, p)
	second, secondDials := openGate(t, p)
	allowed, refused := connectSoon(ctx, routeThrough(first, server)), connectSoon(ctx, routeThrough(second, server))

	second.answer((<-secondDials).ID, false)
	assert.ErrorContains(t, (<-refused).err, "403")
	first.answer((<-firstDials).ID, true)
	conn := <-allowed
	require.NoError(t, conn.err)
	defer conn.Close()
	reader := bufio.NewReader(conn)
	greeting, err := reader.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "hello\n", greeting)

	first.close()
	_, err = reader.ReadByte()
	assert.ErrorIs(t, err, io.EOF, "the end of a command cuts its connections")
	_, err = routeThrough(first, server).connect(ctx)
	assert.ErrorContains(t, err, "407", "and its credentials lapse")
}

func TestClosingAGateRefusesWhatWaits(t *testing.T) {
	g, dials := openGate(t, newLoopbackProxy())
	waiting := connectSoon(testrig.Context(t), routeThrough(g, greeter(t)))
	dial := <-dials
	g.close()
	assert.Error(t, (<-waiting).err)
	g.answer(dial.ID, true)
}

func TestOnlyWellFormedDestinationsAreAnnounced(t *testing.T) {
	for target, want := range map[string]machine.Dial{
		"CONNECT Pkg.Example.:443":      {Protocol: "https", Host: "pkg.example", Port: 443},
		"GET http://a@pkg.example/x":    {Protocol: "http", Host: "pkg.example", Port: 80},
		"CONNECT pkg.example":           {},
		"CONNECT pkg.example:70000":     {},
		"CONNECT \u202epkg.example:443": {},
		"GET /x":                        {},
	} {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(target + " HTTP/1.1\r\nHost: other\r\n\r\n")))
		require.NoError(t, err, target)
		dial, err := destination(request)
		if want == (machine.Dial{}) {
			assert.Error(t, err, target)
		} else {
			assert.Equal(t, want, dial, target)
		}
	}
}

func TestANameMayNotStandForThisMachine(t *testing.T) {
	r, err := routeTo(machine.Dial{Protocol: "none", Host: "pkg.example", Port: 1})
	require.NoError(t, err)
	r.address = greeter(t) // as if the name had been resolved
	_, err = r.connect(testrig.Context(t))
	assert.ErrorContains(t, err, "leads to the local address 127.0.0.1")
}

func TestTheLimitOfConnectionsThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials, results := make(chan machine.Dial, 300), make(chan error, 300)
		g := &gate{announce: func(dial machine.Dial) { dials <- dial }, waiting: map[string]chan<- bool{}}
		connect := func(count int) {
			for range count {
				go func() { results <- g.ask(t.Context(), machine.Dial{Host: "pkg.example"}) }()
			}
			synctest.Wait()
		}
		connect(256)
		require.Len(t, dials, 256)
		require.Empty(t, results)

		connect(1)
		require.ErrorContains(t, <-results, "limit of 256 connections")
		g.answer((<-dials).ID, true)
		require.NoError(t, <-results)

		connect(1)
		assert.Len(t, dials, 256, "an answer makes room")
		assert.Empty(t, results)
	})
}
