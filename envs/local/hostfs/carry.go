package hostfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

// visit calls use for top and all below it, in the order of their paths.
func visit(top machine.Path, use func(machine.Path, fs.FileInfo) error) error {
	info, err := os.Lstat(string(top))
	if err == nil {
		err = use(top, info)
	}
	if err != nil || !info.IsDir() {
		return err
	}
	names, err := readDir(top, math.MaxInt, func(fs.DirEntry) bool { return true })
	slices.SortFunc(names, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	for i := 0; i < len(names) && err == nil; i++ {
		err = visit(top.Resolve(names[i].Name()), use)
	}
	return err
}

// removeAll also removes what is in write-protected folders.
func removeAll(top machine.Path) error {
	var paths []node
	err := visit(top, func(path machine.Path, info fs.FileInfo) error {
		if paths = append(paths, node{path, info.Mode()}); info.IsDir() && info.Mode()&0o700 != 0o700 {
			return chmodFolder(path, info.Mode()|0o700)
		}
		return nil
	})
	if len(paths) == 0 && isMissing(err) {
		return nil
	}
	for _, n := range slices.Backward(paths) {
		if n.mode.IsDir() {
			err = cmp.Or(err, rmdir(n.path))
		} else {
			err = cmp.Or(err, unlink(n.path))
		}
	}
	return err
}

// carry moves a file, link or folder to a free name, also on another disk.
func carry(from, to machine.Path) error {
	// A write-protected folder cannot be given another parent.
	if err := renameNew(from, to); !errors.Is(err, unix.EXDEV) && (!errors.Is(err, unix.EACCES) || writable(from.Dir()) != nil) {
		return err
	} else if err := duplicate(from, to); err != nil {
		return err
	}
	return removeAll(from)
}

// duplicate copies all that is at from to a free name, which it takes once it is whole and flushed.
func duplicate(from, to machine.Path) error {
	staged := to.Dir().Resolve(transfer.StagingName(to, nil))
	_ = removeAll(staged) // what a killed one has left
	var folders []node
	err := visit(from, func(path machine.Path, info fs.FileInfo) error {
		twin := staged + path[len(from):]
		switch {
		case info.IsDir():
			folders = append(folders, node{twin, info.Mode()})
			return mkdir(twin, 0o700)
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(string(path))
			if err != nil {
				return err
			}
			return symlink(target, twin)
		}
		return duplicateFile(path, twin)
	})
	for _, folder := range slices.Backward(folders) {
		err = cmp.Or(err, chmodFolder(folder.path, folder.mode))
	}
	if err == nil {
		err = renameNew(staged, to)
	}
	if err != nil {
		_ = removeAll(staged)
	}
	return err
}

func duplicateFile(from, to machine.Path) error {
	source, info, err := openRegular(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := open(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	modified := unix.NsecToTimespec(info.ModTime().UnixNano())
	return cmp.Or(err, file.Chmod(info.Mode().Perm()), durable.Sync(file), file.Close(), at("utimes", to, func(dir int, name string) error {
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	}))
}
