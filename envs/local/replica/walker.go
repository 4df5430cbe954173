package replica

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

var (
	errNotAFile = errors.New("it is neither a file nor a link")
	errSpelling = errors.New("that disk has another name that differs from it only in case")
)

// A walker opens the folders below a root one from another, and keeps the last ones open for the next name.
type walker struct {
	open []*openFolder // from the root down
	// exact refuses a name that the disk takes for one with another spelling.
	exact  bool
	buffer []byte
}

type openFolder struct {
	fd    int
	name  string
	names map[string]bool // what it held when that was last asked
}

func newWalker(root machine.Path, exact bool) (*walker, error) {
	fd, err := openDir(unix.AT_FDCWD, string(root))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: string(root), Err: err}
	}
	return &walker{open: []*openFolder{{fd: fd}}, exact: exact, buffer: make([]byte, 64<<10)}, nil
}

func openDir(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// isAbsent reports whether err means that a name leads to no file.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || isNoFolder(err) || errors.Is(err, errNotAFile) || errors.Is(err, errSpelling)
}

func isNoFolder(err error) bool { return errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) }

func (w *walker) close() { w.leave(0) }

// leave closes all but the first depth folders.
func (w *walker) leave(depth int) {
	for _, folder := range w.open[depth:] {
		_ = unix.Close(folder.fd)
	}
	w.open = w.open[:depth]
}

func (w *walker) current() *openFolder { return w.open[len(w.open)-1] }

// nameOf returns the Name of something in the current folder.
func (w *walker) nameOf(base string) machine.Name {
	var parts []string
	for _, folder := range w.open[1:] {
		parts = append(parts, folder.name)
	}
	return machine.Name(path.Join(append(parts, base)...))
}

// enter makes the folder of a name the current one, and returns the name's last part.
// makeFolder, if set, is called for each part that is missing or is no folder.
func (w *walker) enter(name machine.Name, makeFolder func(part string, cause error) error) (base string, err error) {
	parts := strings.Split(string(name), "/")
	parts, base = parts[:len(parts)-1], parts[len(parts)-1]
	shared := 0
	for shared < len(parts) && shared+1 < len(w.open) && w.open[shared+1].name == parts[shared] {
		shared++
	}
	w.leave(shared + 1)
	for _, part := range parts[shared:] {
		fd, err := openDir(w.current().fd, part)
		if err == nil || isNoFolder(err) {
			if misspelt := w.checkSpelling(part); misspelt != nil {
				_ = unix.Close(fd)
				return "", misspelt
			}
		}
		if makeFolder != nil && isAbsent(err) {
			if err = makeFolder(part, err); err == nil {
				fd, err = openDir(w.current().fd, part)
			}
		}
		if err != nil {
			return "", err
		}
		w.open = append(w.open, &openFolder{fd: fd, name: part})
	}
	return base, nil
}

// makeMissing is the makeFolder that moves nothing out of the way.
func (w *walker) makeMissing(part string, _ error) error {
	return unix.Mkdirat(w.current().fd, part, 0o777)
}

// checkSpelling is for a name that exists in the current folder.
func (w *walker) checkSpelling(base string) error {
	folder := w.current()
	if !w.exact || folder.names[base] {
		return nil
	}
	names, err := folder.list()
	if err != nil {
		return err
	}
	folder.names = make(map[string]bool, len(names))
	for _, name := range names {
		folder.names[name] = true
	}
	if !folder.names[base] {
		return errSpelling
	}
	return nil
}

func (f *openFolder) list() ([]string, error) {
	fd, err := openDir(f.fd, ".")
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), f.name)
	defer dir.Close()
	return dir.Readdirnames(-1)
}

func (w *walker) stat(base string) (stat unix.Stat_t, err error) {
	if err := unix.Fstatat(w.current().fd, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return stat, err
	}
	return stat, w.checkSpelling(base)
}

// An openFile is the content of a file, or the target of a link.
type openFile struct {
	io.ReadCloser
	link bool
	mode fs.FileMode
	size int64
}

// openFile opens a name in the current folder.
func (w *walker) openFile(base string) (*openFile, error) {
	stat, err := w.stat(base)
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
		return nil, err
	case kind == unix.S_IFLNK:
		n, err := unix.Readlinkat(w.current().fd, base, w.buffer)
		if err != nil {
			return nil, err
		}
		return &openFile{ReadCloser: io.NopCloser(bytes.NewReader(bytes.Clone(w.buffer[:n]))), link: true, size: int64(n)}, nil
	case kind != unix.S_IFREG:
		return nil, errNotAFile
	}
	fd, err := unix.Openat(w.current().fd, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG { // it was replaced just now
		_ = unix.Close(fd)
		return nil, unix.EAGAIN
	}
	return &openFile{ReadCloser: descriptor(fd), mode: fs.FileMode(stat.Mode).Perm(), size: stat.Size}, nil
}

// read hashes a name in the current folder.
func (w *walker) read(base string) (found machine.SurveyedFile, err error) {
	file, err := w.openFile(base)
	if err != nil {
		return found, err
	}
	defer file.Close()
	found.Mode = file.mode
	found.Revision, found.Size, err = copyHashing(io.Discard, file, file.link, file.mode, w.buffer)
	return found, err
}

// copyHashing copies the content of a file or link, and returns its Revision and size.
func copyHashing(to io.Writer, from io.Reader, link bool, mode fs.FileMode, buffer []byte) (machine.Revision, int64, error) {
	if link {
		target, err := io.ReadAll(io.LimitReader(from, unix.PathMax))
		if err == nil {
			_, err = to.Write(target)
		}
		return (&machine.Content{Data: target, Link: true}).Revision(), int64(len(target)), err
	}
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, to), from, buffer)
	return machine.Revision{Sum: machine.Sum(hex.EncodeToString(hash.Sum(nil))), Executable: machine.IsExecutable(mode)}, size, err
}

// contents returns all of a file of at most limit bytes, or nil.
func (w *walker) contents(name machine.Name, limit int64) *machine.Content {
	base, err := w.enter(name, nil)
	if err != nil {
		return nil
	}
	file, err := w.openFile(base)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil || int64(len(data)) > limit {
		return nil
	}
	return &machine.Content{Data: data, Link: file.link, Mode: file.mode}
}
