package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// codexGrace is how long an interrupted commit may take to finish, call by call.
const codexGrace = 30 * time.Second

// A codexCommit makes changes one call at a time, and takes them back if one fails.
type codexCommit struct {
	codexFiles
	confined execproto.Confined
	// undo has, for each thing that may have been done, the path and how to take it back.
	undo []codexUndo
	// copies are where the files that make way are kept, with their modes, until the end.
	copies map[machine.Path]machine.Path
}

type codexUndo struct {
	path machine.Path
	run  func() error
}

func (f codexFiles) commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	var suspect map[machine.Path]bool
	var unlock func()
	var locking errgroup.Group // beside the first half of the read, so that it costs no round trip
	locking.Go(func() (err error) {
		suspect, unlock, err = f.lock(ctx, changes)
		return err
	})
	files, err := f.readWhen(ctx, machine.PathsOf(changes), machine.MaxFileSize, profile, locking.Wait)
	if locking.Wait() == nil {
		defer unlock()
	}
	if err != nil {
		return err
	}
	changes = slices.Clone(changes)
	for i, change := range changes {
		switch alias := files[i].AliasOf; {
		case alias != "" && slices.ContainsFunc(changes, func(other machine.Change) bool { return other.Path == alias && other.After == nil }):
			files[i] = machine.File{Path: change.Path, Resolved: change.Path, Kind: machine.Missing}
		case suspect[change.Path] && change.Before == "":
			return fmt.Errorf("%s: %w", change.Path, machine.ErrConflict)
		case suspect[change.Path] && change.After != nil && change.From == "":
			changes[i].From = change.Path // a move onto itself parts it from its hard links
		}
		if err := checkForCodex(change, files[i]); err != nil {
			return fmt.Errorf("%s: %w", change.Path, err)
		}
	}
	c := &codexCommit{codexFiles: f, copies: map[machine.Path]machine.Path{}}
	if c.confined, err = confine(profile); err != nil {
		return err
	}
	c.confined.FollowSymlinks = new(false)

	ctx, cancel := envs.Outlasting(ctx, codexGrace)
	defer cancel()
	if err := fileError(c.apply(ctx, changes, files)); err != nil {
		return c.rollBack(err)
	}
	for _, copied := range c.copies {
		_ = c.remove(ctx, copied)
	}
	for _, change := range changes {
		for n, dir := 0, change.Path.Dir(); change.After == nil && n < change.Prune && c.remove(ctx, dir) == nil; n++ {
			dir = dir.Dir()
		}
	}
	return nil
}

func checkForCodex(change machine.Change, file machine.File) error {
	content, err := file.Content()
	switch {
	case err != nil:
		return err
	case change.After != nil && change.After.Link:
		return errors.New("this machine's executor cannot make a symbolic link")
	case content.Sum() != change.Before:
		return machine.ErrConflict
	}
	return nil
}

func (c *codexCommit) apply(ctx context.Context, changes []machine.Change, files []machine.File) error {
	moved := map[machine.Path]bool{}
	for _, change := range changes {
		moved[change.From] = true
	}
	for i, change := range changes {
		if change.Before != "" && (change.After == nil || change.From != "" || moved[change.Path]) {
			if err := c.setAside(ctx, change.Path); err != nil {
				return err
			}
			files[i].Kind = machine.Missing
		}
	}
	for i, change := range changes {
		if change.After != nil {
			if err := c.put(ctx, change, files[i]); err != nil {
				return fmt.Errorf("%s: %w", change.Path, fileError(err))
			}
		}
	}
	return nil
}

// onFailure notes how to take back what is about to be done.
func (c *codexCommit) onFailure(path machine.Path, run func() error) {
	c.undo = append(c.undo, codexUndo{path, run})
}

func (c *codexCommit) setAside(ctx context.Context, path machine.Path) error {
	copied, removing := path.Dir().Resolve(".agent-sidecar-"+rand.Text()[:12]+".old"), false
	c.copies[path] = copied
	c.onFailure(path, func() error {
		if now, _ := c.look(ctx, path); removing && now == nil {
			if err := c.copy(ctx, copied, path); err != nil {
				return fmt.Errorf("%w (its old version is kept as %s)", err, copied)
			}
		}
		return c.discard(ctx, copied)
	})
	if err := c.copy(ctx, path, copied); err != nil {
		return err
	}
	removing = true
	return c.remove(ctx, path)
}

func (c *codexCommit) put(ctx context.Context, change machine.Change, old machine.File) error {
	path := change.Path
	if old.Kind != machine.Missing {
		c.onFailure(path, func() error {
			if now, err := c.look(ctx, path); err != nil || now.Sum() == change.Before {
				return err
			}
			return c.write(ctx, path, old.Data)
		})
		return c.write(ctx, path, change.After.Data)
	}

	c.onFailure(path, func() error {
		err := c.discard(ctx, path)
		for n, dir := 0, path.Dir(); n < old.MissingDirs; n, dir = n+1, dir.Dir() {
			_ = c.remove(ctx, dir) // only if it is empty
		}
		return err
	})
	if old.MissingDirs > 0 {
		if _, err := call(ctx, c.remote, execproto.FileMkdir, execproto.TreeParams{PathParams: c.at(path.Dir()), Recursive: new(true)}); err != nil {
			return err
		}
	}
	if change.From != "" {
		if err := c.copy(ctx, c.copies[change.From], path); err != nil {
			return err
		}
	}
	return c.write(ctx, path, change.After.Data)
}

// rollBack takes back all that it can, and returns the error for the whole commit.
func (c *codexCommit) rollBack(cause error) error {
	var left []error
	for _, undo := range slices.Backward(c.undo) {
		if err := undo.run(); err != nil {
			left = append(left, fmt.Errorf("could not restore %s: %w", undo.path, err))
		}
	}
	switch {
	case len(left) > 0:
		return fmt.Errorf("%w: %s; then %s", machine.ErrUncertain, cause.Error(), errors.Join(left...).Error())
	case errors.Is(cause, envs.ErrOutcomeUnknown):
		return fmt.Errorf("the link to %s broke, and the edit has been rolled back", c.remote.ID())
	default:
		return cause
	}
}

func (c *codexCommit) at(path machine.Path) execproto.PathParams {
	return execproto.PathParams{Path: path, Confined: c.confined}
}

func (c *codexCommit) look(ctx context.Context, path machine.Path) (*machine.Content, error) {
	files, err := c.read(ctx, []machine.Path{path}, machine.MaxFileSize, sandbox.Unconfined())
	if err != nil {
		return nil, err
	}
	return files[0].Content()
}

// discard removes a file that this commit may have made.
func (c *codexCommit) discard(ctx context.Context, path machine.Path) error {
	if files, err := c.read(ctx, []machine.Path{path}, 0, sandbox.Unconfined()); err != nil || files[0].Kind != machine.Regular {
		return err
	}
	return c.remove(ctx, path)
}

func (c *codexCommit) remove(ctx context.Context, path machine.Path) error {
	_, err := call(ctx, c.remote, execproto.FileRemove, execproto.TreeParams{PathParams: c.at(path), Recursive: new(false), Force: new(true)})
	return err
}

func (c *codexCommit) copy(ctx context.Context, from, to machine.Path) error {
	_, err := call(ctx, c.remote, execproto.FileCopy, execproto.CopyParams{Route: execproto.Route{Source: from, Destination: to, Confined: c.confined}})
	return err
}

func (c *codexCommit) write(ctx context.Context, path machine.Path, data []byte) error {
	if len(data) <= execproto.MaxPayload {
		_, err := call(ctx, c.remote, execproto.FileWrite, execproto.WriteFileParams{PathParams: c.at(path), FileData: execproto.FileData{Data: data}})
		return err
	}
	if streams, err := c.remote.supports(ctx, execproto.CanStreamWrites); err != nil || !streams {
		return errors.Join(err, fmt.Errorf("this machine's executor cannot write more than %d MiB to a file", execproto.MaxPayload>>20))
	}
	return c.withHandle(ctx, execproto.OpenParams{PathParams: c.at(path), Mode: execproto.ReplaceMode}, func(handle execproto.Handle) (err error) {
		for offset := 0; offset < len(data) && err == nil; offset += execproto.MaxBlock {
			chunk := data[offset:min(offset+execproto.MaxBlock, len(data))]
			_, err = call(ctx, c.remote, execproto.FileWriteBlock, execproto.WriteBlockParams{Handle: handle, Offset: int64(offset), Chunk: chunk})
		}
		return err
	})
}
