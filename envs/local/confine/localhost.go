package confine

// This file lets a thread's commands keep one localhost, though its jobs have executors of their own.

import (
	"context"
	"net"
	"os"
	"slices"
	"sync"

	"agent-sidecar/internal/sandbox"
)

// A localhost is where confined commands reach each other's servers.
type localhost interface {
	// handle returns a file with which another executor can join it.
	handle() (*os.File, error)
	// dial fails with ECONNREFUSED unless a confined command listens on port.
	dial(ctx context.Context, port uint16) (*net.TCPConn, error)
	// expose is [Expose].
	expose(port, outside uint16) (inside []*net.TCPListener, shut func(), err error)
}

// joined holds the back ends that lead to other executors' localhosts. They stay when
// the job has ended, since commands that were started beside it may run on.
var joined struct {
	byThread sync.Map // *backend

	mu  sync.Mutex
	all []*backend
}

// backendFor returns the back end that p names, with the localhost of its thread.
func backendFor(p sandbox.Profile) (*backend, error) {
	b, err := findBackend(p.Backend)
	if theirs := joinedBy(p.Thread); err == nil && theirs != nil && theirs.Backend == b.Backend {
		return theirs, nil
	}
	return b, err
}

func joinedBy(thread string) *backend {
	found, _ := joined.byThread.Load(thread)
	b, _ := found.(*backend)
	return b
}

// LocalhostHandle returns a file for [JoinLocalhost], or nil if commands under p have no
// localhost to share. The file must not be closed.
func LocalhostHandle(p sandbox.Profile) (*os.File, error) {
	if !p.Confines() {
		return nil, nil
	}
	if b, err := backendFor(p); err == nil && b.localhost != nil { // the command's start reports that error
		return b.localhost.handle()
	}
	return nil, nil
}

// JoinLocalhost gives a thread's later commands the localhost of another executor. It takes over handle.
func JoinLocalhost(thread string, handle *os.File) error {
	own, err := backendOfHandle(handle)
	if err != nil {
		_ = handle.Close()
		return err
	}
	joined.mu.Lock()
	defer joined.mu.Unlock()
	known := append([]*backend{own}, joined.all...)
	if i := slices.IndexFunc(known, func(b *backend) bool { return b.hasHandle(handle) }); i >= 0 {
		joined.byThread.Store(thread, known[i])
		return handle.Close()
	}
	b, err := own.join(handle)
	if err != nil {
		_ = handle.Close()
		return err
	}
	joined.all = append(joined.all, b)
	joined.byThread.Store(thread, b)
	return nil
}

func (b *backend) hasHandle(handle *os.File) bool {
	own, _ := b.localhost.handle()
	ours, _ := own.Stat() // a failure leaves nil, which is the same as no file
	theirs, _ := handle.Stat()
	return os.SameFile(ours, theirs)
}
