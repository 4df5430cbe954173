//go:build faults

package faults

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A fragileLink passes bytes between two Unix sockets, until it is cut or stalled.
type fragileLink struct {
	flowing sync.RWMutex // is held for writing during a stall

	mu    sync.Mutex
	conns []net.Conn
}

func startLink(t *testing.T, near, far string) *fragileLink {
	listener, err := net.Listen("unix", near)
	require.NoError(t, err)
	l := new(fragileLink)
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("unix", far)
			if err != nil {
				_ = client.Close()
				continue
			}
			l.mu.Lock()
			l.conns = append(l.conns, client, server)
			l.mu.Unlock()
			copying.Go(func() { l.copy(client, server) })
			copying.Go(func() { l.copy(server, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		l.cut()
		copying.Wait()
	})
	return l
}

func (l *fragileLink) copy(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	_, _ = io.Copy(valve{to, &l.flowing}, from)
}

func (l *fragileLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}

func (l *fragileLink) stall() (resume func()) {
	l.flowing.Lock()
	return l.flowing.Unlock
}

type valve struct {
	io.Writer
	flowing *sync.RWMutex
}

func (v valve) Write(data []byte) (int, error) {
	v.flowing.RLock()
	v.flowing.RUnlock() //nolint:staticcheck // it only waits for the stall to end
	return v.Writer.Write(data)
}
