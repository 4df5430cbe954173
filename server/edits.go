package server

import (
	"context"
	"path/filepath"
	"time"

	"go.lsp.dev/protocol"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/buffer"
	"agent-sidecar/session"
)

func (s *server) routeEdits(r *rpc.Routes) {
	rpc.Listen(r, protocol.MethodTextDocumentDidOpen, s.didOpen)
	rpc.Listen(r, protocol.MethodTextDocumentDidChange, s.didChange)
	rpc.Listen(r, protocol.MethodTextDocumentDidSave, s.didSave)
	rpc.Listen(r, protocol.MethodTextDocumentDidClose, s.didClose)
	rpc.Listen(r, string(wire.BufferState), s.bufferState)
	rpc.HandleAsync(r, protocol.MethodTextDocumentWillSaveWaitUntil, s.willSave)

	rpc.HandleAsync(r, wire.ReviewRead, s.readReview)
	rpc.HandleAsync(r, wire.ReviewResolve, s.resolveReview)
	rpc.HandleAsync(r, wire.FileLocate, s.locateFile)
	rpc.HandleAsync(r, wire.TextMerge, mergeText)
	rpc.HandleAsync(r, wire.TurnUndo, s.undoTurn)
	rpc.HandleAsync(r, wire.TurnRedo, s.redoTurn)
	rpc.HandleAsync(r, wire.ThreadRewind, s.rewindThread)
	rpc.HandleAsync(r, wire.FileRead, s.readFile)
}

func (s *server) newBuffers() *buffer.Store {
	return buffer.NewStore(buffer.Options{
		Editor: s.editor.applyEdit, Encoding: s.encoding, KeepDir: filepath.Join(s.dirs.State, "overwritten"),
		Warn: func(message string) { s.editor.Notify(thread.Warning{Message: message}) },
	})
}

// documentParams covers every textDocument/did* notification. It keeps the URI
// as the editor spelled it, and tells a change with no range from one at the start.
type documentParams struct {
	Document struct {
		documentVersion
		Text string `json:"text"`
	} `json:"textDocument"`
	Changes []buffer.Change `json:"contentChanges"`
}

type documentVersion struct {
	URI     string `json:"uri"`
	Version int32  `json:"version"`
}

func (s *server) didOpen(_ context.Context, p documentParams) error {
	s.editor.buffers.Open(p.Document.URI, p.Document.Version, p.Document.Text)
	return nil
}

func (s *server) didChange(_ context.Context, p documentParams) error {
	s.editor.buffers.Change(p.Document.URI, p.Document.Version, p.Changes)
	return nil
}

// willSave returns no edits. It sends them with workspace/applyEdit first, which checks the buffer's version.
func (s *server) willSave(ctx context.Context, p documentParams) ([]protocol.TextEdit, error) {
	if !s.isGuest() {
		s.board.AskAll(ctx, protocol.MethodTextDocumentWillSaveWaitUntil, p)
	}
	s.editor.buffers.BeforeSave(ctx, p.Document.URI)
	return []protocol.TextEdit{}, nil
}

func (s *server) didSave(ctx context.Context, p documentParams) error {
	s.editor.buffers.Save(p.Document.URI)
	s.host.FileSaved(ctx, func() (machine.Path, []byte, bool) { return s.editor.buffers.Saved(p.Document.URI) })
	return nil
}

func (s *server) didClose(_ context.Context, p documentParams) error {
	s.editor.buffers.Close(p.Document.URI)
	return nil
}

func (s *server) bufferState(_ context.Context, p wire.BufferStateParams) error {
	s.editor.buffers.SetModified(p.URI, p.Modified)
	return nil
}

func (s *server) readReview(ctx context.Context, p wire.ReviewReadParams) (thread.Review, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.Review, error) {
		if p.WholeThread {
			return open.ReviewThread(ctx, p.Undecided)
		}
		return open.Review(ctx, p.TurnID)
	})
}

func (s *server) resolveReview(ctx context.Context, p wire.ReviewResolveParams) (thread.Review, error) {
	defer s.flushEvents(ctx, p.ThreadID)
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.Review, error) {
		if p.WholeThread {
			return open.ResolveThreadHunks(ctx, p.Undecided, p.Hunks, p.State)
		}
		return open.ResolveHunks(ctx, p.TurnID, p.Hunks, p.State)
	})
}

func (s *server) undoTurn(ctx context.Context, p wire.TurnUndoParams) (thread.Undo, error) {
	defer s.flushEvents(ctx, p.ThreadID)
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.Undo, error) { return open.Undo(ctx, p.TurnID, p.Overwrite) })
}

func (s *server) redoTurn(ctx context.Context, p wire.ThreadParams) (thread.Undo, error) {
	defer s.flushEvents(ctx, p.ThreadID)
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.Undo, error) { return open.Redo(ctx) })
}

func (s *server) rewindThread(ctx context.Context, p wire.ThreadRewindParams) (wire.Rewound, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Rewound, error) {
		input, undo, err := open.Rewind(ctx, p.ItemID)
		if err != nil {
			s.flushEvents(ctx, p.ThreadID)
			return wire.Rewound{}, err
		}
		if a, ok := s.attached.find(p.ThreadID); ok {
			a.TellOthers(thread.Stale{ThreadID: p.ThreadID})
		}
		return wire.Rewound{Snapshot: s.attach(ctx, open), Input: input, Undo: undo}, nil
	})
}

func (s *server) readFile(ctx context.Context, p wire.FileReadParams) (wire.FileText, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (file wire.FileText, err error) {
		file.EnvironmentID, file.URI, file.Text, err = open.ReadFile(ctx, p.EnvironmentID, p.Path)
		return file, err
	})
}

func (s *server) locateFile(ctx context.Context, p wire.FileReadParams) (wire.FileMatches, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.FileMatches, error) {
		files, err := open.LocateFile(ctx, p.EnvironmentID, p.Path)
		return wire.FileMatches{Files: files}, err
	})
}

func mergeText(_ context.Context, p wire.MergeParams) (wire.Merged, error) {
	text, clean, err := patch.Combine([]byte(p.Base), []byte(p.Unsaved), []byte(p.OnDisk), "your unsaved changes", "changed on disk")
	if err != nil {
		return wire.Merged{}, thread.Errorf(thread.BadRequest, "the texts cannot be merged: %w", err)
	}
	return wire.Merged{Text: string(text), Clean: clean}, nil
}

// applyEdit is the buffer.Editor of a connection.
func (e *editor) applyEdit(ctx context.Context, edits []buffer.Edit) (applied bool, err error) {
	type documentEdit struct {
		Document documentVersion     `json:"textDocument"`
		Edits    []protocol.TextEdit `json:"edits"`
	}
	changes := make([]documentEdit, len(edits))
	for i, edit := range edits {
		changes[i] = documentEdit{documentVersion{edit.URI, edit.Version}, edit.Edits}
	}
	var result protocol.ApplyWorkspaceEditResult
	params := map[string]any{"label": "agent-sidecar", "edit": map[string]any{"documentChanges": changes}}
	err = e.conn.Call(ctx, protocol.MethodWorkspaceApplyEdit, params, &result)
	return result.Applied, err
}

func (e *editor) diagnostics(ctx context.Context, paths []machine.Path, settle time.Duration) ([]thread.Diagnostic, error) {
	params := wire.DiagnosticsParams{URIs: paths, WaitMs: int(settle.Milliseconds()), OpenMs: int(session.DiagnosticsOpening.Milliseconds())}
	result, err := rpc.Call(ctx, e.conn, wire.DiagnosticsRead, params)
	return result.Diagnostics, err
}
