package seccomp

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// A Word is a place in the kernel's struct seccomp_data.
type Word uint32

// The words that every call has.
const (
	Number       Word = 0
	Architecture Word = 4
)

// Argument is an argument's low half, on a little-endian machine.
func Argument(n int) Word { return Word(16 + 8*n) }

// A Test compares one word of a system call with a value.
type Test struct {
	word        Word
	mask, value uint32
	comparison  uint16
	negated     bool
}

// Is tests for equality.
func (w Word) Is(value uint32) Test { return Test{w, ^uint32(0), value, unix.BPF_JEQ, false} }

// IsNot is the opposite of Is.
func (w Word) IsNot(value uint32) Test { return Test{w, ^uint32(0), value, unix.BPF_JEQ, true} }

// Exceeds compares without a sign.
func (w Word) Exceeds(value uint32) Test { return Test{w, ^uint32(0), value, unix.BPF_JGT, false} }

// HasAny tests for at least one of the bits.
func (w Word) HasAny(bits uint32) Test { return w.IsNot(0).Masked(bits) }

// Masked makes t look at some bits only.
func (t Test) Masked(mask uint32) Test {
	t.mask = mask
	return t
}

// A Rule decides a call if all its tests hold.
type Rule struct {
	action uint32
	tests  []Test
}

// Ban makes calls fail with EPERM.
func Ban(tests ...Test) Rule { return Answer(unix.EPERM, tests...) }

// Answer skips calls and gives them an error number. With 0 they seem to succeed.
func Answer(errno unix.Errno, tests ...Test) Rule {
	return Rule{unix.SECCOMP_RET_ERRNO | uint32(errno), tests}
}

// Notify makes calls wait for whoever holds the filter's listener.
func Notify(tests ...Test) Rule { return Rule{unix.SECCOMP_RET_USER_NOTIF, tests} }

// Compile returns a program in which the first rule that holds decides. All other calls run.
func Compile(rules []Rule) (program []unix.SockFilter) {
	for _, r := range rules {
		program = append(program, r.compile()...)
	}
	return append(program, Rule{action: unix.SECCOMP_RET_ALLOW}.compile()...)
}

// compile returns code that jumps past its own end at the first test that fails.
func (r Rule) compile() (code []unix.SockFilter) {
	const instructionsPerTest = 3
	for i, t := range r.tests {
		compare := unix.SockFilter{Code: unix.BPF_JMP | t.comparison | unix.BPF_K, K: t.value}
		if skip := uint8((len(r.tests)-1-i)*instructionsPerTest + 1); t.negated {
			compare.Jt = skip
		} else {
			compare.Jf = skip
		}
		code = append(code,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(t.word)},
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask},
			compare)
	}
	return append(code, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: r.action})
}

// File returns a file that holds a program, ready to be read.
func File(program []unix.SockFilter) (*os.File, error) {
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
