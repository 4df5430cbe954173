package entry

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// LoadFilter applies the seccomp program that fd holds to the calling thread, and returns its listener.
// Once a call has been taken from there, no signal makes the thread repeat it.
func LoadFilter(fd int) (listener int, err error) {
	// Package unix has these, but would have half of the program set up before this package.
	const setFilter, newListener, waitKillable, maxInstructions = 1, 1 << 3, 1 << 5, 4096
	sysSeccomp := uintptr(277)
	if runtime.GOARCH == "amd64" {
		sysSeccomp = 317
	}
	var program [maxInstructions]syscall.SockFilter
	n, err := syscall.Read(fd, unsafe.Slice((*byte)(unsafe.Pointer(&program)), unsafe.Sizeof(program)))
	if err != nil {
		return -1, os.NewSyscallError("read the seccomp filter", err)
	}
	header := syscall.SockFprog{Len: uint16(n / syscall.SizeofSockFilter), Filter: &program[0]}
	result, _, errno := syscall.Syscall(sysSeccomp, setFilter, newListener|waitKillable, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, os.NewSyscallError("load a seccomp filter with user notification", errno)
	}
	return int(result), nil
}

// attach puts this thread under a supervisor, which bwrap cannot do. It sends along a
// socket that lists the servers in the sandbox's network, and checks that it gets answers.
func attach(filter, channel int) error {
	syscall.CloseOnExec(filter)
	syscall.CloseOnExec(channel)
	diag, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	listener, err := LoadFilter(filter)
	if err != nil {
		return err
	}
	err = syscall.Sendmsg(channel, []byte{0}, syscall.UnixRights(listener, diag), nil, 0)
	if err = errors.Join(err, syscall.Close(listener)); err != nil {
		return err
	}
	// The supervisor finds no such file only if it can take our socket and read our memory.
	probe, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err == nil {
		err = syscall.Connect(probe, &syscall.SockaddrUnix{Name: "/dev/absent"})
	}
	if !errors.Is(err, syscall.ENOENT) {
		return errors.New("the executor may not inspect its commands")
	}
	return nil
}
