package keeper

import (
	"bytes"
	"os"
	"unsafe"
)

// An Op is the kind of a Message.
type Op uint8

// The first three go to the keeper, and the rest come from it.
const (
	Start Op = iota
	Interrupt
	Terminate

	Started // Value is the process id
	Failed  // Value is the errno
	Exited  // Value is the leader's wait status
	Gone    // no descendant is left
)

// A Message travels between a keeper and the program that launched it.
type Message struct {
	Op    Op
	Job   uint32
	Value uint32
	// Command goes with Start.
	Command Command
}

// A Command is a process to start. None of its strings may contain a NUL.
type Command struct {
	Program, Dir string
	Argv, Env    []string
	Files        []*os.File // its descriptors, from 0
	TTY          bool
	Shielded     bool // it starts with SIGINT, SIGQUIT and SIGTERM ignored
}

// A header begins a Message on the wire. The strings of a Command follow it.
type header struct {
	op         Op
	tty        bool
	shielded   bool
	job, value uint32
	argc       uint32
	size       uint32 // of the strings
}

// bytes is the header's own memory, which will do, as both ends are one program.
func (h *header) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(h)), unsafe.Sizeof(*h))
}

func (m Message) encode() []byte {
	var body []byte
	if c := m.Command; m.Op == Start {
		for _, words := range [][]string{{c.Program, c.Dir}, c.Argv, c.Env} {
			for _, word := range words {
				body = append(append(body, word...), 0)
			}
		}
	}
	h := header{m.Op, m.Command.TTY, m.Command.Shielded, m.Job, m.Value, uint32(len(m.Command.Argv)), uint32(len(body))}
	return append(h.bytes(), body...)
}

func decode(h header, body []byte, files []*os.File) Message {
	m := Message{Op: h.op, Job: h.job, Value: h.value}
	if h.op == Start {
		var words []string
		for word := range bytes.SplitSeq(body[:len(body)-1], []byte{0}) {
			words = append(words, string(word))
		}
		m.Command = Command{Program: words[0], Dir: words[1], Argv: words[2:][:h.argc], Env: words[2+h.argc:], Files: files, TTY: h.tty, Shielded: h.shielded}
	}
	return m
}
