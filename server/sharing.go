package server

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"go.lsp.dev/protocol"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
	"agent-sidecar/session"
)

// startSharing is for a client that has asked for it.
func (s *server) startSharing(ctx context.Context, params initializeParams) {
	s.board.Enable(share.Client{Initialize: params, Buffers: s.openBuffers, IsElsewhere: s.isElsewhere})
	if err := s.share(); err != nil {
		rpc.AfterReply(ctx, func() {
			s.editor.Notify(thread.Warning{Message: "No other window can attach to these threads, and their turns end with this one: " + err.Error()})
		})
	} else if s.options.StayBehind {
		_, _ = syscall.Setsid() // out of reach of the signals for the editor's terminal, unless it leads a group already
		s.mayStay.Store(true)
	}
}

// isElsewhere opens the thread if it is free, which is what a resume is about to do anyway.
func (s *server) isElsewhere(threadID string) bool {
	if s.phase != serving || s.host.IsClosing(threadID) {
		return false
	}
	_, err := s.host.Resume(threadID)
	refusal, ok := errors.AsType[*thread.Error](err)
	return ok && refusal.Kind == thread.Locked
}

func (s *server) openBuffers(yield func(method string, params any) bool) {
	for _, buffer := range s.editor.buffers.All() {
		var opened documentParams
		opened.Document.documentVersion, opened.Document.Text = documentVersion{buffer.URI, buffer.Version}, buffer.Text
		if !yield(protocol.MethodTextDocumentDidOpen, opened) ||
			buffer.Modified != nil && !yield(string(wire.BufferState), wire.BufferStateParams{URI: buffer.URI, Modified: *buffer.Modified}) {
			return
		}
	}
}

// staysBehind reports whether anything would be lost if the sidecar ended with this client.
func (s *server) staysBehind() bool {
	return s.mayStay.Load() && slices.ContainsFunc(s.host.Sessions(), func(open *session.Session) bool {
		standing := open.Standing()
		_, isOurs := s.attached.find(open.ID())
		return standing.Activity != thread.Open || standing.HasCommands || standing.Clients > 1 || standing.Clients == 1 && !isOurs
	})
}

// leave takes a client that has gone from its threads, which go on.
func (s *server) leave() {
	s.hostEvents.Cancel()
	close(s.left)
	s.steward.clientLeft()
}

// awaitLastEvents lets a guest hear how its turns have ended, unless it has stopped reading.
func (s *server) awaitLastEvents() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, a := range s.attached.all() {
		awaitLastEvent(ctx, a)
	}
}
