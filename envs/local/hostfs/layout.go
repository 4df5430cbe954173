package hostfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Rearrange makes the changes in order, and returns the outcome of each. None replaces
// or removes any data, so they need no journal and can be repeated after a crash.
func (f *FS) Rearrange(changes []machine.LayoutChange, profile sandbox.Profile) []error {
	f.commitMu.Lock()
	defer f.commitMu.Unlock()
	f.repair()
	outcomes, profile := make([]error, 0, len(changes)), profile.Using(f.Index).Resolve()
	for len(changes) > 0 {
		// One that brings content goes by itself, so that the guard accepts what is at its destination only if it was made.
		count := slices.IndexFunc(changes, bringsContent)
		if count < 0 {
			count = len(changes)
		}
		if count > 0 {
			outcomes = append(outcomes, rearrange(changes[:count], profile)...)
		} else {
			outcomes = append(outcomes, guard.Exempt([]machine.Path{changes[0].Path}, func() error { return rearrange(changes[:1], profile)[0] }))
		}
		changes = changes[max(count, 1):]
	}
	return outcomes
}

func bringsContent(change machine.LayoutChange) bool {
	return change.From != "" || change.Swap.Shelf != ""
}

func pathsOf(change machine.LayoutChange) []machine.Path {
	return []machine.Path{change.Path, cmp.Or(change.From, change.Path)}
}

// rearrange checks all the changes first, since a profile may ask the index, which tree.Exempt keeps locked.
func rearrange(changes []machine.LayoutChange, profile sandbox.Profile) []error {
	outcomes := make([]error, len(changes))
	var paths []machine.Path
	for i, change := range changes {
		outcomes[i], paths = checkLayout(change, profile), append(paths, pathsOf(change)...)
	}
	_ = tree.Exempt(paths, func() error {
		for i, change := range changes {
			if outcomes[i] == nil {
				outcomes[i] = profile.Claiming(func() error { return changeLayout(change, profile) }, pathsOf(change)...)
			}
		}
		return nil
	})
	return outcomes
}

func checkLayout(change machine.LayoutChange, profile sandbox.Profile) error {
	for _, path := range pathsOf(change) {
		if _, err := machine.ParsePath(string(path)); err != nil {
			return ErrNoPath
		} else if err := profile.CheckWrite(path); err != nil {
			return err
		}
	}
	if change.From == "" {
		return nil
	}
	return checkMove(change, profile)
}

func changeLayout(change machine.LayoutChange, profile sandbox.Profile) error {
	if change.Swap.Shelf != "" {
		return swap(change.Path, change.Swap, profile)
	}
	if change.From != "" {
		return renameNew(change.From, change.Path)
	}
	switch info, err := os.Lstat(string(change.Path)); {
	case isMissing(err) && change.Before == 0 && change.After != 0:
		return makeFolder(change.Path, change.After)
	case err != nil && !isMissing(err):
		return err
	case err != nil, !info.IsDir(), change.Before != machine.AnyFolder && change.Before != info.Mode()&(fs.ModeDir|modeBits):
		return conflict(change.Path)
	case change.After != 0:
		return chmodFolder(change.Path, change.After)
	}
	if err := rmdir(change.Path); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return conflict(change.Path)
}

// checkMove has the profile allow each name below the source at both ends, since a move takes them all along.
func checkMove(change machine.LayoutChange, profile sandbox.Profile) error {
	from, to := change.From, change.Path
	info, err := os.Lstat(string(from))
	if isMissing(err) {
		return pathError("rename", from, unix.ENOENT)
	} else if err == nil && change.Identity != "" && change.Identity != tree.IdentityAt(from) {
		return conflict(from)
	}
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		err = profile.CheckLink(to)
	}
	if err == nil && profile.Confines() {
		_, err = listTree(from, info.Mode(), func(path machine.Path) error {
			return cmp.Or(profile.CheckWrite(path), profile.CheckWrite(to.Resolve(path.RelativeTo(from))))
		})
	}
	return err
}

func makeFolder(path machine.Path, mode fs.FileMode) error {
	if mode == machine.AnyFolder {
		return mkdir(path, fs.ModePerm)
	}
	if err := mkdir(path, 0o700); err != nil { // private until it has its own mode
		return err
	}
	return chmodFolder(path, mode)
}

func chmodFolder(path machine.Path, mode fs.FileMode) error {
	if mode == machine.AnyFolder {
		return nil
	}
	folder, err := openFolder(path)
	if errors.Is(err, fs.ErrPermission) { // its owner may still change its mode
		err = at("chmod", path, func(dir int, name string) error { return unix.Fchmodat(dir, name, 0o700, unix.AT_SYMLINK_NOFOLLOW) })
		if err == nil {
			folder, err = openFolder(path)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(folder.Chmod(mode&modeBits), folder.Close())
}
