// Package pty runs processes on terminals or pipes and leaves none behind.
//
// A Supervisor does not fork commands itself. It starts this program once more
// as a keeper, which forks them all and adopts whatever they abandon. So every
// descendant, however it detaches, can be found below the keeper; nothing else
// can; and when the Supervisor's process dies, even by SIGKILL, the keeper
// notices and ends them.
package pty

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"agent-sidecar/internal/machine"
	"agent-sidecar/pty/internal/keeper"
)

var errClosed = errors.New("the executor is shutting down")

// A Command is a process to start.
type Command struct {
	Program string   // an absolute path
	Argv    []string // including the name that the process sees
	Env     []string
	Dir     string
	// Files become descriptors 3 and up. The caller closes them after Start.
	Files []*os.File

	TTY       bool
	Size      machine.Size // zero means 24 by 80
	PipeStdin bool         // without it or TTY, stdin is the null device
	WholeTree bool         // Events stays open until no descendant is left
	Shielded  bool         // it starts with SIGINT, SIGQUIT and SIGTERM ignored
}

// A Supervisor starts processes and outlives them all. The zero value is ready
// to use, and costs nothing until its first Start.
type Supervisor struct {
	mu     sync.Mutex
	link   *link // nil until the first Start
	closed bool
}

// Start runs cmd in a session of its own.
func (s *Supervisor) Start(cmd Command) (*Process, error) {
	words := slices.Concat([]string{cmd.Program, cmd.Dir}, cmd.Argv, cmd.Env)
	if slices.ContainsFunc(words, func(word string) bool { return strings.ContainsRune(word, 0) }) {
		return nil, errors.New("an argument or a variable contains a NUL byte")
	}
	link, err := s.connect()
	if err != nil {
		return nil, err
	}
	p := &Process{link: link, writing: semaphore.NewWeighted(1), events: make(chan machine.Event)}
	stdio, err := p.openStdio(cmd)
	if err == nil {
		p.job, err = link.start(keeper.Command{
			Program: cmd.Program, Dir: cmd.Dir, Argv: cmd.Argv, Env: cmd.Env, Files: append(stdio, cmd.Files...), TTY: cmd.TTY, Shielded: cmd.Shielded,
		})
	}
	if !cmd.TTY {
		closeAll(stdio...)
	}
	if err != nil {
		p.closeStdio()
		return nil, fmt.Errorf("cannot start %s: %w", cmd.Program, err)
	}
	go p.run(cmd.WholeTree)
	return p, nil
}

// connect returns the link to a live keeper, which it starts if need be.
func (s *Supervisor) connect() (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if s.link == nil || s.link.ctx.Err() != nil {
		link, err := startKeeper()
		if err != nil {
			return nil, fmt.Errorf("cannot start the process keeper: %w", err)
		}
		s.link = link
	}
	return s.link, nil
}

// Close terminates every process and its descendants, and waits for that.
func (s *Supervisor) Close() error {
	s.mu.Lock()
	s.closed = true
	link := s.link
	s.mu.Unlock()
	if link != nil {
		link.close()
	}
	return nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nil and closed files are fine
	}
}
