package transport

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// errNoServer means that nothing listens on the socket. No input has been read.
var errNoServer = errors.New("no executor is listening")

// StdioToUDS joins a program to an exec-server. It understands none of the bytes,
// so the work outlives it: the processes belong to the server.
//
// It hands in and out over to the server if it can. Otherwise it copies in to the socket and the
// socket to out; at the end of in it half-closes the socket and goes on copying, so that no reply
// is lost. It returns once the server has closed its end, even if a read of in still blocks.
//
// If nothing listens and start is set, it first starts a detached server.
func StdioToUDS(socket string, start bool, in, out *os.File) error {
	err := join(socket, in, out)
	if !start || !errors.Is(err, errNoServer) {
		return err
	}
	// If ours fails to start, that may be because another relay's has.
	startErr := startServer(socket)
	if err = join(socket, in, out); startErr != nil && errors.Is(err, errNoServer) {
		return startErr
	}
	return err
}

func join(socket string, in, out *os.File) error {
	conn, err := DialUnix(socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w on %s", errNoServer, socket)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	defer keepFlags(in)()
	defer keepFlags(out)()
	go func() {
		if !handOver(conn, in, out) {
			_ = pass(conn, Widening(in)) // whichever side failed, the server must see the end
			_ = conn.CloseWrite()
		}
	}()
	return pass(Widening(out), conn)
}

// pass hides the files' own ways to copy from io.CopyBuffer, as those move small pieces.
func pass(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
	return err
}
