package keeper

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// maxFiles bounds the descriptors of one message; it is the limit of Linux.
const maxFiles = 253

// A Conn is one end of the socket between a keeper and the program that launched it.
type Conn struct {
	socket *os.File
	raw    syscall.RawConn

	sending sync.Mutex // keeps each message whole
	rights  []byte     // for Receive
}

// Launch starts a keeper. It ends all that it has started, and then itself, once the Conn is closed for writing.
func Launch() (*Conn, *os.Process, error) {
	program, err := executable()
	if err != nil {
		return nil, nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	sockets, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	far := os.NewFile(uintptr(sockets[1]), "supervisor")
	defer far.Close()
	conn, err := newConn(sockets[0])
	if err != nil {
		return nil, nil, err
	}

	// It shares no stream, variable or process group with us: nobody waits for
	// its output, it holds no secret, and a signal to our group spares it.
	process, err := os.StartProcess(program, []string{processName}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=1", "GOGC=25"}, // it keeps next to nothing
		Files: []*os.File{null, null, null, inheritedSocket: far},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, process, nil
}

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	sockets, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(sockets[0])
		syscall.CloseOnExec(sockets[1])
	}
	return sockets, err
}

// newConn takes over a socket.
func newConn(fd int) (*Conn, error) {
	blockingErr := syscall.SetNonblock(fd, true)
	socket := os.NewFile(uintptr(fd), "keeper")
	raw, err := socket.SyscallConn()
	if err = cmp.Or(blockingErr, err); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return &Conn{socket: socket, raw: raw, rights: make([]byte, syscall.CmsgSpace(4*maxFiles))}, nil
}

// Send is safe for concurrent use.
func (c *Conn) Send(m Message) error {
	var rights []byte
	if files := m.Command.Files; len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	data := m.encode()

	c.sending.Lock()
	defer c.sending.Unlock()
	n, err := whenReady(c.raw.Write, func(fd int) (int, error) { return syscall.SendmsgN(fd, data, rights, nil, 0) })
	if err == nil && n < len(data) {
		_, err = c.socket.Write(data[n:])
	}
	return err
}

// Receive is for one goroutine only.
func (c *Conn) Receive() (Message, error) {
	var h header
	var files []*os.File
	n, err := whenReady(c.raw.Read, func(fd int) (int, error) {
		syscall.ForkLock.RLock() // until the files are marked to close on exec
		defer syscall.ForkLock.RUnlock()
		n, rightsSize, _, _, err := syscall.Recvmsg(fd, h.bytes(), c.rights, 0)
		if err == nil {
			files, err = adoptFiles(c.rights[:rightsSize])
		}
		return n, err
	})
	if err != nil {
		return Message{}, err
	}
	if _, err := io.ReadFull(c.socket, h.bytes()[n:]); err != nil {
		return Message{}, err
	}
	body := make([]byte, h.size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return Message{}, err
	}
	return decode(h, body, files), nil
}

func adoptFiles(rights []byte) (files []*os.File, err error) {
	controls, err := syscall.ParseSocketControlMessage(rights)
	for _, control := range controls {
		fds, parseErr := syscall.ParseUnixRights(&control)
		err = errors.Join(err, parseErr)
		for _, fd := range fds {
			syscall.CloseOnExec(fd)
			files = append(files, os.NewFile(uintptr(fd), "child"))
		}
	}
	return files, err
}

// whenReady makes a system call that would block again and again, each time that poll finds the socket ready.
func whenReady(poll func(func(fd uintptr) (done bool)) error, call func(fd int) (int, error)) (n int, err error) {
	pollErr := poll(func(fd uintptr) bool {
		n, err = call(int(fd))
		return !errors.Is(err, syscall.EAGAIN)
	})
	return n, cmp.Or(pollErr, err)
}

// CloseWrite tells the other end that no more will come.
func (c *Conn) CloseWrite() (err error) {
	controlErr := c.raw.Control(func(fd uintptr) { err = syscall.Shutdown(int(fd), syscall.SHUT_WR) })
	return cmp.Or(controlErr, err)
}

// Close closes the socket.
func (c *Conn) Close() error { return c.socket.Close() }
