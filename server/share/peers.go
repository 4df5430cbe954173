// Package share lets a client follow a thread that another sidecar runs.
//
// There is no daemon. Each sidecar whose client asks for it listens on a socket in the state folder, where it speaks
// the editor protocol. Another sidecar's [Switchboard] passes its own client's messages through, as they are.
package share

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/unixsocket"
)

// Describe asks a sidecar, on its socket, what it has open. It needs no initialize, and its shape never changes.
const Describe rpc.Method[struct{}, Peer] = "agent/sidecar/describe"

// A Peer is a sidecar that listens.
type Peer struct {
	Pid           int    `json:"pid"`
	Version       string `json:"version"`
	AgentProtocol int    `json:"agentProtocol"`
	// Threads are those that it has open, by id.
	Threads map[string]thread.Presence `json:"threads"`

	socket string
}

// A Directory is the sockets of one user's sidecars.
type Directory struct{ path string }

// NewDirectory does no I/O. No confined command can reach into the state folder.
func NewDirectory(stateDir string) Directory { return Directory{filepath.Join(stateDir, "sidecars")} }

const socketSuffix = ".sock"

// A Listener is this sidecar's socket.
type Listener struct {
	net.Listener
	path string
}

// Listen makes a socket that only this user can connect to.
func (d Directory) Listen() (*Listener, error) {
	if err := errors.Join(os.MkdirAll(d.path, 0o700), os.Chmod(d.path, 0o700)); err != nil { //nolint:gosec // it is a folder
		return nil, err
	}
	// It gets its name only once it listens, or a peer could take it for a dead one.
	draft := filepath.Join(d.path, rand.Text()[:8])
	listener, err := unixsocket.Listen(draft)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(draft, 0o600), os.Rename(draft, draft+socketSuffix)); err != nil {
		return nil, errors.Join(err, listener.Close(), os.Remove(draft))
	}
	return &Listener{listener, draft + socketSuffix}, nil
}

// Close also removes the socket's file.
func (l *Listener) Close() error { return errors.Join(os.Remove(l.path), l.Listener.Close()) }

// Presence returns the threads that any sidecar shares. One that does not answer in time is left out.
func (d Directory) Presence(ctx context.Context) map[string]thread.Presence {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	all := map[string]thread.Presence{}
	for peer := range d.ask(ctx) {
		maps.Copy(all, peer.Threads)
	}
	return all
}

// Annotate says of each thread whether it runs or waits.
func (d Directory) Annotate(ctx context.Context, threads []thread.Summary) {
	presence := d.Presence(ctx)
	for i := range threads {
		threads[i].Presence = presence[threads[i].ThreadID]
	}
}

// find returns the sidecar that has the thread whose id begins with prefix.
func (d Directory) find(ctx context.Context, prefix string) (_ Peer, threadID string, found bool) {
	ctx, cancel := context.WithTimeout(ctx, peerWait)
	defer cancel()
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	for peer := range d.ask(ctx) {
		for id := range peer.Threads {
			if strings.HasPrefix(id, prefix) {
				return peer, id, true
			}
		}
	}
	return Peer{}, "", false
}

// ask sends the answers as they come, so that a sidecar which is stuck holds up no other.
func (d Directory) ask(ctx context.Context) <-chan Peer {
	entries, _ := os.ReadDir(d.path) // there may be no such folder yet
	peers := make(chan Peer, len(entries))
	var asking sync.WaitGroup
	for _, entry := range entries {
		if socket := filepath.Join(d.path, entry.Name()); strings.HasSuffix(socket, socketSuffix) {
			asking.Go(func() {
				if peer, err := describe(ctx, socket); err == nil {
					peers <- peer
				}
			})
		}
	}
	go func() {
		asking.Wait()
		close(peers)
	}()
	return peers
}

func describe(ctx context.Context, socket string) (Peer, error) {
	stream, err := unixsocket.Dial(socket)
	if errors.Is(err, syscall.ECONNREFUSED) { // its sidecar was killed
		_ = os.Remove(socket)
	}
	if err != nil {
		return Peer{}, err
	}
	conn := rpc.NewConn(rpc.Headers(stream, stream), rpc.Options{})
	conn.Start(&rpc.Routes{})
	defer conn.Close()
	peer, err := rpc.Call(ctx, conn, Describe, struct{}{})
	peer.socket = socket
	return peer, err
}
