package hostfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// The calls in this file take resolved paths and follow no link in them.
// An os.Root would not do: it follows links that stay inside it, such as one
// from a workspace into its own .git.

// at runs call on the last element of path, relative to the folder that holds it.
func at(op string, path machine.Path, call func(dir int, name string) error) error {
	var dir int
	err := uninterrupted(func() (err error) {
		dir, err = openDir(path.Dir())
		return err
	})
	if err != nil {
		return pathError(op, path, err)
	}
	defer unix.Close(dir) //nolint:errcheck // nothing was written through it
	return pathError(op, path, uninterrupted(func() error { return call(dir, path.Base()) }))
}

// between is at for the calls that take two paths.
func between(op string, from, to machine.Path, call func(fromDir int, fromName string, toDir int, toName string) error) error {
	return at(op, to, func(toDir int, toName string) error {
		return at(op, from, func(fromDir int, fromName string) error { return call(fromDir, fromName, toDir, toName) })
	})
}

// uninterrupted repeats a call that a signal cut short, as happens on FUSE and NFS.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// open does not block, even on a pipe.
func open(path machine.Path, flag int, mode fs.FileMode) (file *os.File, err error) {
	err = at("open", path, func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, flag|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, uint32(mode.Perm()))
		if err == nil {
			file = os.NewFile(uintptr(fd), string(path))
		}
		return err
	})
	return file, err
}

func openRegular(path machine.Path, flag int) (*os.File, fs.FileInfo, error) {
	file, err := open(path, flag, defaultMode)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = pathError("open", path, ErrNotRegular)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func writable(path machine.Path) error {
	return at("write", path, func(dir int, name string) error { return unix.Faccessat(dir, name, unix.W_OK, 0) })
}

func readable(path machine.Path) bool { return unix.Access(string(path), unix.R_OK) == nil }

func mkdir(path machine.Path, mode fs.FileMode) error {
	return at("mkdir", path, func(dir int, name string) error { return unix.Mkdirat(dir, name, uint32(mode.Perm())) })
}

func rmdir(path machine.Path) error {
	return at("remove", path, func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
}

func unlink(path machine.Path) error {
	return at("remove", path, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
}

func symlink(target string, path machine.Path) error {
	return at("symlink", path, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
}

func hardLink(from, to machine.Path) error {
	return between("link", from, to, func(fromDir int, fromName string, toDir int, toName string) error {
		return unix.Linkat(fromDir, fromName, toDir, toName, 0)
	})
}

func rename(from, to machine.Path) error { return between("rename", from, to, unix.Renameat) }

// renameNew is rename, but fails with fs.ErrExist rather than replace anything.
func renameNew(from, to machine.Path) error {
	err := between("rename", from, to, renameatExclusive)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// NFS and some others cannot do both in one step.
	if exists(to) {
		return pathError("rename", to, unix.EEXIST)
	}
	return rename(from, to)
}

func exists(path machine.Path) bool {
	_, err := os.Lstat(string(path))
	return !isMissing(err)
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}
