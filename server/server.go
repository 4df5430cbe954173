// Package server speaks the editor protocol: LSP's framing and lifecycle, with
// methods of our own. Its handlers decode, call package session, and encode.
package server

import (
	"context"
	"errors"
	"sync/atomic"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
	"agent-sidecar/session/feed"
)

// A server is one client's connection.
type server struct {
	*sidecar
	conn   *rpc.Conn
	editor *editor
	// board leads to other sidecars. It is nil for a guest, whose own sidecar does that.
	board *share.Switchboard
	// hostEvents are those that belong to no thread.
	hostEvents *feed.Subscription
	attached   attachments

	// Only ordered handlers change these, and those set by initialize never change again.
	phase     phase
	workspace machine.Path
	options   wire.ClientOptions
	encoding  protocol.PositionEncodingKind
	typing    sequencer

	// mayStay is set while the client wants its turns to outlast it.
	mayStay atomic.Bool
	exited  chan error
	// left is closed once the client has gone, if its threads go on.
	left chan struct{}
}

func (sc *sidecar) newServer(t rpc.Transport) *server {
	conn := rpc.NewConn(t, rpc.Options{Dialect: rpc.LSP, MapError: wireError, Log: sc.log})
	return &server{
		sidecar: sc, conn: conn, editor: &editor{conn: conn, log: sc.log},
		attached: attachments{byThread: map[string]attachment{}}, exited: make(chan error, 1), left: make(chan struct{}),
	}
}

// run returns once the client has exited, its input has ended or ctx has.
func (s *server) run(ctx context.Context) (err error) {
	s.hostEvents = s.host.Watch(s.editor.send)
	s.conn.Start(s.routes())
	select {
	case <-s.conn.Done():
		err = s.conn.Wait()
	case err = <-s.exited:
	case <-ctx.Done():
		if s.isGuest() {
			s.awaitLastEvents()
		}
	}
	_ = s.conn.Close() // first, so that nothing waits for an editor that has stopped reading
	return err
}

func (s *server) isGuest() bool { return s.board == nil }

// routes is every method that an editor can call.
func (s *server) routes() *rpc.Routes {
	r := &rpc.Routes{Admit: s.admit}

	rpc.Handle(r, protocol.MethodInitialize, s.initialize)
	rpc.Listen(r, protocol.MethodInitialized, s.initialized)
	rpc.Handle(r, protocol.MethodShutdown, s.shutdown)
	rpc.Listen(r, protocol.MethodExit, s.exit)
	if s.isGuest() {
		rpc.Handle(r, share.Describe, s.describe)
	}

	rpc.Handle(r, wire.ThreadStart, s.startThread)
	rpc.Handle(r, wire.ThreadUpdate, s.updateThread)
	rpc.Handle(r, wire.ThreadResume, s.resumeThread)
	rpc.HandleAsync(r, wire.ThreadFork, s.forkThread)
	rpc.HandleAsync(r, wire.ThreadRead, s.readThread)
	rpc.HandleAsync(r, wire.ThreadList, s.listThreads)
	rpc.Handle(r, wire.ThreadRename, s.renameThread)
	rpc.Handle(r, wire.ThreadCompact, s.compactThread)
	rpc.Handle(r, wire.ThreadClose, s.closeThread)
	rpc.HandleAsync(r, wire.ThreadDelete, s.deleteThread)

	rpc.Handle(r, wire.TurnStart, s.startTurn)
	rpc.Handle(r, wire.TurnSteer, s.steerTurn)
	rpc.Handle(r, wire.TurnWithdraw, s.withdrawMessage)
	rpc.Handle(r, wire.TurnInterrupt, s.interruptTurn)
	rpc.Handle(r, wire.TurnContinue, s.continueTurn)
	rpc.Handle(r, wire.TurnRetry, s.retryTurn)
	rpc.Handle(r, wire.TurnContext, s.turnContext)
	rpc.Handle(r, wire.PlanExecute, s.executePlan)
	rpc.Handle(r, wire.CodeReview, s.reviewCode)
	rpc.Handle(r, wire.WorktreeApply, s.applyWorktree)

	rpc.HandleAsync(r, wire.FileSearch, s.searchFiles)
	s.routeEdits(r)

	rpc.Handle(r, wire.TerminalList, s.listTerminals)
	rpc.Handle(r, wire.TerminalAttach, s.attachTerminal)
	rpc.Handle(r, wire.TerminalDetach, s.detachTerminal)
	rpc.Handle(r, wire.TerminalWrite, s.writeTerminal)
	rpc.Handle(r, wire.TerminalResize, s.resizeTerminal)
	rpc.HandleAsync(r, wire.TerminalKill, s.killTerminal)

	s.routePorts(r)
	s.routeMachines(r)

	rpc.Handle(r, wire.EnvironmentList, s.listEnvironments)
	rpc.Handle(r, wire.EnvironmentConfigure, s.configureEnvironment)
	s.routeModels(r)
	rpc.HandleAsync(r, wire.SkillList, s.listSkills)
	s.routeMCP(r)
	return r
}

// wireError gives a refusal its code and data.
func wireError(err error) *jsonrpc2.Error {
	refusal, ok := errors.AsType[*thread.Error](err)
	if !ok {
		return nil
	}
	code := jsonrpc2.Code(protocol.LSPErrorCodesRequestFailed)
	if refusal.Kind == thread.BadRequest {
		code = jsonrpc2.InvalidParams
	}
	data, _ := protocol.Marshal(refusal) // strings and a flag
	return &jsonrpc2.Error{Code: code, Message: err.Error(), Data: data}
}
