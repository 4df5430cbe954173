package hostfs

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// stagingLifetime is how long a copy that was cut off can be resumed. After that, the next copy into its folder removes it.
const stagingLifetime = 24 * time.Hour

// A Reception is a copy that is arriving. It is put together in a staging folder on the
// same disk, and moved into place once it is whole.
type Reception struct {
	root    machine.Path
	entries []transfer.Entry
	profile sandbox.Profile
	staging machine.Path
	// attempt is this attempt's folder in staging. The next one renames it, which stops this one if it still runs.
	attempt machine.Path
	// Written are the paths that it makes or replaces, which a folder that is there already is not.
	Written []machine.Path
	// Offset is how much of the content an earlier attempt has left.
	Offset int64
}

// Receive checks that entries may be put at root, and makes their staging folder.
// With resume it keeps what is in there.
func (a Access) Receive(root machine.Path, entries []transfer.Entry, resume bool) (*Reception, error) {
	if err := transfer.Check(entries); err != nil {
		return nil, err
	}
	found, err := a.find(root)
	if err != nil {
		return nil, err
	} else if found.path != root {
		return nil, conflict(root)
	}
	r := &Reception{root: root, entries: entries, profile: a.profile}
	moves, err := r.moves()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := entry.Name.In(root)
		if entry.Kind == transfer.Folder && exists(path) {
			continue
		} else if err := a.profile.CheckWrite(path); err != nil {
			return nil, err
		} else if err := a.profile.CheckLink(path); err != nil && entry.Kind == transfer.Link {
			return nil, err
		}
		r.Written = append(r.Written, path)
	}
	folder := root
	if len(moves) > 0 && moves[0].Name == transfer.Top {
		for range found.missingDirs + 1 {
			folder = folder.Dir()
		}
	}
	r.staging = folder.Resolve(transfer.StagingName(root, entries))
	sweepStaging(folder)
	r.attempt = r.staging.Resolve(rand.Text())
	return r, pathError("write", folder, r.begin(resume))
}

// begin takes over the folder of an earlier attempt, or makes an empty one.
func (r *Reception) begin(resume bool) error {
	if err := mkdir(r.staging, 0o700); errors.Is(err, fs.ErrExist) {
		if info, err := os.Lstat(string(r.staging)); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			return fmt.Errorf("%s belongs to another user: %w", r.staging.Base(), fs.ErrPermission)
		}
	} else if err != nil {
		return err
	}
	earlier, _ := readDir(r.staging, 1, fs.DirEntry.IsDir) // mkdir reports what is wrong
	if len(earlier) > 0 && rename(r.staging.Resolve(earlier[0].Name()), r.attempt) == nil {
		if resume && r.measure() {
			return nil
		}
		_ = removeAll(r.attempt)
	}
	return mkdir(r.attempt, 0o700)
}

func sweepStaging(folder machine.Path) {
	names, _ := readDir(folder, transfer.MaxEntries, func(name fs.DirEntry) bool { return name.IsDir() && transfer.IsStaging(name.Name()) })
	for _, name := range names {
		if info, err := name.Info(); err == nil && time.Since(info.ModTime()) > stagingLifetime {
			_ = removeAll(folder.Resolve(name.Name()))
		}
	}
}

// Discard removes what is left in the staging folder.
func (r *Reception) Discard() {
	_ = removeAll(r.attempt)
	_ = rmdir(r.staging) // unless another attempt is using it
}

func (r *Reception) staged(name transfer.Name) machine.Path {
	return name.In(r.attempt.Resolve("copy"))
}

// measure finds the Offset, and reports whether there is anything to go on from.
func (r *Reception) measure() bool {
	for _, entry := range r.entries {
		if entry.Kind != transfer.File {
			continue
		}
		info, err := os.Lstat(string(r.staged(entry.Name)))
		if err != nil || !info.Mode().IsRegular() {
			break
		}
		if r.Offset += min(info.Size(), entry.Size); info.Size() < entry.Size {
			break
		}
	}
	return r.Offset > 0
}

// moves returns the entries that one rename each puts in place, and fails if the destination is not as the entries expect.
func (r *Reception) moves() (moves []transfer.Entry, err error) {
	merged := map[transfer.Name]bool{} // the folders that are there already
	for _, entry := range r.entries {
		if entry.Name != transfer.Top && !merged[entry.Name.Dir()] {
			continue // it moves with its folder
		}
		path := entry.Name.In(r.root)
		switch old, err := describeEntry(path); {
		case err != nil:
			return nil, err
		case old.Kind == transfer.Folder && entry.Kind == transfer.Folder:
			merged[entry.Name] = true
		case old.Stamp != entry.Replaces || old.Kind == transfer.Folder || old.Kind == transfer.Special:
			return nil, conflict(path)
		default:
			moves = append(moves, entry)
		}
	}
	return moves, nil
}

// Commit gives the staged entries their real names. A new file or folder takes one rename.
// With a shelfID, what they replace is kept there as far as there is room, which [Access.Settle] tells.
func (r *Reception) Commit(shelfID string) error {
	return r.profile.Claiming(func() error { return r.commit(shelfID) }, r.Written...)
}

func (r *Reception) commit(shelfID string) error {
	moves, err := r.moves()
	if err != nil {
		return err
	} else if err := mkdirAll(r.root.Dir()); err != nil {
		return err
	}
	if s, err := findShelf(shelfID); err == nil {
		for _, entry := range moves {
			if entry.Replaces != "" {
				_ = s.keep(entry.Name.In(r.root))
			}
		}
	}
	moved := map[transfer.Name]bool{}
	for i, entry := range moves {
		move := renameNew
		if entry.Replaces != "" {
			move = rename
		}
		if err := move(r.staged(entry.Name), entry.Name.In(r.root)); err != nil && i > 0 {
			return fmt.Errorf("%w: %d of %d were in place, each of them whole: %w", machine.ErrUncertain, i, len(moves), err)
		} else if err != nil {
			return err
		}
		moved[entry.Name] = true
	}
	if err := r.restrict(moved); err != nil {
		return fmt.Errorf("the copy is in place, but not with all its modes, so %w: %w", machine.ErrUncertain, err)
	}
	return nil
}

// restrict takes back what stagedMode added, from the moved entries and all in them.
func (r *Reception) restrict(moved map[transfer.Name]bool) error {
	for _, entry := range r.entries {
		moved[entry.Name] = moved[entry.Name] || moved[entry.Name.Dir()]
	}
	for _, entry := range slices.Backward(r.entries) {
		if !moved[entry.Name] || entry.Kind == transfer.Link || entry.Mode == stagedMode(entry) {
			continue
		}
		file, err := open(entry.Name.In(r.root), os.O_RDONLY, 0)
		if err == nil {
			err = cmp.Or(file.Chmod(entry.Mode), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
