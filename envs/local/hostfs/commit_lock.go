package hostfs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// lockFolders keeps the commits of all other processes out of the folders of
// some files, until unlock. A lock on a file would not do, since a commit
// replaces it, and one in the state folder would miss other users and containers.
//
// A folder that cannot be read or locked is passed over. So is one that does not
// exist yet: making a file never replaces another.
func lockFolders(paths []machine.Path, patience time.Duration) (unlock func(), err error) {
	type identity struct{ device, inode any }
	held := map[identity]*os.File{}
	unlock = func() {
		for _, folder := range held {
			_ = unix.Flock(int(folder.Fd()), unix.LOCK_UN) // a child that is being started has the descriptor too
			_ = folder.Close()
		}
	}
	deadline := time.Now().Add(patience)
	for _, dir := range machine.Folders(paths) { // in one order, so that no two commits wait for each other
		folder, err := openFolder(dir)
		if errors.Is(err, unix.EMFILE) {
			unlock()
			return nil, fmt.Errorf("one edit cannot span so many folders: %w", err)
		} else if err != nil {
			continue
		}
		info, err := folder.Stat()
		if err != nil {
			_ = folder.Close()
			continue
		}
		stat := info.Sys().(*syscall.Stat_t)
		id := identity{stat.Dev, stat.Ino}
		if held[id] != nil { // under another name
			_ = folder.Close()
			continue
		}
		held[id] = folder
		for errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			if time.Now().After(deadline) {
				unlock()
				return nil, pathError("lock", dir, machine.ErrLocked)
			}
			time.Sleep(5 * time.Millisecond) // a blocking flock cannot be given up
		}
	}
	return unlock, nil
}

func openFolder(dir machine.Path) (*os.File, error) {
	return open(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// touched returns the paths, and the folders that may go with them.
func (tx *transaction) touched() []machine.Path {
	paths := tx.paths()
	for _, step := range tx.Steps {
		for n, dir := 0, step.Path.Dir(); n < step.Prune; n, dir = n+1, dir.Dir() {
			paths = append(paths, dir)
		}
	}
	return paths
}

func (tx *transaction) paths() []machine.Path {
	paths := slices.Clone(tx.Dirs)
	for _, step := range tx.Steps {
		paths = append(paths, step.Path)
	}
	return paths
}
