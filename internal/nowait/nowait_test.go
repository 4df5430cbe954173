package nowait

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func connected(t *testing.T) (a, b *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	a, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	b, err = listener.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func TestAllBytesPassInOrder(t *testing.T) {
	sent := make([]byte, 12<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	pipeOut, pipeIn, err := os.Pipe()
	require.NoError(t, err)
	var blocking [2]int
	require.NoError(t, syscall.Pipe(blocking[:]))
	a, b := connected(t)

	for name, ends := range map[string][2]Source{
		"a pipe":             {pipeOut, pipeIn},
		"a pipe that blocks": {os.NewFile(uintptr(blocking[0]), "out"), os.NewFile(uintptr(blocking[1]), "in")},
		"a connection":       {a, b},
	} {
		from, to := New(ends[0]), New(ends[1])
		taken, err := to.TryWrite(sent)
		require.NoError(t, err, name)
		require.Less(t, taken, len(sent), "%s: nobody reads yet", name)
		go func() {
			defer to.Close()
			n, err := to.Write(sent[taken:])
			assert.NoError(t, err, name)
			assert.Equal(t, len(sent), taken+n, name)
		}()
		received, err := io.ReadAll(from)
		require.NoError(t, err, name)
		assert.True(t, bytes.Equal(sent, received), name)
		require.NoError(t, from.Close())
	}
}

func TestAResetIsNoCleanEnd(t *testing.T) {
	a, b := connected(t)
	require.NoError(t, b.SetLinger(0))
	require.NoError(t, b.Close())

	_, err := New(a).Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	_, err = New(a).Write([]byte("late"))
	assert.ErrorIs(t, err, syscall.EPIPE)
}

func TestCloseEndsARead(t *testing.T) {
	a, _ := connected(t)
	go func() { _ = a.Close() }()
	_, err := New(a).Read(make([]byte, 1))
	assert.ErrorIs(t, err, net.ErrClosed)
}
