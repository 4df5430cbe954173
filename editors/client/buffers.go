package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf16"

	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// methodBufferState tells the sidecar whether a buffer has unsaved changes.
const methodBufferState = "agent/buffer/state"

type buffer struct {
	path     machine.Path
	text     string
	version  int32
	modified bool
}

func (b *buffer) id() protocol.TextDocumentIdentifier {
	return protocol.TextDocumentIdentifier{URI: uri.URI(b.path.URI())}
}

// Open opens a file, which need not exist, in a buffer.
// Here and below, a relative name starts in the workspace.
func (e *Editor) Open(name string) error {
	path := e.resolve(name)
	data, err := os.ReadFile(string(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.buffers[path] != nil {
		return nil
	}
	b := &buffer{path: path, text: string(data), version: 1}
	e.buffers[path] = b
	return errors.Join(
		e.notify(protocol.MethodTextDocumentDidOpen, &protocol.DidOpenTextDocumentParams{
			TextDocument: protocol.TextDocumentItem{URI: b.id().URI, LanguageID: "plaintext", Version: b.version, Text: b.text},
		}),
		e.markLocked(b, false))
}

// Edit replaces an open buffer's text, without saving it.
func (e *Editor) Edit(name, text string) error {
	return e.withBuffer(name, func(b *buffer) error { return e.changeLocked(b, text, true) })
}

// Save writes an open buffer to its file.
func (e *Editor) Save(name string) error {
	return e.withBuffer(name, func(b *buffer) error {
		if err := os.WriteFile(string(b.path), []byte(b.text), 0o666); err != nil {
			return err
		}
		return errors.Join(
			e.notify(protocol.MethodTextDocumentDidSave, &protocol.DidSaveTextDocumentParams{TextDocument: b.id()}),
			e.markLocked(b, false))
	})
}

// Discard closes an open buffer without saving it.
func (e *Editor) Discard(name string) error {
	return e.withBuffer(name, func(b *buffer) error {
		delete(e.buffers, b.path)
		return e.notify(protocol.MethodTextDocumentDidClose, &protocol.DidCloseTextDocumentParams{TextDocument: b.id()})
	})
}

// Text returns an open buffer's text.
func (e *Editor) Text(name string) (text string, err error) {
	err = e.withBuffer(name, func(b *buffer) error {
		text = b.text
		return nil
	})
	return text, err
}

func (e *Editor) resolve(name string) machine.Path {
	return machine.Path(e.options.Workspace).Resolve(name)
}

func (e *Editor) withBuffer(name string, locked func(*buffer) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	b := e.buffers[e.resolve(name)]
	if b == nil {
		return fmt.Errorf("%s is not open", name)
	}
	return locked(b)
}

func (e *Editor) notify(method string, params any) error {
	return e.conn.Notify(context.Background(), method, params)
}

func (e *Editor) changeLocked(b *buffer, text string, modified bool) error {
	b.text = text
	b.version++
	return errors.Join(
		e.notify(protocol.MethodTextDocumentDidChange, &protocol.DidChangeTextDocumentParams{
			TextDocument:   protocol.VersionedTextDocumentIdentifier{TextDocumentIdentifier: b.id(), Version: b.version},
			ContentChanges: []protocol.TextDocumentContentChangeEvent{&protocol.TextDocumentContentChangeWholeDocument{Text: text}},
		}),
		e.markLocked(b, modified))
}

func (e *Editor) markLocked(b *buffer, modified bool) error {
	b.modified = modified
	return e.notify(methodBufferState, map[string]any{"uri": b.path, "modified": modified})
}

// reload brings the clean buffers of changed files up to date.
func (e *Editor) reload(changed thread.FilesChanged) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, path := range changed.URIs {
		if b := e.buffers[path]; b != nil && !b.modified && changed.EnvironmentID == thread.LocalID {
			if data, err := os.ReadFile(string(path)); err == nil && string(data) != b.text {
				_ = e.changeLocked(b, string(data), false) // it fails only if the sidecar has gone
			}
		}
	}
}

// applyEdit changes all the buffers or, if one is stale, none. It saves nothing.
func (e *Editor) applyEdit(_ context.Context, params protocol.ApplyWorkspaceEditParams) (protocol.ApplyWorkspaceEditResult, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	texts := map[*buffer]string{}
	for _, change := range params.Edit.DocumentChanges {
		b, text, err := e.editedLocked(change)
		if err != nil {
			return protocol.ApplyWorkspaceEditResult{FailureReason: new(err.Error())}, nil
		}
		texts[b] = text
	}
	for b, text := range texts {
		if err := e.changeLocked(b, text, true); err != nil {
			return protocol.ApplyWorkspaceEditResult{}, err
		}
	}
	return protocol.ApplyWorkspaceEditResult{Applied: len(texts) > 0}, nil
}

func (e *Editor) editedLocked(change protocol.DocumentChange) (*buffer, string, error) {
	document, ok := change.(*protocol.TextDocumentEdit)
	if !ok {
		return nil, "", errors.New("only text edits are supported")
	}
	path, err := machine.ParseURI(string(document.TextDocument.URI))
	if err != nil {
		return nil, "", err
	}
	b, version := e.buffers[path], document.TextDocument.Version
	if b == nil || version == nil || *version != b.version {
		return nil, "", fmt.Errorf("%s is not open at that version", path)
	}
	text, err := applyEdits(b.text, document.Edits)
	return b, text, err
}

func applyEdits(text string, elements []protocol.TextDocumentEditElement) (string, error) {
	type span struct {
		start, end int
		text       string
	}
	lines := lineStarts(text)
	var spans []span
	for _, element := range elements {
		edit, ok := element.(*protocol.TextEdit)
		if !ok {
			return "", errors.New("only plain text edits are supported")
		}
		spans = append(spans, span{offset(text, lines, edit.Range.Start), offset(text, lines, edit.Range.End), edit.NewText})
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })

	var edited strings.Builder
	done := 0
	for _, s := range spans {
		if s.start < done || s.end < s.start {
			return "", errors.New("the edits overlap")
		}
		edited.WriteString(text[done:s.start] + s.text)
		done = s.end
	}
	return edited.String() + text[done:], nil
}

func lineStarts(text string) []int {
	starts := []int{0}
	for i := range len(text) {
		if text[i] == '\n' || text[i] == '\r' && !strings.HasPrefix(text[i:], "\r\n") {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// offset converts a UTF-16 position. As in LSP, one past a line's end means its end.
func offset(text string, lines []int, position protocol.Position) int {
	if int(position.Line) >= len(lines) {
		return len(text)
	}
	start, units := lines[position.Line], int(position.Character)
	for i, r := range text[start:] {
		if units <= 0 || r == '\r' || r == '\n' {
			return start + i
		}
		units -= utf16.RuneLen(r)
	}
	return len(text)
}
