package supervisor

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// The calls here continue unless they are allowed and touch a delegated folder.
// Landlock then refuses or runs them, with the error that the caller expects.

func (s *supervisor) canWrite(f file) bool {
	if s.inSharedMemory(f.path) {
		return s.hasMade(&f.stat)
	}
	return s.lookup.Access(f.path) == sandbox.CanWrite
}

// canChange reports whether an entry may be made, removed or replaced.
func (s *supervisor) canChange(e entry) bool {
	if s.inSharedMemory(e.path) {
		return s.canChangeShared(e) && !s.lookup.IsPinned(e.path)
	}
	return s.canWrite(e.dir) && s.lookup.Access(e.path) == sandbox.CanWrite && !s.lookup.IsPinned(e.path)
}

// isDelegated reports whether Landlock leaves any of the paths to us.
func (s *supervisor) isDelegated(paths ...machine.Path) bool {
	return slices.ContainsFunc(paths, s.inDeviceFolder) ||
		slices.ContainsFunc(s.Delegated, func(dir machine.Path) bool { return slices.ContainsFunc(paths, dir.Contains) })
}

// delegatedEntry returns the entry that r names if it is for us to change, and otherwise errContinue.
func (c *call) delegatedEntry(r reference) (entry, error) {
	e, err := c.entry(r)
	if err == nil && (!c.isDelegated(e.path) || !c.canChange(e)) {
		err = errContinue
	}
	return e, err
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
	if f, err := find(); err == nil && c.canWrite(f) {
		_ = unix.Chmod(f.handle(), f.stat.Mode|mode&ownUmask()) // not every disk has modes
	}
	return nil
}

func (c *call) createEntry(e entry, mode uint32, makeFile func(mode uint32) error) error {
	return c.create(mode, func(mode uint32) (err error) {
		if err = makeFile(mode); err == nil {
			c.noteEntry(e)
		}
		return err
	}, func() (file, error) { return c.walk(e.dir.fd, e.name, false) })
}

func (c *call) mkdir(r reference, mode uint32) error {
	e, err := c.delegatedEntry(r)
	if err != nil {
		return err
	}
	return c.createEntry(e, mode, func(mode uint32) error { return unix.Mkdirat(e.dir.fd, e.name, mode) })
}

func (c *call) mknod(r reference, mode uint32) error {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return errContinue
	}
	e, err := c.delegatedEntry(r)
	if err != nil {
		return err
	}
	return c.createEntry(e, mode, func(mode uint32) error { return unix.Mknodat(e.dir.fd, e.name, mode, 0) })
}

func (c *call) symlink(r reference) error {
	e, err := c.delegatedEntry(r)
	if err != nil {
		return err
	}
	target, err := c.text(c.rawArguments[0])
	if err != nil {
		return err
	}
	if err = unix.Symlinkat(target, e.dir.fd, e.name); err == nil {
		c.noteEntry(e)
	}
	return err
}

func (c *call) unlink(r reference, flags int) error {
	e, err := c.delegatedEntry(r)
	if err != nil {
		return err
	}
	if c.isVacantShared(e) {
		return errContinue
	}
	return unix.Unlinkat(e.dir.fd, e.name, flags)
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
		return errContinue
	}
	if c.isVacantShared(source) {
		return errContinue
	}
	if c.isVacantShared(target) {
		flags |= unix.RENAME_NOREPLACE
	}
	return unix.Renameat2(source.dir.fd, source.name, target.dir.fd, target.name, uint(flags))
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
	case !c.isDelegated(source.path, target.path) || !c.canChange(target):
		return errContinue
	case !c.canWrite(source): // the new name would make it writable; with this error, programs copy it
		return unix.EXDEV
	}
	return unix.Linkat(unix.AT_FDCWD, source.handle(), target.dir.fd, target.name, unix.AT_SYMLINK_FOLLOW)
}

func (c *call) truncate() error {
	f, err := c.file(c.path(0))
	if err != nil {
		return err
	}
	if !c.isDelegated(f.path) || !c.canWrite(f) {
		return errContinue
	}
	return unix.Truncate(f.handle(), int64(c.rawArguments[1]))
}
