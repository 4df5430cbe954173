package jobhost

// A job shares the localhost of the executor that starts it. Its host keeps the
// handle of that, for the executors that run the thread's commands later.

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/unixsocket"
)

// handleWait bounds the wait for a host, which may be stopped.
const handleWait = 3 * time.Second

// Localhosts calls join with the handle that each running job of a thread holds.
// It asks no job twice, and none that s has started.
func (s Store) Localhosts(thread string, join func(handle *os.File)) {
	entries, _ := os.ReadDir(s.root) // there may never have been a job
	for _, entry := range entries {
		f, err := s.folder(entry.Name())
		if err != nil {
			continue
		}
		if _, met := s.met.Load(f); met || !f.mayRunFor(thread) {
			continue
		}
		if handle := f.askForHandle(); handle != nil {
			join(handle)
		}
		s.met.Store(f, nil)
	}
}

func (f folder) mayRunFor(thread string) bool {
	if _, err := os.Lstat(f.path(socketFile)); err != nil { // which spares reading the records of ended jobs
		return false
	}
	record, err := f.record()
	return err == nil && record.ThreadID == thread
}

func (f folder) askForHandle() *os.File {
	conn, _ := f.dial()
	if conn == nil {
		return nil
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(handleWait))
	_ = transfer.WriteValue(conn, greeting{Localhost: true}) // if that fails, so does the read
	handle, _ := receiveHandle(conn)
	return handle
}

// sendHandle sends one byte, and with it the handle unless that is nil.
func sendHandle(conn net.Conn, handle *os.File) error {
	var rights []byte
	if handle != nil {
		rights = unix.UnixRights(int(handle.Fd()))
	}
	_, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte{0}, rights, nil)
	return err
}

func receiveHandle(conn net.Conn) (*os.File, error) {
	control := unixsocket.ControlFor(1)
	_, size, _, _, err := conn.(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	fds := unixsocket.Descriptors(control[:size])
	if len(fds) == 0 {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "localhost"), nil
}
