package supervisor

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock does not see System V's objects or POSIX message queues. So we make them
// for a command, let it use only those, and remove them when it ends.

// An ipcKind is the number of the call that controls a kind of System V object.
type ipcKind uintptr

const (
	segments   ipcKind = unix.SYS_SHMCTL
	semaphores ipcKind = unix.SYS_SEMCTL
	messages   ipcKind = unix.SYS_MSGCTL
)

type ipcObject struct {
	kind ipcKind
	id   int
}

func ipcTraps() []trap {
	return []trap{
		on(unix.SYS_SHMGET, segments.get(2)),
		on(unix.SYS_SHMAT, segments.use),
		on(unix.SYS_SHMCTL, segments.use),
		on(unix.SYS_SEMGET, semaphores.get(2)),
		on(unix.SYS_SEMOP, semaphores.use),
		on(unix.SYS_SEMTIMEDOP, semaphores.use),
		on(unix.SYS_SEMCTL, semaphores.control(2)),
		on(unix.SYS_MSGGET, messages.get(1)),
		on(unix.SYS_MSGSND, messages.use),
		on(unix.SYS_MSGRCV, messages.use),
		on(unix.SYS_MSGCTL, messages.control(1)),
		on(unix.SYS_MQ_OPEN, (*call).openQueue),
		on(unix.SYS_MQ_UNLINK, (*call).unlinkQueue),
	}
}

// get handles a call that makes or finds an object, and has its flags in argument n.
func (kind ipcKind) get(n int) handler {
	return func(c *call) (err error) {
		get := func(flags int) (int, error) {
			a := c.rawArguments
			a[n] = uint64(flags)
			return result(unix.Syscall(uintptr(c.number), uintptr(a[0]), uintptr(a[1]), uintptr(a[2])))
		}
		c.ipcMu.Lock()
		defer c.ipcMu.Unlock()
		flags := c.argument(n)
		if flags&unix.IPC_CREAT != 0 || c.argument(0) == unix.IPC_PRIVATE {
			if c.result, err = get(flags | unix.IPC_EXCL); err == nil {
				c.objects.Store(ipcObject{kind, c.result}, true)
			}
			if !errors.Is(err, unix.EEXIST) || flags&unix.IPC_EXCL != 0 {
				return err
			}
		}
		if c.result, err = get(flags &^ unix.IPC_CREAT); err == nil && !c.ownsObject(ipcObject{kind, c.result}) {
			return unix.EACCES
		}
		return err
	}
}

// use handles a call whose first argument is an object. That is in a register, so the call can continue.
func (kind ipcKind) use(c *call) error {
	if !c.ownsObject(ipcObject{kind, c.argument(0)}) {
		return unix.EINVAL // as for one that does not exist
	}
	return errContinue
}

// control is use for a call whose argument n may say to remove the object, whose ID can then go to one of the user's.
func (kind ipcKind) control(n int) handler {
	return func(c *call) error {
		if c.argument(n) != unix.IPC_RMID {
			return kind.use(c)
		}
		c.ipcMu.Lock()
		defer c.ipcMu.Unlock()
		object := ipcObject{kind, c.argument(0)}
		if _, owned := c.objects.LoadAndDelete(object); !owned {
			return unix.EINVAL
		}
		return object.remove()
	}
}

func (s *supervisor) ownsObject(object ipcObject) bool {
	if _, made := s.objects.Load(object); !made || object.kind != segments {
		return made
	}
	// A removed segment lives on while it is attached, so we do not see when its ID becomes free.
	var segment unix.SysvShmDesc
	_, err := unix.SysvShmCtl(object.id, unix.IPC_STAT, &segment)
	return err == nil && int(segment.Cpid) == os.Getpid()
}

func (object ipcObject) remove() error {
	_, err := result(unix.Syscall(uintptr(object.kind), uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID))
	return err
}

func (c *call) openQueue() error {
	const attributesSize = 64 // of a struct mq_attr
	name, err := c.text(c.rawArguments[0])
	if err != nil {
		return err
	}
	c.ipcMu.Lock()
	defer c.ipcMu.Unlock()
	flags := c.argument(1)
	if flags&unix.O_CREAT != 0 {
		var attributes []byte
		if c.rawArguments[3] != 0 {
			if attributes, err = c.bytes(c.rawArguments[3], attributesSize); err != nil {
				return err
			}
		}
		fd, err := c.keep(openQueue(name, flags|unix.O_EXCL, c.mode(2)&^c.status().umask(), attributes))
		if stat := new(unix.Stat_t); err == nil && unix.Fstat(fd, stat) == nil {
			c.made.Store(inodeOf(stat), true)
			c.queues.Store(name, true)
			return c.give(fd, unix.O_CLOEXEC)
		}
		if !errors.Is(err, unix.EEXIST) || flags&unix.O_EXCL != 0 {
			return err
		}
	}
	fd, err := c.keep(c.openOwnQueue(name, flags&^unix.O_CREAT))
	if err != nil {
		return err
	}
	return c.give(fd, unix.O_CLOEXEC)
}

func (s *supervisor) openOwnQueue(name string, flags int) (int, error) {
	fd, err := openQueue(name, flags, 0, nil)
	if stat := new(unix.Stat_t); err == nil && (unix.Fstat(fd, stat) != nil || !s.hasMade(stat)) {
		closeAll(fd)
		return -1, unix.EACCES
	}
	return fd, err
}

func (c *call) unlinkQueue() error {
	name, err := c.text(c.rawArguments[0])
	if err != nil {
		return err
	}
	return c.removeQueue(name)
}

func (s *supervisor) removeQueue(name string) error {
	s.ipcMu.Lock()
	defer s.ipcMu.Unlock()
	fd, err := s.openOwnQueue(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	closeAll(fd)
	s.queues.Delete(name)
	text := append([]byte(name), 0)
	_, err = result(unix.Syscall(unix.SYS_MQ_UNLINK, uintptr(unsafe.Pointer(&text[0])), 0, 0))
	return err
}

func openQueue(name string, flags int, mode uint32, attributes []byte) (int, error) {
	text := append([]byte(name), 0)
	return result(unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(&text[0])), uintptr(flags), uintptr(mode),
		uintptr(unsafe.Pointer(unsafe.SliceData(attributes))), 0, 0))
}

func (s *supervisor) removeIPC() {
	for key := range s.objects.Range {
		if object := key.(ipcObject); s.ownsObject(object) {
			_ = object.remove()
		}
	}
	for name := range s.queues.Range {
		_ = s.removeQueue(name.(string))
	}
}

// result takes what a raw system call returns.
func result(value, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(value), nil
}
