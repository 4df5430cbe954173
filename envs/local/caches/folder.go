package caches

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// A folder is an open directory that a running command may be changing. Its
// methods take the name of one entry and never follow a link.
type folder struct {
	*os.File
	path machine.Path
}

// openFolder opens a path that has no link in it.
func openFolder(path machine.Path) (*folder, error) {
	fd, err := unix.Open("/", passThrough, 0)
	names := strings.FieldsFunc(string(path), func(r rune) bool { return r == '/' })
	for i := 0; i < len(names) && err == nil; i++ {
		parent, flags := fd, passThrough
		if i == len(names)-1 {
			flags = forListing
		}
		fd, err = unix.Openat(parent, names[i], flags, 0)
		_ = unix.Close(parent)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: string(path), Err: err}
	}
	return &folder{os.NewFile(uintptr(fd), string(path)), path}, nil
}

const forListing = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

func (f *folder) fd() int { return int(f.Fd()) }

func (f *folder) open(name string, flags int, mode fs.FileMode) (*os.File, error) {
	path := string(f.path.Resolve(name))
	// Without O_NONBLOCK, a named pipe would stop the executor.
	fd, err := unix.Openat(f.fd(), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (f *folder) enter(name string) (*folder, error) {
	path := f.path.Resolve(name)
	fd, err := unix.Openat(f.fd(), name, forListing, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: string(path), Err: err}
	}
	return &folder{os.NewFile(uintptr(fd), string(path)), path}, nil
}

// make enters a folder, which it creates if need be.
func (f *folder) make(name string) (*folder, error) {
	_ = unix.Mkdirat(f.fd(), name, 0o755) // enter reports what matters
	return f.enter(name)
}

func (f *folder) entries() []fs.DirEntry {
	_, _ = f.Seek(0, io.SeekStart)
	entries, _ := f.ReadDir(-1) // a cache that cannot be read is merely cold
	return entries
}

func (f *folder) stat(name string) (stat unix.Stat_t, ok bool) {
	return stat, unix.Fstatat(f.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil
}

func (f *folder) changedSince(name string, nanoseconds int64) bool {
	stat, _ := f.stat(name)
	return stat.Ctim.Nano() >= nanoseconds
}

func (f *folder) link(name, target string) error { return unix.Symlinkat(target, f.fd(), name) }

func (f *folder) readLink(name string) string {
	var target [unix.PathMax]byte
	n, _ := unix.Readlinkat(f.fd(), name, target[:])
	return string(target[:max(n, 0)])
}

func (f *folder) unlink(name string) { _ = unix.Unlinkat(f.fd(), name, 0) }

// openRegular opens a file for reading.
func (f *folder) openRegular(name string) (*os.File, fs.FileInfo, error) {
	file, err := f.open(name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, nil, fmt.Errorf("%s is not a regular file", file.Name())
	}
	return file, info, nil
}

// read returns the text of a file, or nothing.
func (f *folder) read(name string) (string, fs.FileInfo) {
	const largest = 16 << 20
	file, info, err := f.openRegular(name)
	if err != nil {
		return "", nil
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largest))
	if err != nil || len(text) == largest {
		return "", nil
	}
	return string(text), info
}

// replace puts a new file in the place of name, so that it changes no file that name is a link to.
func (f *folder) replace(name string, content io.Reader, mode fs.FileMode, modified time.Time) error {
	temporary := temporaryName()
	file, err := f.open(temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content) // between files on Linux, a reflink where the disk has them
	stamp := unix.NsecToTimespec(modified.UnixNano())
	err = errors.Join(err, file.Chmod(mode.Perm()), file.Close(),
		unix.UtimesNanoAt(f.fd(), temporary, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW))
	if err == nil {
		err = unix.Renameat(f.fd(), temporary, f.fd(), name)
	}
	if err != nil {
		f.unlink(temporary)
	}
	return err
}

func temporaryName() string { return ".tmp-" + rand.Text() }

func (f *folder) write(name, text string) error {
	return f.replace(name, strings.NewReader(text), 0o644, time.Now())
}

func (f *folder) copyFrom(source *folder, name string) error {
	file, info, err := source.openRegular(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.replace(name, file, info.Mode(), info.ModTime())
}

// walk visits each entry below the folder, a folder before what it holds.
func (f *folder) walk(visit func(parent *folder, entry fs.DirEntry)) {
	for _, entry := range f.entries() {
		if visit(f, entry); !entry.IsDir() {
			continue
		}
		if child, err := f.enter(entry.Name()); err == nil {
			child.walk(visit)
			_ = child.Close()
		}
	}
}

// removeAll also removes read-only folders, such as Go makes.
func (f *folder) removeAll(name string) {
	if unix.Unlinkat(f.fd(), name, 0) == nil {
		return
	}
	_ = unix.Fchmodat(f.fd(), name, 0o700, unix.AT_SYMLINK_NOFOLLOW) // which Linux can do since 6.6
	if dir, err := f.enter(name); err == nil {
		_ = dir.Chmod(0o700)
		for _, entry := range dir.entries() {
			dir.removeAll(entry.Name())
		}
		_ = dir.Close()
	}
	_ = unix.Unlinkat(f.fd(), name, unix.AT_REMOVEDIR)
}

// lock opens a file and takes a lock on it, which closing the file releases.
func (f *folder) lock(name string, how int) (*os.File, error) {
	file, err := f.open(name, unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
