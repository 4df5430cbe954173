package buffer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

const (
	// editorWait bounds an editor's answer to an edit, and syncWait its report of a new version.
	editorWait = 30 * time.Second
	syncWait   = 2 * time.Second
	// attempts is how often an edit is tried while the user's keystrokes overtake it.
	attempts = 5
)

// Over returns disk, which must be that of the editor's machine, as the user
// sees it. A commit to a file with unsaved changes edits the buffer, and saves nothing.
func (s *Store) Over(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem {
	return overlay{disk, s}
}

type overlay struct {
	envs.ExecutorFileSystem
	store *Store
}

func (o overlay) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	if limit > 0 && len(o.store.unsaved()) > 0 {
		o.store.catchUpAll(ctx)
	}
	files, err := o.ExecutorFileSystem.Read(ctx, paths, limit, profile)
	unsaved := o.store.unsaved()
	for i := range files {
		file := &files[i]
		docs := unsaved[file.Resolved]
		if docs == nil || file.Err != nil || file.Kind != machine.Regular && file.Kind != machine.Missing {
			continue
		}
		doc, err := only(docs)
		data := styleOf(file.Data, doc.text).onDisk(doc.text)
		file.Kind, file.Unsaved, file.Err = machine.Regular, true, err
		file.Size, file.Data = int64(len(data)), data[:min(int64(len(data)), limit)]
	}
	return files, err
}

// A revision is a buffer and the text that it should have.
type revision struct {
	document
	after string
}

// Commit edits the buffers first, as that is what is most likely to be refused.
func (o overlay) Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	o.store.editing.Lock()
	defer o.store.editing.Unlock()
	defer o.store.setRunning("", false)
	unsaved := o.store.unsaved()
	var revisions []revision
	var onDisk []machine.Change
	for _, change := range changes {
		docs := unsaved[change.Path]
		if docs == nil {
			onDisk = append(onDisk, change)
			continue
		}
		moved := change.From != "" || slices.ContainsFunc(changes, func(other machine.Change) bool { return other.From == change.Path })
		if moved || change.After == nil || change.After.Link {
			return fmt.Errorf("%s has unsaved changes in the editor; the user must save or close it before it is moved or deleted", change.Path)
		}
		r, err := o.revise(ctx, docs, change, profile)
		if err != nil {
			return err
		}
		revisions = append(revisions, r)
	}
	if len(revisions) == 0 {
		return o.ExecutorFileSystem.Commit(ctx, changes, profile)
	}

	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // an interrupt must not leave it half done
	undo, err := o.store.apply(ctx, revisions)
	if err != nil {
		return err
	}
	if err = o.ExecutorFileSystem.Commit(ctx, onDisk, profile); err != nil {
		if _, undoErr := o.store.apply(ctx, undo); undoErr != nil {
			return fmt.Errorf("%w: %s; then the edit of the unsaved %s could not be taken back: %s", machine.ErrUncertain, err.Error(), undo[0].path, undoErr.Error())
		}
	}
	return err
}

// revise checks a change against the profile and the buffer, as the disk would against the file.
func (o overlay) revise(ctx context.Context, docs []document, change machine.Change, profile sandbox.Profile) (revision, error) {
	doc, err := only(docs)
	if err != nil {
		return revision{}, err
	}
	if err := profile.Resolve().CheckWrite(change.Path); err != nil {
		return revision{}, err
	}
	files, err := o.ExecutorFileSystem.Read(ctx, []machine.Path{change.Path}, machine.MaxFileSize, profile)
	if err != nil {
		return revision{}, err
	}
	style := styleOf(files[0].Data, doc.text)
	text := style.inBuffer(change.After.Data)
	switch now := (&machine.Content{Data: style.onDisk(doc.text)}); {
	case now.Sum() != change.Before:
		return revision{}, doc.conflict()
	case !utf8.ValidString(text):
		return revision{}, fmt.Errorf("%s has unsaved changes in the editor, which can be sent only UTF-8; the user must save it first", change.Path)
	}
	return revision{doc, text}, nil
}

func (doc document) conflict() error {
	return fmt.Errorf("%s in the editor: %w", doc.path, machine.ErrConflict)
}

// apply has the editor make the revisions, and returns those that take them back.
func (s *Store) apply(ctx context.Context, revisions []revision) (undo []revision, err error) {
	for range attempts {
		applied, err := s.send(ctx, revisions)
		if err != nil {
			return nil, err
		}
		if applied {
			return s.settle(ctx, revisions), nil
		}
		if err := s.rebase(ctx, revisions); err != nil {
			return nil, err
		}
	}
	return nil, revisions[0].conflict()
}

func (s *Store) send(ctx context.Context, revisions []revision) (applied bool, err error) {
	edits := make([]Edit, len(revisions))
	for i, r := range revisions {
		edits[i] = Edit{URI: r.uri, Version: r.version, Edits: textEdits(r.text, r.after, s.options.Encoding)}
	}
	ctx, cancel := context.WithTimeout(ctx, editorWait)
	defer cancel()
	switch applied, err = s.options.Editor(ctx, edits); {
	case err == nil:
		return applied, nil
	case ctx.Err() != nil, errors.Is(err, rpc.ErrClosed):
		return false, fmt.Errorf("%w: the editor did not say whether it edited the unsaved %s", machine.ErrUncertain, revisions[0].path)
	default:
		return false, fmt.Errorf("%s has unsaved changes, and the editor could not edit them (%w); the user must save it first", revisions[0].path, err)
	}
}

// settle waits to hear of the edited text, so that the next read has it.
func (s *Store) settle(ctx context.Context, revisions []revision) (undo []revision) {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	for _, r := range revisions {
		back := revision{r.document, r.text}
		back.text = r.after
		// If the user has typed on, the old version makes the editor refuse, and rebase takes over.
		if newer, ok := s.awaitNewer(ctx, r.document); ok && newer.text == r.after {
			back.version = newer.version
		}
		undo = append(undo, back)
	}
	return undo
}

// rebase carries the revisions over what the user typed while they were on their way.
func (s *Store) rebase(ctx context.Context, revisions []revision) error {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	stale := func(r revision) bool { doc, _ := s.get(r.uri); return doc.version != r.version }
	if !slices.ContainsFunc(revisions, stale) {
		if s.awaitNewer(ctx, revisions[0].document); !slices.ContainsFunc(revisions, stale) {
			return fmt.Errorf("%s has unsaved changes, and the editor refused to edit them; the user must save it first", revisions[0].path)
		}
	}
	for i, r := range revisions {
		doc, open := s.get(r.uri)
		merged, clean := patch.Merge([]byte(r.text), []byte(doc.text), []byte(r.after))
		if !open || !clean {
			return r.conflict()
		}
		revisions[i] = revision{doc, string(merged)}
	}
	return nil
}
