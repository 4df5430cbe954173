package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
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
	kind   fs.FileMode // the type of file that is there
	// store marks a credential store. Unlike other hidden folders it does not pass
	// for empty, so that a program which wants it fails with an error that says why.
	store bool
	// moved marks a store that only a variable names, such as a project's own KUBECONFIG.
	moved bool
}

// A layout is a resolved Profile in the form that the back ends enforce: rules
// over a readable root, each after those for the folders above it.
type layout []rule

// newLayout also hides the given sockets.
func newLayout(p Profile, sockets []machine.Path) (layout, error) {
	secrets, err := expandGlobs("deny_read", p.DenyRead)
	if err != nil {
		return nil, err
	}
	opened, err := p.openedCredentials()
	if err != nil {
		return nil, err
	}
	paths := slices.Concat(p.Writable, p.ReadOnly, p.reserved, p.credentials.paths, opened, secrets, sockets)
	for _, dir := range p.reserved {
		paths = append(paths, published(dir)...)
	}
	for _, dir := range unbornFolders() {
		if dir = followLinks(dir); deepest(p.Writable, dir) != "" && !p.isReserved(dir.Dir()) {
			_ = os.MkdirAll(string(dir), 0o700) // or a command could be the first to create it
		}
	}
	closed := closedFolders(paths)
	paths, secrets = slices.Concat(paths, closed), slices.Concat(secrets, sockets, closed)
	slices.SortFunc(paths, func(a, b machine.Path) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })

	var l layout
	for _, path := range slices.Compact(paths) {
		r := rule{path: path}
		switch {
		case p.CheckRead(path) != nil || deepest(secrets, path) != "":
			r.access = hidden
			r.store = deepest(secrets, path) == "" && p.WithCredentials().CheckRead(path) == nil
			r.moved = r.store && slices.Contains(p.credentials.moved, path)
		case p.CheckWrite(path) == nil:
			r.access = writable
		}
		above := l.ruleFor(path)
		info, err := os.Lstat(string(path))
		if err != nil || info.Mode().Type() == fs.ModeSymlink || r.access == above.access {
			continue
		}
		if r.kind = info.Mode().Type(); above.access == writable {
			l = append(l, pins(above.path, path.Dir())...)
		}
		l = append(l, r)
	}
	return l, nil
}

// openedCredentials returns what AllowRead matches inside the stores. It searches nowhere else.
func (p Profile) openedCredentials() ([]machine.Path, error) {
	return expandGlobs("allow_read", slices.DeleteFunc(slices.Clone(p.AllowRead), func(glob string) bool {
		fixed, _ := splitGlob(glob)
		return !p.credentials.hold(fixed)
	}))
}

// closedFolders returns the user's own folders whose mode keeps one of paths from
// being looked at. A command could open them again, so they are hidden whole.
func closedFolders(paths []machine.Path) (closed []machine.Path) {
	for _, path := range paths {
		dir := path
		for dir != dir.Dir() && isOutOfSight(dir) {
			dir = dir.Dir()
		}
		if dir != path && isOurs(dir) {
			closed = appendNew(closed, dir)
		}
	}
	return closed
}

func isOutOfSight(path machine.Path) bool {
	_, err := os.Lstat(string(path))
	return errors.Is(err, fs.ErrPermission)
}

func isOurs(path machine.Path) bool {
	var stat unix.Stat_t
	return unix.Lstat(string(path), &stat) == nil && int(stat.Uid) == os.Geteuid()
}

// pins returns a rule for each folder from below root down to dir. A folder
// with a rule cannot be renamed, which would carry off what is protected in it.
func pins(root, dir machine.Path) layout {
	if dir == root {
		return nil
	}
	return append(pins(root, dir.Dir()), rule{path: dir, access: writable, kind: fs.ModeDir})
}

// ruleFor returns the rule that governs path.
func (l layout) ruleFor(path machine.Path) rule {
	for _, r := range slices.Backward(l) {
		if r.path.Contains(path) {
			return r
		}
	}
	return rule{path: "/", kind: fs.ModeDir}
}

// removeLitter deletes the empty files that bwrap makes to mount on, where a
// socket went away a moment before. They would keep its server from restarting.
func (l layout) removeLitter() {
	for _, r := range l {
		if r.kind != fs.ModeSocket {
			continue
		}
		if info, err := os.Lstat(string(r.path)); err == nil && info.Mode() == 0o444 && info.Size() == 0 {
			_ = os.Remove(string(r.path))
		}
	}
}
