package pty

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
)

type op uint8

const (
	// To the keeper.
	opStart op = iota
	opInterrupt
	opTerminate

	// From the keeper.
	opStarted // Value is the process id
	opFailed  // Value is the errno
	opExited  // Value is the leader's wait status
	opGone    // no descendant is left
)

// maxFiles bounds the descriptors of one message; it is the limit of Linux.
const maxFiles = 253

type header struct {
	Op    op
	Job   uint32
	Value uint32
	Size  uint32 // of the words that follow

	Argc uint32
	TTY  bool
}

// A message travels between a Supervisor and its keeper. Only opStart has more
// than a header. Its words are the program, the folder, the arguments and the
// variables, and its files are the child's descriptors.
type message struct {
	header
	words []string
	files []*os.File
}

func (m message) send(conn *net.UnixConn) error {
	body := strings.Join(m.words, "\x00")
	m.Size = uint32(len(body))
	data, err := binary.Append(nil, binary.NativeEndian, m.header)
	if err != nil {
		return err
	}
	data = append(data, body...)

	var rights []byte
	if len(m.files) > 0 {
		fds := make([]int, len(m.files))
		for i, file := range m.files {
			fds[i] = int(file.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// A receiver reads messages from a stream socket.
type receiver struct {
	conn         *net.UnixConn
	head, rights []byte
}

func newReceiver(conn *net.UnixConn) receiver {
	return receiver{conn, make([]byte, binary.Size(header{})), make([]byte, syscall.CmsgSpace(4*maxFiles))}
}

func (r receiver) receive() (m message, err error) {
	n, rightsSize, _, _, err := r.conn.ReadMsgUnix(r.head, r.rights)
	if err != nil {
		return m, err
	}
	if _, err := io.ReadFull(r.conn, r.head[n:]); err != nil {
		return m, err
	}
	if _, err := binary.Decode(r.head, binary.NativeEndian, &m.header); err != nil || m.Op != opStart {
		return m, err
	}
	body := make([]byte, m.Size)
	if _, err := io.ReadFull(r.conn, body); err != nil {
		return m, err
	}
	m.words = strings.Split(string(body), "\x00")

	controls, err := syscall.ParseSocketControlMessage(r.rights[:rightsSize])
	for _, control := range controls {
		fds, parseErr := syscall.ParseUnixRights(&control)
		err = errors.Join(err, parseErr)
		for _, fd := range fds {
			m.files = append(m.files, os.NewFile(uintptr(fd), "child"))
		}
	}
	return m, err
}

// unixConn takes over a socket.
func unixConn(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
