package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"agent-sidecar/internal/machine"
)

// The limits on expanding deny_read, which happens before every command.
const (
	maxHiddenPaths   = 1000
	maxSearchedNames = 1_000_000
)

type access int

const (
	readable access = iota
	writable
	hidden
)

// A rule sets the access to an existing path and all below it.
type rule struct {
	path   machine.Path
	access access
	dir    bool
	socket bool
}

// A layout is a resolved Profile in the form that the back ends enforce: rules
// over a readable root, each after those for the folders above it.
type layout []rule

func newLayout(p *Profile) (layout, error) {
	secrets, err := expandGlobs(p.DenyRead)
	if err != nil {
		return nil, err
	}
	paths := slices.Concat(p.Writable, p.ReadOnly, p.reserved, secrets)
	for _, dir := range p.reserved {
		paths = append(paths, published(dir)...)
	}
	for _, dir := range unbornFolders() {
		if dir = followLinks(dir); deepest(p.Writable, dir) != "" && !p.isReserved(dir.Dir()) {
			_ = os.MkdirAll(string(dir), 0o700) // or a command could be the first to create it
		}
	}
	slices.SortFunc(paths, func(a, b machine.Path) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })

	var l layout
	for _, path := range slices.Compact(paths) {
		r := rule{path: path}
		switch {
		case p.CheckRead(path) != nil || deepest(secrets, path) != "":
			r.access = hidden
		case p.CheckWrite(path) == nil:
			r.access = writable
		}
		above := l.ruleFor(path)
		info, err := os.Lstat(string(path))
		if err != nil || info.Mode().Type() == fs.ModeSymlink || r.access == above.access {
			continue
		}
		if r.dir = info.IsDir(); above.access == writable {
			l = append(l, pins(above.path, path.Dir())...)
		}
		l = append(l, r)
	}
	return l, nil
}

// pins returns a rule for each folder from below root down to dir. A folder
// with a rule cannot be renamed, which would carry off what is protected in it.
func pins(root, dir machine.Path) layout {
	if dir == root {
		return nil
	}
	return append(pins(root, dir.Dir()), rule{path: dir, access: writable, dir: true})
}

// ruleFor returns the rule that governs path.
func (l layout) ruleFor(path machine.Path) rule {
	for _, r := range slices.Backward(l) {
		if r.path.Contains(path) {
			return r
		}
	}
	return rule{path: "/", dir: true}
}

// removeLitter deletes the empty files that bwrap makes to mount on, where a
// socket went away a moment before. They would keep its server from restarting.
func (l layout) removeLitter() {
	for _, r := range l {
		if !r.socket {
			continue
		}
		if info, err := os.Lstat(string(r.path)); err == nil && info.Mode() == 0o444 && info.Size() == 0 {
			_ = os.Remove(string(r.path))
		}
	}
}

// expandGlobs returns what the globs match now, with links followed.
func expandGlobs(globs []string) (paths []machine.Path, err error) {
	searched := 0
	for _, glob := range globs {
		fixed, pattern := splitGlob(glob)
		if pattern == "" {
			paths = append(paths, followLinks(fixed))
			continue
		}
		err := doublestar.GlobWalk(countingFS{os.DirFS(string(fixed)), &searched}, pattern, func(name string, _ fs.DirEntry) error {
			if paths = append(paths, followLinks(fixed.Resolve(name))); len(paths) > maxHiddenPaths {
				return fmt.Errorf("matches more than %d paths; name their folders instead", maxHiddenPaths)
			}
			return nil
		}, doublestar.WithNoFollow())
		if searched > maxSearchedNames {
			err = fmt.Errorf("has to search more than %d files; start it in a smaller folder", maxSearchedNames)
		}
		if err != nil {
			return nil, fmt.Errorf("deny_read entry %s: %w", glob, err)
		}
	}
	return paths, nil
}

// countingFS stops listing folders once too many names have been seen.
type countingFS struct {
	fs.FS
	seen *int
}

func (c countingFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(c.FS, name) }

func (c countingFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if *c.seen > maxSearchedNames {
		return nil, nil
	}
	entries, err := fs.ReadDir(c.FS, name)
	*c.seen += len(entries)
	return entries, err
}
