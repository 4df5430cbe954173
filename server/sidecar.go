package server

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
)

// A sidecar is what all connections of this process share. The first is that of
// the editor which started it. The others are guests, which come by the socket.
type sidecar struct {
	dirs      config.Dirs
	log       *slog.Logger
	host      *session.Host
	directory share.Directory

	ctx      context.Context // ends when the sidecar closes
	close    context.CancelFunc
	listener *share.Listener // nil unless it shares its threads
	workers  sync.WaitGroup
	steward  steward
}

// Serve talks to one editor until it exits, its input ends or ctx does. If the editor has asked for that, it
// then stays behind while a thread has work. When it returns, all local work has ended.
func Serve(ctx context.Context, in io.ReadCloser, out io.WriteCloser, log *slog.Logger) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	sc := &sidecar{dirs: dirs, log: log, host: session.NewHost(dirs, log), directory: share.NewDirectory(dirs.State)}
	sc.ctx, sc.close = context.WithCancel(context.Background())
	sc.steward.init(sc.host, log)
	defer sc.shutDown()

	board := share.NewSwitchboard(rpc.Headers(in, out), sc.directory)
	s := sc.newServer(board)
	s.board = board
	if err = s.run(ctx); ctx.Err() != nil || !s.staysBehind() {
		return err
	}
	releaseStderr()
	s.leave()
	select {
	case <-sc.steward.idle:
	case <-ctx.Done():
	}
	return nil
}

// shutDown gives the guests their last events.
func (sc *sidecar) shutDown() {
	if sc.listener != nil {
		_ = sc.listener.Close()
	}
	sc.host.Close()
	sc.close()
	sc.workers.Wait()
}

// share opens the socket. Without one, threads still work, and are locked for other sidecars.
func (sc *sidecar) share() error {
	listener, err := sc.directory.Listen()
	if err != nil {
		return err
	}
	sc.listener = listener
	sc.workers.Go(func() { sc.steward.run(sc.ctx) })
	sc.workers.Go(func() {
		for {
			stream, err := listener.Accept()
			if err != nil {
				return
			}
			sc.workers.Go(func() { sc.serveGuest(stream) })
		}
	})
	return nil
}

func (sc *sidecar) serveGuest(stream net.Conn) {
	sc.steward.clientCame()
	s := sc.newServer(rpc.Headers(stream, stream))
	defer s.leave()
	if err := s.run(sc.ctx); err != nil {
		sc.log.Debug("a guest's connection broke", "error", err)
	}
}

func (sc *sidecar) describe(context.Context, struct{}) (share.Peer, error) {
	peer := share.Peer{Pid: os.Getpid(), Version: version.Version, AgentProtocol: wire.Version, Threads: map[string]thread.Presence{}}
	for _, open := range sc.host.Sessions() {
		peer.Threads[open.ID()] = open.Standing().Presence
	}
	return peer, nil
}

// releaseStderr keeps whoever reads the log from waiting for a sidecar that stays behind.
func releaseStderr() {
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		_ = unix.Dup2(int(null.Fd()), unix.Stderr)
		_ = null.Close()
	}
}
