package supervisor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// In sharedMemory a command can make files, and use only those. They end with it, as under bubblewrap.
const sharedMemory machine.Path = "/dev/shm"

// An inode identifies a file in shared memory or a message queue. Their file systems do not reuse numbers.
type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

func (s *supervisor) hasMade(stat *unix.Stat_t) bool {
	_, made := s.made.Load(inodeOf(stat))
	return made
}

func (s *supervisor) inSharedMemory(path machine.Path) bool {
	return sharedMemory.Contains(path) && s.inDeviceFolder(path)
}

// noteMade takes the results of finding a file that we have just made.
func (s *supervisor) noteMade(f file, err error) {
	if err == nil && s.inSharedMemory(f.path) {
		s.made.Store(inodeOf(&f.stat), true)
		s.hasSharedMemory.Store(true)
	}
}

// noteEntry is noteMade for a name.
func (c *call) noteEntry(e entry) {
	if c.inSharedMemory(e.path) {
		c.noteMade(c.walk(e.dir.fd, e.path.Base(), false)) // a closing slash would follow a link
	}
}

// canChangeShared is canChange in shared memory. Nothing screens git's config there, so no folder may get what makes it git's.
func (s *supervisor) canChangeShared(e entry) bool {
	if e.path.Base() == "HEAD" {
		return false
	}
	var stat unix.Stat_t
	err := unix.Fstatat(e.dir.fd, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return (e.dir.path == sharedMemory || s.canWrite(e.dir)) && (errors.Is(err, unix.ENOENT) || err == nil && s.hasMade(&stat))
}

// isVacantShared reports a free name in shared memory, which a program of the user's may take at any moment.
func (s *supervisor) isVacantShared(e entry) bool {
	var stat unix.Stat_t
	return s.inSharedMemory(e.path) && (unix.Fstatat(e.dir.fd, e.name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || !s.hasMade(&stat))
}

func (s *supervisor) removeSharedMemory() {
	if !s.hasSharedMemory.Load() {
		return
	}
	entries, _ := os.ReadDir(string(sharedMemory))
	for _, entry := range entries {
		var stat unix.Stat_t
		if path := string(sharedMemory.Resolve(entry.Name())); unix.Lstat(path, &stat) == nil && s.hasMade(&stat) {
			_ = os.RemoveAll(path)
		}
	}
}
