package buffer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
)

// Pulled is the buffers of an editor that reports nothing, and can only be asked
// for a file's text. Such an editor does not say whether a text that differs
// from the disk is unsaved or merely out of date. It is taken to be out of date
// if the disk once held it, or has changed during this turn: then the disk is
// used and the buffer left alone, which loses neither.
type Pulled struct {
	Fetch func(ctx context.Context, path machine.Path) (string, error)
	// Replace sets a buffer's text. It is nil if the editor cannot.
	Replace func(ctx context.Context, path machine.Path, text string) error

	mu        sync.Mutex // guards the rest
	turnStart time.Time
	saved     map[savedText]bool
}

type savedText struct {
	path machine.Path
	sum  machine.Sum
}

// BeginTurn marks the time after which a file's change may not have reached the editor.
func (p *Pulled) BeginTurn() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turnStart = time.Now()
}

// Over returns disk, which must be that of the editor's machine, as the user sees it.
func (p *Pulled) Over(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem {
	return pulledOverlay{disk, p}
}

// unsaved returns the editor's text for a file, also as it would be saved, and
// whether it has unsaved changes. An editor that cannot say has none.
func (p *Pulled) unsaved(ctx context.Context, file machine.File) (text string, data []byte, s style, ok bool) {
	saved, encoding := patch.Decode(file.Data)
	if file.Err != nil || file.Kind != machine.Regular || file.Size != int64(len(file.Data)) || !utf8.Valid(saved) {
		return "", nil, s, false
	}
	ctx, cancel := context.WithTimeout(ctx, editorWait)
	defer cancel()
	text, err := p.Fetch(ctx, file.Resolved)
	if undecoded := encoding.IsUTF16() && strings.Contains(text, "\x00"); err != nil || undecoded {
		return "", nil, s, false
	}
	s = styleOf(file.Data, text)
	data = s.onDisk(text)
	info, err := os.Stat(string(file.Resolved))

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.saved == nil {
		p.saved = map[savedText]bool{}
	}
	p.saved[savedText{file.Resolved, sumOf(file.Data)}] = true
	outOfDate := err != nil || info.ModTime().After(p.turnStart) || p.saved[savedText{file.Resolved, sumOf(data)}]
	return text, data, s, !outOfDate && !shows(text, file.Data)
}

func sumOf(data []byte) machine.Sum { return (&machine.Content{Data: data}).Sum() }

// normalised drops what editors change in a text that nobody has edited.
func normalised(data []byte) []byte {
	return bytes.TrimSuffix(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\n"))
}

type pulledOverlay struct {
	envs.ExecutorFileSystem
	buffers *Pulled
}

func (o pulledOverlay) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	files, err := o.ExecutorFileSystem.Read(ctx, paths, limit, profile)
	for i := 0; i < len(files) && limit > 0; i++ {
		if _, data, _, ok := o.buffers.unsaved(ctx, files[i]); ok {
			files[i].Unsaved, files[i].Size, files[i].Data = true, int64(len(data)), data[:min(int64(len(data)), limit)]
		}
	}
	return files, err
}

// Commit sends the editor a change to one unsaved file. It could not take back
// that one if a second failed, so it refuses any more.
func (o pulledOverlay) Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	files, err := o.ExecutorFileSystem.Read(ctx, machine.PathsOf(changes), machine.MaxFileSize, profile)
	if err != nil {
		return err
	}
	shown := make([]string, len(changes))
	for i, change := range changes {
		text, data, style, ok := o.buffers.unsaved(ctx, files[i])
		shown[i] = text
		switch {
		case !ok || files[i].Link != nil:
			continue
		case sumOf(data) != change.Before:
			return fmt.Errorf("%s in the editor: %w", change.Path, machine.ErrConflict)
		case o.buffers.Replace == nil || change.After == nil || change.After.Link || !utf8.ValidString(style.inBuffer(change.After.Data)):
			return fmt.Errorf("%s has unsaved changes in the editor; the user must save it first", change.Path)
		case len(changes) > 1:
			return fmt.Errorf("%s has unsaved changes in the editor; change it in a patch of its own", change.Path)
		}
		if err := errors.Join(ctx.Err(), profile.Resolve().CheckWrite(change.Path)); err != nil {
			return err
		}
		return o.replace(ctx, change.Path, style.inBuffer(change.After.Data))
	}
	if err := o.ExecutorFileSystem.Commit(ctx, changes, profile); err != nil {
		return err
	}
	for i, change := range changes {
		if shows(shown[i], files[i].Data) && change.Before != "" && change.After != nil && !change.After.Link && o.buffers.Replace != nil {
			o.catchUp(context.WithoutCancel(ctx), change, shown[i])
		}
	}
	return nil
}

// catchUp merges a change into a buffer that was clean before the commit, and was typed in during it.
// If that fails, the disk has the one change and the buffer the other, which the editor has to settle.
func (o pulledOverlay) catchUp(ctx context.Context, change machine.Change, before string) {
	fetching, cancel := context.WithTimeout(ctx, editorWait)
	defer cancel()
	text, err := o.buffers.Fetch(fetching, change.Path)
	if err != nil || text == before || shows(text, change.After.Data) {
		return
	}
	merged, _, err := patch.Combine([]byte(before), []byte(text), inStyleOf(text, change.After.Data), userLabel, agentLabel)
	if err == nil && utf8.Valid(merged) {
		_ = o.replace(ctx, change.Path, string(merged))
	}
}

func (o pulledOverlay) replace(ctx context.Context, path machine.Path, text string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), editorWait)
	defer cancel()
	if err := o.buffers.Replace(ctx, path, text); err != nil {
		return fmt.Errorf("%w: the editor did not confirm the edit of the unsaved %s: %s", machine.ErrUncertain, path, err.Error())
	}
	return nil
}
