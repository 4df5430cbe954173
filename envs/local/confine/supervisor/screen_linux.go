package supervisor

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file keeps a command from writing what the user's tools run unasked before the [guard.Sentry] has seen it.

// shaping keeps one command from making a git folder of the one in which another is opening a file named config.
var shaping sync.Mutex

// holdShape keeps what the sentry says about these paths true until the call is answered.
func (c *call) holdShape(paths ...machine.Path) {
	if c.Sentry != nil && !c.shapes && slices.ContainsFunc(paths, sandbox.ShapesGitFolder) {
		shaping.Lock()
		c.shapes = true
	}
}

// admit asks the sentry before an entry of this kind is made, or moved there from another path.
func (c *call) admit(path, from machine.Path, kind uint32) error {
	c.holdShape(path)
	mode := fs.ModeIrregular
	switch kind {
	case unix.S_IFDIR:
		mode = fs.ModeDir
	case unix.S_IFREG:
		mode = 0
	}
	err := c.Sentry.Admit(path, from, mode)
	if errors.Is(err, unix.EROFS) && !c.Mounted {
		return unix.EACCES // as Landlock says it
	}
	return err
}

// openDraft gives the command a nameless file in place of the one at path, which is f if it exists.
func (c *call) openDraft(path machine.Path, f *file, flags int, mode uint32) error {
	fd, err := unix.MemfdCreate("draft", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	content := os.NewFile(uintptr(fd), "draft")
	theirs, err := c.keep(unix.Open(handleOf(fd), flags&(unix.O_ACCMODE|unix.O_APPEND)|ourFlags, 0))
	if mode &= 0o777; err == nil {
		err = errors.Join(unix.Flock(theirs, unix.LOCK_SH), unix.Fchmod(fd, mode))
	}
	if err == nil && f != nil {
		err = startFrom(content, *f, flags)
	}
	if err != nil {
		_ = content.Close()
		return err
	}
	if err := c.Sentry.Draft(path, content, fs.FileMode(mode), f == nil); err != nil {
		return err
	}
	return c.give(theirs, flags)
}

// startFrom gives a draft what the command would find in f.
func startFrom(content *os.File, f file, flags int) error {
	source, err := os.OpenFile(f.handle(), os.O_RDWR|unix.O_NONBLOCK, 0) // so that its mode is heeded
	if err != nil {
		return err
	}
	defer source.Close()
	if flags&unix.O_TRUNC == 0 {
		_, err = io.Copy(content, source)
	}
	return err
}

// screenRename reports whether the rename has been dealt with.
func (c *call) screenRename(source, target entry, flags int) (done bool, err error) {
	c.holdShape(source.path, target.path)
	kind, err := source.kind()
	if err != nil {
		return true, err
	}
	if flags&unix.RENAME_EXCHANGE != 0 {
		other, err := target.kind()
		if err != nil {
			return true, err
		}
		if c.admit(target.path, source.path, kind) != nil || c.admit(source.path, target.path, other) != nil ||
			c.Sentry.Screens(source.path) || c.Sentry.Screens(target.path) {
			return true, unix.EINVAL // as on a disk that cannot exchange, so programs do without
		}
		return false, nil
	}
	switch err := c.admit(target.path, source.path, kind); {
	case err != nil:
		return true, err
	case kind != unix.S_IFREG:
		return false, nil
	case !c.Sentry.Screens(target.path):
		return c.Sentry.StandsIn(source.path), unix.EACCES // or an empty file would replace the target
	case flags&unix.RENAME_NOREPLACE != 0 && target.exists():
		return true, unix.EEXIST
	case source.path == target.path:
		return true, nil
	default:
		return true, c.Sentry.Replace(source.path, target.path)
	}
}

func (e entry) kind() (uint32, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(e.dir.fd, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat.Mode & unix.S_IFMT, err
}
