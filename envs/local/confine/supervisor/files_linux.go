package supervisor

import (
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// We make the calls here if they are allowed and touch a delegated folder. Under Landlock the
// others continue, and it refuses or runs them, with the error that the caller expects.

func (s *supervisor) canWrite(f file) bool {
	if s.inSharedMemory(f.path) {
		return s.hasMade(&f.stat)
	}
	maker := s.Profile.MakerOf(f.path)
	return s.layoutOpens(f.path) && (maker == sandbox.ByCommand || maker != sandbox.ByUser && f.removed)
}

func (s *supervisor) layoutOpens(path machine.Path) bool {
	return s.isPrivate(path) || s.lookup.Access(path) == sandbox.CanWrite
}

// canAddTo reports whether a folder takes new files.
func (s *supervisor) canAddTo(dir file) bool {
	return s.canWrite(dir) || s.Profile.IsTemp(dir.path) && s.layoutOpens(dir.path)
}

// canChange reports whether an entry may be made, removed or replaced.
func (s *supervisor) canChange(e entry) bool {
	if s.inSharedMemory(e.path) {
		return s.canChangeShared(e) && !s.lookup.IsPinned(e.path)
	}
	maker := s.Profile.MakerOf(e.path)
	if maker == sandbox.ForUser {
		s.RefusedInTemp(e.path)
	}
	return s.canAddTo(e.dir) && s.layoutOpens(e.path) && maker.IsAgents() && !s.lookup.IsPinned(e.path)
}

// isDelegated reports whether Landlock leaves any of the paths to us.
func (s *supervisor) isDelegated(paths ...machine.Path) bool {
	return s.Mounted || slices.ContainsFunc(paths, s.inDeviceFolder) ||
		slices.ContainsFunc(s.Delegated, func(dir machine.Path) bool { return slices.ContainsFunc(paths, dir.Contains) })
}

// delegatedEntry returns the entry that r names if it is for us to change.
func (c *call) delegatedEntry(r reference) (entry, error) {
	e, err := c.entry(r)
	if err == nil && (!c.isDelegated(e.path) || !c.canChange(e)) {
		err = c.refusal()
	}
	return e, err
}

// newEntry is delegatedEntry for a call that creates it. Programs such as mkdir -p rely on EEXIST coming first.
func (c *call) newEntry(r reference, kind uint32) (entry, error) {
	e, err := c.delegatedEntry(r)
	if err == nil && (kind != unix.S_IFDIR && c.IsSetting(e.path, kind == unix.S_IFLNK) || c.isLinkInTemp(e, kind)) {
		err = c.refusal()
	}
	switch {
	case (err == nil && c.Sentry != nil || errors.Is(err, unix.EROFS)) && e.exists():
		err = unix.EEXIST
	case err == nil && kind != unix.S_IFDIR:
		err = c.admit(e.path, "", unix.S_IFLNK) // nothing can be drafted that mknod makes
	case err == nil:
		err = c.admit(e.path, "", kind)
	}
	return e, err
}

func (e entry) exists() bool {
	_, err := e.kind()
	return err == nil
}

func (c *call) mode(n int) uint32 { return uint32(uint16(c.rawArguments[n])) }

var ownUmask = sync.OnceValue(func() uint32 { return statusOf(os.Getpid()).umask() })

// create calls makeFile with the caller's umask applied to mode. The kernel applies ours
// too, which all threads share, so what only ours takes away is given back afterwards.
func (c *call) create(mode uint32, makeFile func(mode uint32) error, find func() (file, error)) error {
	theirs := c.status().umask()
	if theirs == ownUmask() {
		return makeFile(mode) // a folder's default ACL may overrule both
	}
	mode &^= theirs
	if err := makeFile(mode); err != nil || mode&ownUmask() == 0 {
		return err
	}
	if f, err := find(); err == nil && c.canWrite(f) && !c.isShared(f) {
		_ = c.change(f, func() error { return unix.Chmod(f.handle(), f.stat.Mode|mode&ownUmask()) }) // not every disk has modes
	}
	return nil
}

func (c *call) createEntry(e entry, mode uint32, makeFile func(mode uint32) error) error {
	return c.create(mode, func(mode uint32) error {
		return c.makeEntry(e, func() error { return makeFile(mode) })
	}, func() (file, error) { return c.walk(e.dir.fd, e.name, false) })
}

func (c *call) mkdir(r reference, mode uint32) error {
	e, err := c.newEntry(r, unix.S_IFDIR)
	if err != nil {
		return err
	}
	return c.createEntry(e, mode, func(mode uint32) error { return unix.Mkdirat(e.dir.fd, e.name, mode) })
}

func (c *call) mknod(r reference, mode uint32) error {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return unix.EPERM
	}
	e, err := c.newEntry(r, mode&unix.S_IFMT)
	if err != nil {
		return err
	}
	return c.createEntry(e, mode, func(mode uint32) error { return unix.Mknodat(e.dir.fd, e.name, mode, 0) })
}

func (c *call) symlink(r reference) error {
	e, err := c.newEntry(r, unix.S_IFLNK)
	if err != nil {
		return err
	}
	target, err := c.text(c.rawArguments[0])
	if err != nil {
		return err
	}
	return c.makeEntry(e, func() error { return unix.Symlinkat(target, e.dir.fd, e.name) })
}

func (c *call) unlink(r reference, flags int) error {
	e, err := c.delegatedEntry(r)
	if err != nil {
		return err
	}
	if c.isVacantShared(e) {
		return errContinue
	}
	if c.isVacantTemp(e) {
		return unix.ENOENT
	}
	return c.rearrange(func() error { return unix.Unlinkat(e.dir.fd, e.name, flags) }, e)
}

func (c *call) rename(from, to reference, flags int) error {
	source, err := c.entry(from)
	if err != nil {
		return err
	}
	target, err := c.entry(to)
	if err != nil {
		return err
	}
	// A whiteout is a device.
	if !c.isDelegated(source.path, target.path) || !c.canChange(source) || !c.canChange(target) || flags&unix.RENAME_WHITEOUT != 0 {
		return c.refusal()
	}
	if c.isVacantShared(source) {
		return errContinue
	}
	if c.isVacantTemp(source) {
		return unix.ENOENT
	}
	if flags&unix.RENAME_NOREPLACE == 0 && (c.isVacantTemp(target) || c.isVacantShared(target)) {
		if flags&unix.RENAME_EXCHANGE != 0 {
			return unix.ENOENT
		} else if err := c.move(source, target, flags|unix.RENAME_NOREPLACE); !errors.Is(err, unix.EEXIST) {
			return err
		} else if !c.canChange(target) { // somebody has just taken the name
			return c.refusal()
		}
	}
	return c.move(source, target, flags)
}

func (c *call) move(source, target entry, flags int) error {
	if c.Sentry != nil && !c.becomesSetting(source, target) {
		if done, err := c.screenRename(source, target, flags); done {
			return err
		}
	}
	return c.rearrange(func() error {
		if c.becomesSetting(source, target) || flags&unix.RENAME_EXCHANGE != 0 && c.becomesSetting(target, source) {
			return c.refusal()
		}
		return unix.Renameat2(source.dir.fd, source.name, target.dir.fd, target.name, uint(flags))
	}, source, target)
}

// isVacantTemp follows canChange. It reports a free name in a temporary folder, which a program of the user's may take at any moment.
func (s *supervisor) isVacantTemp(e entry) bool {
	return s.Profile.MakerOf(e.path) != sandbox.ByCommand
}

func (s *supervisor) becomesSetting(source, target entry) bool {
	kind, err := source.kind()
	return s.IsSetting(target.path, err != nil || kind != unix.S_IFREG) || s.isLinkInTemp(target, kind)
}

func (s *supervisor) isLinkInTemp(e entry, kind uint32) bool {
	refused := kind == unix.S_IFLNK && s.Profile.CheckLink(e.path) != nil
	if refused {
		s.RefusedInTemp(e.path)
	}
	return refused
}

func (c *call) link(from, to reference, flags int) error {
	if from = from.with(flags & unix.AT_EMPTY_PATH); flags&unix.AT_SYMLINK_FOLLOW == 0 {
		from = from.with(unix.AT_SYMLINK_NOFOLLOW)
	}
	source, err := c.file(from)
	if err != nil {
		return err
	}
	target, err := c.entry(to)
	switch {
	case err != nil:
		return err
	case !c.isDelegated(source.path, target.path) || !c.canChange(target) || c.IsSetting(target.path, source.kind() != unix.S_IFREG),
		c.isLinkInTemp(target, source.kind()):
		return c.refusal()
	case !c.canWrite(source) || c.IsSetting(source.path, false): // the new name would make it writable; with this error, programs copy it
		return unix.EXDEV
	}
	c.holdShape(source.path, target.path)
	if err := c.admit(target.path, "", source.kind()); err != nil {
		return err
	} else if c.Sentry.Screens(source.path) || c.Sentry.Screens(target.path) {
		return unix.EXDEV
	}
	if !c.isShared(source) {
		c.Author.Link(source.id())
	}
	return c.change(source, func() error {
		return c.Profile.Claiming(func() error {
			return unix.Linkat(unix.AT_FDCWD, source.handle(), target.dir.fd, target.name, unix.AT_SYMLINK_FOLLOW)
		}, target.path)
	})
}

func (c *call) truncate() error {
	f, err := c.file(c.path(0))
	if err != nil {
		return err
	}
	if !c.isDelegated(f.path) || !c.canWrite(f) || c.IsSetting(f.path, false) {
		return c.refusal()
	}
	if c.Sentry.Screens(f.path) {
		return unix.EACCES
	}
	if f, err = c.unshare(f); err != nil {
		return err
	}
	return c.change(f, func() error { return unix.Truncate(f.handle(), int64(c.rawArguments[1])) })
}
