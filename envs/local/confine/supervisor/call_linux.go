package supervisor

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id           uint64
	thread, _    uint32
	number, _    uint32
	_            uint64
	rawArguments [6]uint64
}

// A call is a system call that waits for its answer.
type call struct {
	*supervisor
	notification
	proc   int   // the caller's folder in /proc, once it is open
	opened []int // closed before the caller goes on
	result int
	// handedOver says that another thread has taken over receiving.
	handedOver bool
	shapes     bool // it holds shaping
}

// A handler returns the call's error, or errContinue.
type handler func(*call) error

// errContinue leaves a call to the kernel.
var errContinue = errors.New("continue")

func (c *call) answer(handle handler) {
	c.Sentry.Settle()
	err := handle(c)
	if c.shapes {
		shaping.Unlock()
	}
	// A program cannot be run while we have it open for writing, so this comes first.
	closeAll(c.opened...)

	response := struct { // struct seccomp_notif_resp
		id     uint64
		result int64
		errno  int32
		flags  uint32
	}{id: c.id}
	switch errno := unix.EPERM; {
	case err == nil:
		response.result = int64(c.result)
	case errors.Is(err, errContinue):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		errors.As(err, &errno)
		response.errno = -int32(errno)
	}
	_, _ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // the caller may have been killed
}

// keep takes the results of opening something, and closes it when the call ends.
func (c *call) keep(fd int, err error) (int, error) {
	if err == nil {
		c.opened = append(c.opened, fd)
	}
	return fd, err
}

// give makes a copy of fd the call's result. Of flags, only O_CLOEXEC counts.
func (c *call) give(fd, flags int) (err error) {
	request := struct { // struct seccomp_notif_addfd
		id                    uint64
		_, source, _, fdFlags uint32
	}{id: c.id, source: uint32(fd), fdFlags: uint32(flags & unix.O_CLOEXEC)}
	c.result, err = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
	return err
}

// argument returns an argument whose type in C is int.
func (c *call) argument(n int) int { return int(int32(c.rawArguments[n])) }

func (c *call) checkWaiting() error {
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err
}

// openProc opens an entry of the caller's folder in /proc.
func (c *call) openProc(name string, flags int) (int, error) {
	if c.proc < 0 {
		proc, err := c.keep(unix.Open("/proc/"+strconv.Itoa(int(c.thread)), unix.O_PATH|unix.O_CLOEXEC, 0))
		if err != nil || c.checkWaiting() != nil { // or its number may be another process's by now
			return -1, unix.ESRCH
		}
		c.proc = proc
	}
	return c.keep(unix.Openat(c.proc, name, flags|unix.O_CLOEXEC, 0))
}

// read fills as much of buffer as the caller has memory for at address.
func (c *call) read(address uint64, buffer []byte) ([]byte, error) {
	// Unlike process_vm_readv, this is allowed by every container's filter.
	memory, err := c.openProc("mem", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	n, err := unix.Pread(memory, buffer, int64(address))
	if err != nil {
		return nil, unix.EFAULT
	}
	return buffer[:n], nil
}

func (c *call) bytes(address uint64, size int) ([]byte, error) {
	data, err := c.read(address, make([]byte, size))
	if err == nil && len(data) < size {
		err = unix.EFAULT
	}
	return data, err
}

// text reads a path or a name.
func (c *call) text(address uint64) (string, error) {
	for _, size := range []int{256, unix.PathMax} {
		data, err := c.read(address, make([]byte, size))
		if err != nil {
			return "", err
		}
		if text, _, ended := bytes.Cut(data, []byte{0}); ended {
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// A status is the text of a process's status file.
type status string

// statusOf returns nothing for a process that is gone.
func statusOf(pid int) status {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return status(text)
}

func (c *call) status() status { return statusOf(int(c.thread)) }

func (s status) field(name string, base int) uint64 {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	line, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseUint(line, base, 64)
	return value
}

func (s status) process() int  { return int(s.field("Tgid", 10)) }
func (s status) umask() uint32 { return uint32(s.field("Umask", 8)) }

// await stands in for a call that blocks: it repeats attempt while that fails with
// EAGAIN. A thread that really blocked could not be called back when the caller is gone.
func (c *call) await(attempt func() error) error {
	const (
		longestPause = 20 * time.Millisecond
		// restart is ERESTARTSYS, which the kernel acts on as it delivers a signal.
		restart = unix.Errno(512)
	)
	var shared uint64
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		if err := attempt(); !errors.Is(err, unix.EAGAIN) {
			return err
		}
		c.handOver()
		timeout := unix.NsecToTimespec(int64(pause))
		closed, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(c.stopped.Fd()), Events: unix.POLLIN}}, &timeout, nil)
		if closed > 0 || c.checkWaiting() != nil {
			return unix.EINTR
		}
		s := c.status()
		pending := s.field("SigPnd", 16)
		// A signal for the whole process is the main thread's, if no other has taken it since the last look.
		if int(c.thread) == s.process() && pause == longestPause {
			earlier := shared
			shared = s.field("ShdPnd", 16)
			pending |= shared & earlier
		}
		if pending&^s.field("SigBlk", 16) != 0 {
			return restart
		}
	}
}
