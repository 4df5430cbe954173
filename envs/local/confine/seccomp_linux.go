package confine

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

// Offsets into the kernel's struct seccomp_data.
const (
	callNumber   = 0
	architecture = 4
)

// argument is the offset of an argument's low half, on a little-endian machine.
func argument(n int) uint32 { return 16 + 8*uint32(n) }

// A test compares one word of a system call with a value.
type test struct {
	offset, mask, value uint32
	equal               bool
}

func is(offset, value uint32) test    { return test{offset, ^uint32(0), value, true} }
func isNot(offset, value uint32) test { return test{offset, ^uint32(0), value, false} }

func (t test) masked(mask uint32) test {
	t.mask = mask
	return t
}

// A ban makes a system call fail with EPERM if all its tests hold.
type ban []test

// seccompFilter returns a program that enforces the given bans, and those that
// every back end needs.
func seccompFilter(network sandbox.Reach, more []ban) (program []unix.SockFilter) {
	// On any other architecture the first ban stops everything, so the probe fails.
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64}
	const x32Calls = 0x40000000
	bans := []ban{
		{isNot(architecture, native[runtime.GOARCH])},
		{isNot(callNumber, 0).masked(x32Calls)},
		{is(callNumber, unix.SYS_IO_URING_SETUP)}, // its operations are not filtered
		{is(callNumber, unix.SYS_KEYCTL)},         // the user's keyrings
		{is(callNumber, unix.SYS_IOCTL), is(argument(1), unix.TIOCSTI)},
		{is(callNumber, unix.SYS_IOCTL), is(argument(1), unix.TIOCLINUX)},
	}
	if network != sandbox.Open { // a namespace does not hold other families, such as vsock
		family := argument(0)
		bans = append(bans, ban{
			is(callNumber, unix.SYS_SOCKET),
			isNot(family, unix.AF_UNIX), isNot(family, unix.AF_INET), isNot(family, unix.AF_INET6), isNot(family, unix.AF_NETLINK),
		})
	}
	for _, b := range append(bans, more...) {
		program = append(program, b.compile()...)
	}
	return append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
}

// compile returns code that jumps past its own end at the first test that fails.
func (b ban) compile() (code []unix.SockFilter) {
	const instructionsPerTest = 3
	for i, t := range b {
		compare := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: t.value}
		if skip := uint8((len(b)-1-i)*instructionsPerTest + 1); t.equal {
			compare.Jf = skip
		} else {
			compare.Jt = skip
		}
		code = append(code,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: t.offset},
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask},
			compare)
	}
	return append(code, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
}

// filterFile returns a file that holds a program, ready to be read.
func filterFile(program []unix.SockFilter) (*os.File, error) {
	data, err := binary.Append(nil, binary.NativeEndian, program)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	reader.Fd()                                   // makes it block, as its readers expect
	if _, err := writer.Write(data); err != nil { // less than a pipe holds
		_ = reader.Close()
		return nil, err
	}
	return reader, nil
}

// loadFilter applies the program in a filterFile to the calling thread.
func loadFilter(fd int) error {
	var program [unix.BPF_MAXINSNS]unix.SockFilter
	n, err := unix.Read(fd, unsafe.Slice((*byte)(unsafe.Pointer(&program)), unsafe.Sizeof(program)))
	if err != nil {
		return fmt.Errorf("read the seccomp filter: %w", err)
	}
	header := unix.SockFprog{Len: uint16(n / unix.SizeofSockFilter), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return fmt.Errorf("load the seccomp filter: %w", errno)
	}
	return nil
}
