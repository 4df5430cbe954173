package transport

import (
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/unixsocket"
)

// With its first bytes, a relay offers the server three open files: its input, its output, and a pipe for
// the answer. A server that takes them spares every byte the way through the relay. If one does not,
// as when the socket is forwarded by ssh, Linux closes the three, and the closed pipe is the refusal.
const offeredFiles = 3

// handOver sends the start of in with the offer, and reports whether the server took it.
func handOver(server *net.UnixConn, in, out *os.File) (taken bool) {
	if runtime.GOOS != "linux" || !isPipe(in) || !isPipe(out) {
		return false
	}
	answer, theirAnswer, err := os.Pipe()
	if err != nil {
		return false
	}
	defer answer.Close()

	first := make([]byte, 1)
	if n, _ := in.Read(first); n == 1 { // the next read meets the error again
		offer := syscall.UnixRights(int(in.Fd()), int(out.Fd()), int(theirAnswer.Fd()))
		if _, _, err := server.WriteMsgUnix(first, offer, nil); err != nil {
			_, _ = server.Write(first) // a security module may forbid only the files
		}
	}
	_ = theirAnswer.Close()
	n, _ := answer.Read(first)
	return n == 1
}

// keepFlags is for whoever uses a file after the relay. A server that takes it has it no longer block, for them too.
func keepFlags(file *os.File) (restore func()) {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	return func() {
		if err == nil {
			_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
		}
	}
}

// isPipe rules out a terminal, which the user's shell could not use once it no longer blocks.
func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().Type() == fs.ModeNamedPipe
}

// A relayedConn is the server's end of a socket. It moves to the relay's own input and output if
// the first read brings them. Nothing may be written before that read has returned.
type relayedConn struct {
	socket *net.UnixConn
	in     io.Reader // nil before the first read
	out    io.Writer
}

func (c *relayedConn) Read(data []byte) (int, error) {
	if c.in != nil {
		return c.in.Read(data)
	}
	c.in, c.out = c.socket, c.socket
	control := unixsocket.ControlFor(offeredFiles)
	n, size, _, _, err := c.socket.ReadMsgUnix(data, control)
	var files []*os.File
	for _, fd := range unixsocket.Descriptors(control[:size]) {
		_ = syscall.SetNonblock(fd, true) // so that Close ends a read that waits
		files = append(files, os.NewFile(uintptr(fd), "relay"))
	}
	if len(files) == offeredFiles {
		c.takeOver(files[0], files[1], files[2])
	} else {
		closeAll(files...)
	}
	return max(n, 0), err
}

// takeOver keeps in and out until the socket closes, so the link still ends with the relay.
func (c *relayedConn) takeOver(in, out, answer *os.File) {
	c.in, c.out = Widening(in), Widening(out)
	_, _ = answer.Write([]byte{0}) // if the relay has gone, so has the socket
	_ = answer.Close()
	go func() {
		_, _ = io.Copy(io.Discard, c.socket)
		closeAll(in, out)
	}()
}

func (c *relayedConn) Write(data []byte) (int, error) { return c.out.Write(data) }

func (c *relayedConn) Close() error { return c.socket.Close() }

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
