package transport

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func serveOnce(t *testing.T, serve func(net.Conn)) (socket string) {
	socket = testrig.Dir(t, nil) + "/s"
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			serve(conn)
		}
	}()
	return socket
}

func TestWhatTheServerSendsAfterTheEndOfInputIsDrained(t *testing.T) {
	socket := serveOnce(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	text := strings.Repeat("\x00\r\n\xff", 1<<18)
	var out strings.Builder
	require.NoError(t, StdioToUDS(socket, false, strings.NewReader(text), &out))
	assert.Equal(t, text, out.String())
}

func TestTheRelayEndsWithItsServer(t *testing.T) {
	silent, keepOpen := io.Pipe()
	defer keepOpen.Close()
	assert.NoError(t, StdioToUDS(serveOnce(t, func(net.Conn) {}), false, silent, io.Discard))
}

func TestWithNoServerNoInputIsLost(t *testing.T) {
	in := strings.NewReader("request")
	assert.ErrorIs(t, StdioToUDS(testrig.Dir(t, nil)+"/s", false, in, io.Discard), errNoServer)
	assert.Equal(t, len("request"), in.Len())
}
