package guard

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// clockTick is more than the times of files lag behind the clock.
const clockTick = 10 * time.Millisecond

func bornSince(id sandbox.FileID, t time.Time) bool {
	return id != sandbox.FileID{} && (id.Born == 0 || id.Born >= t.Add(-clockTick).UnixNano())
}

// A version is what a file holds, or where a link leads.
type version struct {
	mode fs.FileMode
	data []byte
	// whole is false if data is not all of it. stamp then stands for the rest.
	whole bool
	stamp [2]int64
}

func (v version) equal(other version) bool {
	return v.mode == other.mode && v.whole == other.whole && v.stamp == other.stamp && bytes.Equal(v.data, other.data)
}

// inFolder calls use with the folder of path. A command may swap any folder on the way
// for a link at any time, so no link is followed: this process could write where it leads.
func inFolder(path machine.Path, use func(dir int, name string) error) error {
	dir, err := openExactly(path.Dir())
	if err != nil {
		return err
	}
	defer unix.Close(dir) //nolint:errcheck // nothing was written through it
	return use(dir, path.Base())
}

// look reads anything but a folder.
func look(path machine.Path) (v version, err error) {
	err = inFolder(path, func(dir int, name string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			return unix.EISDIR
		case unix.S_IFLNK:
			target := make([]byte, unix.PathMax)
			n, err := unix.Readlinkat(dir, name, target)
			v = version{mode: fs.ModeSymlink, data: bytes.Clone(target[:max(n, 0)]), whole: true}
			return err
		case unix.S_IFREG:
			v.mode = fs.FileMode(stat.Mode).Perm()
			if v.data, v.whole = readAt(dir, name); v.whole {
				return nil
			}
		default:
			v.mode = fs.ModeIrregular
		}
		v.stamp = [2]int64{stat.Size, stat.Ctim.Nano()}
		return nil
	})
	return v, err
}

func readAt(dir int, name string) (data []byte, whole bool) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() >= sandbox.MaxTriggerSize {
		return nil, false
	}
	data, err = io.ReadAll(io.LimitReader(file, sandbox.MaxTriggerSize))
	return data, err == nil && len(data) < sandbox.MaxTriggerSize
}

// write puts v at path in one step.
func (v version) write(path machine.Path) error {
	return inFolder(path, func(dir int, name string) error {
		side := ".agent-sidecar-" + rand.Text()
		defer unix.Unlinkat(dir, side, 0) //nolint:errcheck // it is gone if all went well
		if err := v.create(dir, side); err != nil {
			return err
		}
		return unix.Renameat(dir, side, dir, name)
	})
}

func (v version) create(dir int, name string) error {
	if v.mode == fs.ModeSymlink {
		return unix.Symlinkat(string(v.data), dir, name)
	}
	return createFile(dir, name, v.mode, bytes.NewReader(v.data))
}

func createFile(dir int, name string, mode fs.FileMode, content io.Reader) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

func unlink(dir int, name string) error { return unix.Unlinkat(dir, name, 0) }

// pointsTo returns the folder that v names as the .git file or the commondir at path.
func (v version) pointsTo(path machine.Path) machine.Path {
	return sandbox.FollowLinks(sandbox.PointerTarget(path.Dir(), path, v.data))
}

// filesOf yields the files and links of a trigger. It enters only the folders that enter is true for.
func filesOf(t sandbox.Trigger, enter func(machine.Path) bool) iter.Seq2[machine.Path, version] {
	return func(yield func(machine.Path, version) bool) {
		if enter(t.Path) && errors.Is(unix.Access(string(t.Path)+"/.", unix.R_OK), fs.ErrPermission) {
			reopen(t.Path)
		}
		for pending := t.Parts(); len(pending) > 0; pending = pending[1:] {
			path := pending[0]
			if t.Kind == sandbox.GitHooks && sandbox.IsSampleHook(path.Base()) {
				continue
			}
			v, err := look(path)
			if errors.Is(err, unix.EISDIR) && t.Kind != sandbox.Link && enter(path) {
				pending = append(pending, entriesOf(path)...)
			} else if err == nil && (path == t.Path || !strings.HasSuffix(string(path), asideSuffix)) && !yield(path, v) {
				return
			}
		}
	}
}

func entriesOf(dir machine.Path) (paths []machine.Path) {
	for _, entry := range readFolder(dir) {
		paths = append(paths, dir.Resolve(entry.Name()))
	}
	return paths
}

func readFolder(dir machine.Path) []fs.DirEntry {
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrPermission) {
		reopen(dir)
		entries, _ = os.ReadDir(string(dir))
	}
	return entries
}

// reopen gives a folder's owner all rights, which a command may have taken away to keep its file in place.
func reopen(dir machine.Path) {
	_ = inFolder(dir+"/any", func(fd int, _ string) error { // what fails next says why
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		return changeMode(fd, uint32(stat.Mode)&0o7777|0o700) //nolint:unconvert // not on macOS
	})
}
