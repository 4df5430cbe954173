package hostfs

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Commit makes all the changes or none.
//
// It checks every file, writes each new version beside its target, and only
// then renames them into place, keeping the old versions until the last is in.
// So a full disk stops it before anything has changed, and a rollback needs no
// room. A journal lets the next process finish what a kill or a power cut left.
// Other commits, of any process, wait from the check to the end.
func (f *FS) Commit(changes []machine.Change, profile sandbox.Profile) error {
	f.commitMu.Lock()
	defer f.commitMu.Unlock()
	f.repair()
	unlock, err := lockFolders(machine.PathsOf(changes), f.lockWait)
	if err != nil {
		return err
	}
	defer unlock()
	return f.commitLocked(changes, profile.Using(f.Index).Resolve())
}

func (f *FS) commitLocked(changes []machine.Change, profile sandbox.Profile) error {
	tx, err := plan(changes, profile)
	if err != nil {
		return err
	}
	if len(tx.Steps) == 0 { // a file that is gone already still takes its empty folders along
		for _, change := range changes {
			prune(change.Path, prunable(change, profile))
		}
		return nil
	}
	tx.fault = f.fault
	journal, err := f.begin(tx)
	if err != nil {
		return err
	}
	defer journal.remove()
	return guard.Exempt(machine.PathsOf(changes), func() error {
		return tree.Exempt(tx.touched(), func() error {
			return profile.Claiming(func() error { return tx.run(journal) }, machine.PathsOf(changes)...)
		})
	})
}

// plan checks the changes against the profile and the disk, and turns them into steps.
func plan(changes []machine.Change, profile sandbox.Profile) (*transaction, error) {
	known := resolver{}
	current := make(map[machine.Path]*version, len(changes))
	moved := map[machine.Path]bool{}
	newDirs := map[machine.Path]bool{}
	removed := map[machine.Path]bool{} // in lower case
	for _, change := range changes {
		if change.Before != "" && change.After == nil {
			removed[change.Path.FoldName()] = true
		}
	}
	for _, change := range changes {
		if _, twice := current[change.Path]; twice || moved[change.From] {
			return nil, pathError("write", change.Path, Misuse("one commit names a file twice"))
		}
		found, err := check(change, known, profile)
		if err != nil {
			return nil, err
		}
		// On a disk that ignores case, a new name can lead to a file that is about to go.
		// If it is another file after all, the rename will refuse to replace it.
		if change.Before == "" && change.After != nil && removed[change.Path.FoldName()] {
			found = nil
		}
		if found.Sum() != change.Before {
			return nil, conflict(change.Path)
		}
		current[change.Path] = found
		if change.From != "" {
			moved[change.From] = true
		}
		if change.After != nil { // leave to write a file covers the folders that it needs
			for dir := change.Path.Dir(); !newDirs[dir] && !exists(dir); dir = dir.Dir() {
				newDirs[dir] = true
			}
		}
	}
	tx := &transaction{ID: rand.Text()[:12], Dirs: slices.Sorted(maps.Keys(newDirs))}
	var removals, writes []*step
	for _, change := range changes {
		old, source := current[change.Path], current[change.From]
		if change.From != "" && (source == nil || change.After == nil) {
			return nil, pathError("move", change.From, Misuse("the commit does not remove it"))
		}
		if source != nil && !source.canBecome(change.After) {
			source = nil
		}
		// Unless this is the same file before and after, the old one makes way.
		if old != nil && (change.From != "" || moved[change.Path] || !old.canBecome(change.After)) {
			removals = append(removals, &step{Path: change.Path, Before: old.sum, Prune: prunable(change, profile), old: old})
			old = nil
		}
		if after := change.After.Sum(); after != "" && after != old.Sum() {
			writes = append(writes, &step{Path: change.Path, Before: old.Sum(), After: after, content: change.After, old: old, like: cmp.Or(source, old)})
		}
	}
	tx.Steps = append(removals, writes...) //nolint:gocritic // removals is not used again
	return tx, nil
}

// check returns what a change would replace, if it may.
func check(change machine.Change, known resolver, profile sandbox.Profile) (*version, error) {
	dir, err := known.resolve(change.Path.Dir())
	if err != nil {
		return nil, err
	}
	if err := profile.CheckWrite(dir.path.Resolve(change.Path.Base())); err != nil {
		return nil, err
	}
	if err := profile.CheckLink(change.Path); err != nil && change.After != nil && change.After.Link {
		return nil, err
	}
	if change.After != nil && len(change.After.Data) > machine.MaxFileSize {
		return nil, pathError("write", change.Path, machine.ErrTooLarge)
	}
	if dir.path != change.Path.Dir() { // a link has taken the place of a folder
		return nil, conflict(change.Path)
	}
	return look(change.Path)
}

func prunable(change machine.Change, profile sandbox.Profile) (count int) {
	for dir := change.Path.Dir(); count < change.Prune && dir != "/" && profile.CheckWrite(dir) == nil; dir = dir.Dir() {
		count++
	}
	return count
}

func conflict(path machine.Path) error { return pathError("write", path, machine.ErrConflict) }

// A version is a file or link as it was found.
type version struct {
	machine.Content
	path machine.Path
	sum  machine.Sum
	info fs.FileInfo
}

// look returns what is at path, or nil if nothing is.
func look(path machine.Path) (*version, error) {
	found := &version{path: path}
	var err error
	switch found.info, err = os.Lstat(string(path)); {
	case isMissing(err):
		return nil, nil
	case err != nil:
	case found.info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(string(path))
		found.Data, found.Link = []byte(target), true
	case !found.info.Mode().IsRegular():
		err = ErrNotRegular
	case found.info.Size() > machine.MaxFileSize:
		err = machine.ErrTooLarge
	default:
		found.Data, found.info, err = readRegular(path, 0, machine.MaxFileSize+1)
	}
	if err != nil {
		return nil, pathError("read", path, err)
	}
	found.sum = found.Content.Sum()
	return found, nil
}

// Sum is that of the Content, computed once.
func (v *version) Sum() machine.Sum {
	if v == nil {
		return ""
	}
	return v.sum
}

func (v *version) stat() *syscall.Stat_t { return v.info.Sys().(*syscall.Stat_t) }

// canBecome reports whether after differs from the file v in its data at most.
func (v *version) canBecome(after *machine.Content) bool {
	return after != nil && !after.Link && !v.Link && (after.Mode == 0 || after.Mode == v.info.Mode()&modeBits)
}

func hardLinked(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

// unchanged is the last, quick check before v is replaced.
func (v *version) unchanged() error {
	now, err := os.Lstat(string(v.path))
	if err != nil && !isMissing(err) {
		return fmt.Errorf("checking again: %w", err)
	}
	if err != nil || !os.SameFile(v.info, now) || now.Size() != v.info.Size() || !now.ModTime().Equal(v.info.ModTime()) {
		return conflict(v.path)
	}
	return nil
}
