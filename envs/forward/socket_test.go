package forward

import (
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAnswerEndsAsItDidAlsoIfAWriteHasMetTheReset(t *testing.T) {
	for want, end := range map[error]func(*net.TCPConn){
		syscall.ECONNRESET: Reset,
		nil:                func(server *net.TCPConn) { _ = server.Close() },
	} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		require.NoError(t, err)
		server, err := listener.AcceptTCP()
		require.NoError(t, err)
		_, err = server.Write([]byte("answer"))
		require.NoError(t, err)
		end(server)

		s := newSocket(conn)
		for err == nil {
			s.tryWrite([]byte("more"))
			_, err = s.Write([]byte("more"))
		}
		answer, err := io.ReadAll(s)
		assert.Equal(t, "answer", string(answer))
		assert.ErrorIs(t, err, want)
		_, _ = conn.Close(), listener.Close()
	}
}
