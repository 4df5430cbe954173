package tree

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// Listing returns all that is in the folder at path, of which now is a fresh stat, if the index is sure of it.
// It relies on no event: a name cannot come or go without changing its folder's stamp.
func (x *Index) Listing(path machine.Path, now *unix.Stat_t) (listing []fs.DirEntry, sure bool) {
	if !x.mu.TryLock() { // reading the folder is quicker than waiting for a scan
		return nil, false
	}
	defer x.mu.Unlock()
	for _, r := range x.roots {
		// A root has events only on disks that are known to keep their stamps.
		if !r.path.Contains(path) || !r.isReady() || r.events == nil {
			continue
		}
		if f := r.folderAt(path); f != nil && f.wholeAt == stampOf(now) {
			names := make([]listed, len(f.entries))
			listing = make([]fs.DirEntry, len(names))
			for i := range names {
				names[i] = listed{dir: path, name: f.entries[i].name, kind: f.entries[i].stamp.kind()}
				listing[i] = &names[i]
			}
			return listing, true
		}
	}
	return nil, false
}

func (r *root) folderAt(path machine.Path) *folder {
	f := r.top
	if path == r.path {
		return f
	}
	for name := range strings.SplitSeq(path.RelativeTo(r.path), "/") {
		e := f.find(name)
		if e == nil || e.folder == nil {
			return nil
		}
		f = e.folder
	}
	return f
}

// noteWhole records whether f has an entry of a known kind for each of its names. It had the stamp before it was listed.
func (s *scan) noteWhole(f *folder, before stamp, names int) {
	if len(f.entries) != names || s.overfull.Load() {
		return
	}
	for i := range f.entries {
		if f.entries[i].stamp.kind() == fs.ModeIrregular {
			return
		}
	}
	if f.complete = true; !before.racyAt(s.began) {
		f.wholeAt = before
	}
}

func (s stamp) kind() fs.FileMode {
	switch {
	case s.is(unix.S_IFREG):
		return 0
	case s.is(unix.S_IFDIR):
		return fs.ModeDir
	case s.is(unix.S_IFLNK):
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}

// listed is a name as an fs.DirEntry.
type listed struct {
	dir  machine.Path
	name string
	kind fs.FileMode
}

func (l *listed) Name() string               { return l.name }
func (l *listed) IsDir() bool                { return l.kind.IsDir() }
func (l *listed) Type() fs.FileMode          { return l.kind }
func (l *listed) Info() (fs.FileInfo, error) { return os.Lstat(string(l.dir.Resolve(l.name))) }
