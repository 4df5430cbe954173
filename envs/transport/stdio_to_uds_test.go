package transport

import (
	"crypto/sha256"
	"errors"
	"io"
	"net"
	"os"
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

// A relayRun is a relay between two pipes.
type relayRun struct {
	in, out *os.File // the launcher's ends
	ended   chan error
}

func startRelay(t *testing.T, socket string) relayRun {
	relayIn, in, err := os.Pipe()
	require.NoError(t, err)
	out, relayOut, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { closeAll(in, out, relayIn) })
	ended := make(chan error, 1)
	go func() {
		ended <- StdioToUDS(socket, false, relayIn, relayOut)
		_ = relayOut.Close()
	}()
	return relayRun{in, out, ended}
}

func TestWhatTheServerSendsAfterTheEndOfInputIsDrained(t *testing.T) {
	for name, wrap := range map[string]func(net.Conn) io.ReadWriter{
		"a server that takes no files": func(conn net.Conn) io.ReadWriter { return conn },
		"an executor":                  func(conn net.Conn) io.ReadWriter { return &relayedConn{socket: conn.(*net.UnixConn)} },
	} {
		t.Run(name, func(t *testing.T) {
			relay := startRelay(t, serveOnce(t, func(conn net.Conn) {
				client := wrap(conn)
				all, _ := io.ReadAll(client)
				_, _ = client.Write(all)
			}))
			text := strings.Repeat("\x00\r\n\xff", 1<<18)
			_, err := relay.in.WriteString(text)
			require.NoError(t, errors.Join(err, relay.in.Close()))
			got, err := io.ReadAll(relay.out)
			require.NoError(t, errors.Join(err, <-relay.ended))
			assert.Equal(t, sha256.Sum256([]byte(text)), sha256.Sum256(got))
		})
	}
}

func TestTheRelayEndsWithItsServer(t *testing.T) {
	assert.NoError(t, <-startRelay(t, serveOnce(t, func(net.Conn) {})).ended)
}

func TestWithNoServerNoInputIsLost(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"in": "request"})
	in, err := os.Open(dir + "/in")
	require.NoError(t, err)
	defer in.Close()
	require.ErrorIs(t, StdioToUDS(dir+"/s", false, in, os.Stdout), errNoServer)
	rest, err := io.ReadAll(in)
	require.NoError(t, err)
	assert.Equal(t, "request", string(rest))
}
