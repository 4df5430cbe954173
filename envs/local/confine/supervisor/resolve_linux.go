package supervisor

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

const maxLinks = 40 // as in the kernel

// A reference is how a call names a file.
type reference struct {
	dir   int // a descriptor of the caller's, or AT_FDCWD
	text  string
	flags int   // AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH
	err   error // from reading text
}

// path reads argument n as a path.
func (c *call) path(n int) reference {
	text, err := c.text(c.rawArguments[n])
	return reference{dir: unix.AT_FDCWD, text: text, err: err}
}

// pathAt reads argument n as a folder, and the next as a path that starts there.
func (c *call) pathAt(n int) reference {
	r := c.path(n + 1)
	r.dir = c.argument(n)
	return r
}

// descriptor reads the first argument as an open file.
func (c *call) descriptor() reference {
	if c.argument(0) < 0 {
		return reference{err: unix.EBADF}
	}
	return reference{dir: c.argument(0), flags: unix.AT_EMPTY_PATH}
}

// pathOrDescriptor is for the calls that take a null path for the descriptor itself.
func (c *call) pathOrDescriptor() reference {
	if c.rawArguments[1] == 0 {
		return c.descriptor()
	}
	return c.pathAt(0)
}

func (r reference) with(flags int) reference {
	r.flags |= flags
	return r
}

// A file is our own handle on what a call names. Renames cannot change the access
// to it, since they stay within writable folders and move nothing that has a rule.
type file struct {
	fd   int
	path machine.Path // without links; it is relative for a pipe or a socket
	stat unix.Stat_t
	// removed says that it no longer has this path.
	removed bool
}

// handle is a path that leads to exactly this file, even if that is a link.
func (f file) handle() string { return handleOf(f.fd) }

func handleOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (f file) kind() uint32 { return f.stat.Mode & unix.S_IFMT }

// isNameless reports whether f is on no disk, as a pipe is.
func (f file) isNameless() bool {
	return !strings.HasPrefix(string(f.path), "/") || f.stat.Nlink == 0 && strings.HasPrefix(string(f.path), "/memfd:")
}

func describe(fd int) (file, error) {
	f := file{fd: fd}
	// In this order, a name that is removed meanwhile shows either in the count of links or in the path.
	if err := unix.Fstat(fd, &f.stat); err != nil {
		return f, err
	}
	path, err := readlink(unix.AT_FDCWD, f.handle())
	if err != nil {
		return f, err
	}
	// The kernel adds this to the name of a removed file, and a real name may end with it too.
	if former, marked := strings.CutSuffix(path, " (deleted)"); marked {
		var named unix.Stat_t
		if unix.Lstat(path, &named) != nil || named.Dev != f.stat.Dev || named.Ino != f.stat.Ino {
			path, f.removed = former, true
		}
	}
	f.path = machine.Path(path)
	return f, nil
}

func readlink(dir int, name string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buffer[:])
	if err != nil {
		return "", err
	}
	return string(buffer[:n]), nil
}

// start opens the folder at which r begins.
func (c *call) start(r reference) (int, error) {
	switch {
	case r.err != nil:
		return -1, r.err
	case r.text == "" && r.flags&unix.AT_EMPTY_PATH == 0:
		return -1, unix.ENOENT
	case strings.HasPrefix(r.text, "/"):
		return unix.AT_FDCWD, nil
	case r.dir == unix.AT_FDCWD:
		return c.openProc("cwd", unix.O_PATH)
	}
	fd, err := c.openProc("fd/"+strconv.Itoa(r.dir), unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return fd, err
}

// file finds the existing file that r names.
func (c *call) file(r reference) (file, error) {
	dir, err := c.start(r)
	if err != nil {
		return file{}, err
	}
	return c.walk(dir, r.text, r.flags&unix.AT_SYMLINK_NOFOLLOW == 0)
}

// walk follows a path from dir as the caller would. The kernel cannot be left to
// follow links, because any of them may lead through /proc/self, which would be us.
func (c *call) walk(dir int, path string, followLast bool) (file, error) {
	direct := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !followLast {
		direct.Flags |= unix.O_NOFOLLOW
	}
	for links := 0; path != ""; links++ {
		var err error
		if c.Mounted && path[0] == '/' { // it starts at the caller's root, and not at ours
			if dir, err = c.openProc("root", unix.O_PATH); err != nil {
				return file{}, err
			}
			path = "." + path
		}
		fd, err := c.keep(unix.Openat2(dir, path, &direct))
		if err == nil {
			return describe(fd)
		}
		if !errors.Is(err, unix.ELOOP) || links == maxLinks {
			return file{}, err
		}
		if dir, path, err = c.passLink(dir, path); err != nil {
			return file{}, err
		}
	}
	return describe(dir)
}

// passLink goes along path to its first link, and returns where and how the way goes on.
func (c *call) passLink(dir int, path string) (int, string, error) {
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		target, linkErr := readlink(dir, path[:end])
		if errors.Is(linkErr, unix.EINVAL) { // not a link
			continue
		}
		parent, name := splitLast(path[:end])
		dir, err := c.keep(unix.Openat2(dir, parent, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}))
		if err != nil {
			return -1, "", err
		}
		switch inProc := isProc(dir); {
		case inProc && (name == "self" || name == "thread-self"): // in a sandbox's own /proc, we cannot even read these
			return dir, c.selfIn(name) + path[end:], nil
		case inProc && linkErr == nil:
			return c.passProcLink(dir, name, target, path[end:])
		default:
			return dir, target + path[end:], linkErr
		}
	}
	return dir, path, nil // the link has just gone
}

func (c *call) passProcLink(dir int, name, target, rest string) (int, string, error) {
	folder, err := describe(dir)
	if err != nil {
		return -1, "", err
	}
	switch owner := procOwner(folder.path); {
	case owner == 0:
		return dir, target + rest, nil
	case c.Mounted && owner <= firstProcess, !c.Mounted && !c.owns(owner):
		return -1, "", unix.EACCES
	}
	// A process's links, such as fd/1, lead to a file and not to a path.
	dir, err = c.keep(unix.Openat(dir, name, unix.O_PATH|unix.O_CLOEXEC, 0))
	if rest != "" {
		rest = "." + rest
	}
	return dir, rest, err
}

func isProc(fd int) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(fd, &disk) != nil || disk.Type == unix.PROC_SUPER_MAGIC
}

// procOwner returns the process that a path in a proc file system is about: 0 for
// none, and -1 if it cannot be told, as in one that is mounted elsewhere.
func procOwner(path machine.Path) int {
	if !ProcFolder.Contains(path) {
		return -1
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(string(path), "/proc/"), "/")
	pid, _ := strconv.Atoi(first)
	return pid
}

// splitLast leaves any closing slashes on the name, where they mean that it must be a folder.
func splitLast(path string) (parent, name string) {
	i := strings.LastIndexByte(strings.TrimRight(path, "/"), '/') + 1
	return path[:i] + ".", path[i:]
}

// An entry is a name in a folder. It need not exist.
type entry struct {
	dir  file
	name string
	path machine.Path
}

func (c *call) entry(r reference) (entry, error) {
	dir, err := c.start(r)
	if err != nil {
		return entry{}, err
	}
	return c.entryFrom(dir, r.text)
}

func (c *call) entryFrom(dir int, path string) (entry, error) {
	parent, name := splitLast(path)
	if strings.HasPrefix(name, "/") { // the root
		parent, name = "/", "."
	}
	folder, err := c.walk(dir, parent, true)
	return entry{folder, name, folder.path.Resolve(name)}, err
}
