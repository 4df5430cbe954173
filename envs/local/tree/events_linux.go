package tree

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	nameEvents   = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR
	folderEvents = nameEvents | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF

	zfsMagic = 0x2fc12fc1
)

// localDisks are the file systems that change only through this kernel.
var localDisks = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
	unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic,
}

// addWatch is replaced by tests, to reach the limit on watches.
var addWatch = unix.InotifyAddWatch

// events say which folders have changed. Their methods work on nil, which knows nothing.
//
// The kernel queues an event before the call that caused it returns. So reading the queue
// until it is empty is a barrier, and no marker file has to be written into the user's tree.
type events struct {
	fd int
	// mounts is the table of mounts, which can be polled for changes. A mount causes no event.
	mounts int

	mu      sync.Mutex // guards the rest, and each folder's watch
	folders map[int]*folder
	// aboveIgnored has the folder that holds each ignored one, of which only the top is watched.
	aboveIgnored map[int]*folder
	due          []*folder
	broken       bool

	// writes counts how often each name was written or removed before the last drain. It is nil if events were lost.
	writes map[watchedName]int
}

type watchedName struct {
	watch int
	name  string
}

func newEvents() *events {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	mounts, err := unix.Open("/proc/self/mounts", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(fd)
		return nil
	}
	return &events{fd: fd, mounts: mounts, folders: map[int]*folder{}, aboveIgnored: map[int]*folder{}}
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// watch reports whether f is another folder than when it was last watched.
func (e *events) watch(f *folder, fd int) (replaced bool) {
	if e == nil {
		return false
	}
	var disk unix.Statfs_t
	isLocal := unix.Fstatfs(fd, &disk) == nil && slices.Contains(localDisks, uint32(disk.Type))
	e.mu.Lock()
	defer e.mu.Unlock()
	watch, err := addWatch(e.fd, descriptorPath(fd), folderEvents)
	if err != nil || !isLocal {
		e.broken = true
		return true
	}
	if watch == f.watch {
		return false
	}
	e.unwatchLocked(f)
	if moved := e.folders[watch]; moved != nil {
		moved.watch = 0
		e.due = append(e.due, moved)
	}
	delete(e.aboveIgnored, watch)
	f.watch, e.folders[watch] = watch, f
	return true
}

func (e *events) watchIgnored(parent *folder, fd int, name string) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if watch, err := addWatch(e.fd, descriptorPath(fd)+"/"+name, nameEvents|unix.IN_DONT_FOLLOW|unix.IN_MASK_ADD); err == nil {
		e.aboveIgnored[watch] = parent
	}
}

func (e *events) unwatch(f *folder) {
	if e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.unwatchLocked(f)
	}
}

func (e *events) unwatchLocked(f *folder) {
	if f.watch != 0 {
		_, _ = unix.InotifyRmWatch(e.fd, uint32(f.watch)) // it may have gone with its folder
		delete(e.folders, f.watch)
		f.watch = 0
	}
}

// revisit has the next scan list f.
func (e *events) revisit(f *folder) {
	if e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.due = append(e.due, f)
	}
}

// drain marks the folders that have changed as stale, and reports whether those are all.
// No scan may be running.
func (e *events) drain() (complete bool) {
	if e == nil {
		return false
	}
	for _, f := range e.due {
		f.markStale()
	}
	e.due, e.writes, complete = nil, map[watchedName]int{}, !e.mountsChanged()
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	// What is queued later is for the next scan, or a busy writer could keep us here.
	queued, err := unix.IoctlGetInt(e.fd, unix.TIOCINQ)
	for n := 0; err == nil && queued > 0; queued -= n {
		n, err = unix.Read(e.fd, buffer[:])
		for rest := buffer[:max(n, 0)]; len(rest) > 0; rest = rest[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:]):] {
			watch, mask := int(int32(binary.NativeEndian.Uint32(rest))), binary.NativeEndian.Uint32(rest[4:])
			complete = complete && mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) == 0
			for _, f := range [...]*folder{e.folders[watch], e.aboveIgnored[watch]} {
				if f != nil {
					f.markStale()
				}
			}
			if mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE) != 0 {
				e.writes[watchedName{watch, unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:])}]++
			}
			if mask&unix.IN_IGNORED != 0 {
				delete(e.aboveIgnored, watch)
			}
		}
	}
	if complete = complete && (err == nil || errors.Is(err, unix.EAGAIN)); !complete {
		e.writes = nil
	}
	return complete
}

// mountsChanged reports whether anything was mounted or unmounted since the last call.
func (e *events) mountsChanged() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(e.mounts), Events: unix.POLLPRI}}, 0)
	return ready > 0 || err != nil
}

// writesTo says how often a file in f was written since the previous scan.
func (e *events) writesTo(f *folder, name string) writes {
	if e == nil {
		return uncounted
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.writes == nil:
		return uncounted
	case e.writes[watchedName{f.watch, name}] > 1:
		return several
	}
	return once
}

// failed reports whether a folder could not be watched. The root then gives all
// its watches back, since the user's editor draws on the same limit.
func (e *events) failed() bool { return e != nil && e.broken }

func (e *events) close() {
	if e != nil {
		_ = unix.Close(e.fd)
		_ = unix.Close(e.mounts)
	}
}
