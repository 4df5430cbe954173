package pty

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	creack "github.com/creack/pty"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// openStdio makes the streams of cmd, and returns the child's ends.
func (p *Process) openStdio(cmd Command) (child []*os.File, err error) {
	p.abandoned, p.abandon = context.WithCancel(p.link.ctx)
	if cmd.TTY {
		if p.terminal, p.slave, err = openTerminal(); err != nil {
			return nil, err
		}
		p.stdin = p.terminal
		p.outputs = []*output{{stream: machine.PTY, file: p.terminal}}
		return []*os.File{p.slave, p.slave, p.slave}, p.Resize(cmd.Size)
	}

	child = make([]*os.File, 3)
	if cmd.PipeStdin {
		child[0], p.stdin, err = os.Pipe()
	} else {
		child[0], err = os.Open(os.DevNull)
	}
	for i, stream := range []machine.Stream{machine.Stdout, machine.Stderr} {
		if err == nil {
			out := &output{stream: stream}
			out.file, child[1+i], err = os.Pipe()
			p.outputs = append(p.outputs, out)
		}
	}
	return child, err
}

func (p *Process) closeStdio() {
	p.abandon()
	closeAll(p.stdin, p.slave)
	for _, out := range p.outputs {
		closeAll(out.file)
	}
}

// openTerminal returns a new terminal whose master obeys deadlines and Close,
// which the blocking one that creack/pty returns does not.
func openTerminal() (master, slave *os.File, err error) {
	blocking, slave, err := creack.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Otherwise Backspace erases one byte of a character.
	if mode, err := unix.IoctlGetTermios(int(slave.Fd()), ioctlGetTermios); err == nil {
		mode.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(int(slave.Fd()), ioctlSetTermios, mode)
	}
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, slave, err
	}
	err = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), blocking.Name()), slave, err
}

// Resize sets the size of the terminal.
func (p *Process) Resize(size machine.Size) error {
	if p.terminal == nil {
		return machine.ErrNoTerminal
	}
	window := &unix.Winsize{Row: cmp.Or(size.Rows, 24), Col: cmp.Or(size.Cols, 80)}
	return control(p.terminal, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, window) })
}

// Write blocks until the process has room for all of input, or ctx ends.
func (p *Process) Write(ctx context.Context, input []byte) error {
	if p.stdin == nil {
		return machine.ErrStdinClosed
	}
	if err := p.checkLineLength(input); err != nil {
		return err
	}
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writing.Release(1)
	defer unblockOn(ctx, p.stdin.SetWriteDeadline)()
	n, err := p.stdin.Write(input)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the process took %d of %d bytes: %w", n, len(input), ctx.Err())
	case errors.Is(err, os.ErrClosed), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.EIO):
		return machine.ErrStdinClosed
	}
	return err
}

// TryWrite writes as much of a short input as fits right now, which may be nothing.
func (p *Process) TryWrite(input []byte) (written int) {
	if p.stdin == nil || len(input) > maxLine || !p.writing.TryAcquire(1) {
		return 0
	}
	defer p.writing.Release(1)
	_ = control(p.stdin, func(fd int) (err error) { // Write will meet the same error
		written, err = syscall.Write(fd, input)
		return err
	})
	return max(written, 0)
}

// checkLineLength refuses input that the terminal would cut short in silence.
func (p *Process) checkLineLength(input []byte) error {
	if p.terminal == nil || len(input) <= maxLine {
		return nil
	}
	if mode, err := p.mode(); err != nil || mode.Lflag&unix.ICANON == 0 {
		return nil
	}
	for line := range bytes.FieldsFuncSeq(input, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if len(line) > maxLine {
			return fmt.Errorf("nothing was written: a terminal keeps only %d bytes of a line, and one has %d; pass it in a file", maxLine, len(line))
		}
	}
	return nil
}

// CloseStdin ends the input. On a terminal it types the end-of-file key.
func (p *Process) CloseStdin(ctx context.Context) error {
	if p.terminal == nil {
		closeAll(p.stdin)
		return nil
	}
	mode, err := p.mode()
	if err != nil {
		return nil // the process has ended
	}
	return p.Write(ctx, []byte{mode.Cc[unix.VEOF]})
}

func (p *Process) mode() (mode *unix.Termios, err error) {
	mode = &unix.Termios{}
	err = control(p.terminal, func(fd int) (err error) {
		mode, err = unix.IoctlGetTermios(fd, ioctlGetTermios)
		return err
	})
	return mode, err
}

// control runs use on a file's descriptor, unless the file has been closed.
func control(file *os.File, use func(fd int) error) (err error) {
	if raw, rawErr := file.SyscallConn(); rawErr == nil {
		_ = raw.Control(func(fd uintptr) { err = use(int(fd)) })
	}
	return err
}
