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

// Access is what a command may do with a path.
type Access int

// The kinds of Access.
const (
	CanRead Access = iota
	CanWrite
	Hidden
)

// A Rule sets the access to an existing path and all below it.
type Rule struct {
	Path   machine.Path
	Access Access
	Kind   fs.FileMode // the type of file that is there
	// Store marks a credential store. Unlike other hidden folders it does not pass
	// for empty, so that a program which wants it fails with an error that says why.
	Store bool
	// Pin marks a writable folder on the way to a Trigger, whose rule only keeps it from being moved.
	Pin bool
}

// A Layout is a resolved Profile in the form that the back ends enforce: rules
// over a readable root, each after those for the folders above it.
type Layout []Rule

// Layout needs p to be resolved. It also hides the given sockets.
func (p Profile) Layout(sockets []machine.Path) (Layout, error) {
	secrets, err := expandGlobs("deny_read", p.DenyRead, p.index)
	if err != nil {
		return nil, err
	}
	opened, err := p.openedCredentials()
	if err != nil {
		return nil, err
	}
	triggers := p.shielded()
	triggers = append(triggers, p.writableAliases(readMounts(), triggers)...)
	p.ReadOnly = slices.Concat(p.ReadOnly, triggers)
	paths := slices.Concat(p.Writable, p.ReadOnly, p.reserved, p.credentials.paths, opened, secrets, sockets)
	for _, dir := range p.reserved {
		paths = append(paths, published(dir)...)
	}
	for _, dir := range unbornFolders() {
		if dir = FollowLinks(dir); deepest(p.Writable, dir) != "" && !p.isReserved(dir.Dir()) {
			_ = os.MkdirAll(string(dir), 0o700) // or a command could be the first to create it
		}
	}
	closed := closedFolders(paths)
	paths, secrets = slices.Concat(paths, closed), slices.Concat(secrets, sockets, closed)
	slices.SortFunc(paths, func(a, b machine.Path) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })

	var l Layout
	for _, path := range slices.Compact(paths) {
		r := Rule{Path: path}
		switch {
		case p.CheckRead(path) != nil || deepest(secrets, path) != "":
			r.Access = Hidden
			r.Store = deepest(secrets, path) == "" && p.WithCredentials().CheckRead(path) == nil
		case p.checkFolders(path) == nil && !slices.Contains(triggers, path):
			r.Access = CanWrite
		}
		above := l.RuleFor(path)
		info, err := os.Lstat(string(path))
		if err != nil || info.Mode().Type() == fs.ModeSymlink || r.Access == above.Access {
			continue
		}
		if r.Kind = info.Mode().Type(); above.Access == CanWrite {
			l = append(l, pins(above.Path, path.Dir(), slices.Contains(triggers, path))...)
		}
		l = append(l, r)
	}
	return l, nil
}

// openedCredentials returns what AllowRead matches inside the stores. It searches nowhere else.
func (p Profile) openedCredentials() ([]machine.Path, error) {
	return expandGlobs("allow_read", slices.DeleteFunc(slices.Clone(p.AllowRead), func(glob string) bool {
		fixed, _ := SplitGlob(glob)
		return !p.credentials.hold(fixed)
	}), nil)
}

// closedFolders returns the user's own folders whose mode keeps one of paths from
// being looked at. A command could open them again, so they are hidden whole.
func closedFolders(paths []machine.Path) (closed []machine.Path) {
	for _, path := range paths {
		dir := path
		for dir != dir.Dir() && isOutOfSight(dir) {
			dir = dir.Dir()
		}
		if dir != path && IsOurs(dir) {
			closed = appendNew(closed, dir)
		}
	}
	return closed
}

func isOutOfSight(path machine.Path) bool {
	_, err := os.Lstat(string(path))
	return errors.Is(err, fs.ErrPermission)
}

// IsOurs reports whether this process's user owns path.
func IsOurs(path machine.Path) bool {
	var stat unix.Stat_t
	return unix.Lstat(string(path), &stat) == nil && int(stat.Uid) == os.Geteuid()
}

// pins returns a rule for each folder from below root down to dir. A folder
// with a rule cannot be renamed, which would carry off what is protected in it.
func pins(root, dir machine.Path, forTrigger bool) Layout {
	if dir == root {
		return nil
	}
	return append(pins(root, dir.Dir(), forTrigger), Rule{Path: dir, Access: CanWrite, Kind: fs.ModeDir, Pin: forTrigger})
}

// RuleFor returns the rule that governs path.
func (l Layout) RuleFor(path machine.Path) Rule {
	for _, r := range slices.Backward(l) {
		if r.Path.Contains(path) {
			return r
		}
	}
	return Rule{Path: "/", Kind: fs.ModeDir}
}
