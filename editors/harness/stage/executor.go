package stage

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// An executor is the exec-server of one remote environment.
type executor struct {
	program, socket, dir string
	env                  []string

	mu      sync.Mutex
	process *os.Process   // nil while it is down; guarded by mu
	exited  chan struct{} // guarded by mu
}

// Socket returns where a remote's exec-server listens.
func (s *Stage) Socket(id string) string { return s.executors[id].socket }

// StartRemote starts a remote's exec-server, if it is down, and waits until it listens.
func (s *Stage) StartRemote(ctx context.Context, id string) error {
	return s.withExecutor(id, func(e *executor) error { return e.start(ctx) })
}

// StopRemote sends a remote's exec-server a signal, and waits for it to end.
func (s *Stage) StopRemote(id string, signal syscall.Signal) error {
	return s.withExecutor(id, func(e *executor) error {
		e.end(signal)
		return nil
	})
}

func (s *Stage) withExecutor(id string, f func(*executor) error) error {
	if e := s.executors[id]; e != nil {
		return f(e)
	}
	return fmt.Errorf("there is no remote machine %q", id)
}

func (e *executor) start(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.process != nil {
		return nil
	}
	var stderr bytes.Buffer
	cmd := exec.Command(e.program, "exec-server", "--listen", "unix://"+e.socket)
	cmd.Dir, cmd.Env, cmd.Stderr = e.dir, e.env, &stderr
	cmd.SysProcAttr, cmd.WaitDelay = attributes(), time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	e.process, e.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for {
		if conn, err := net.Dial("unix", e.socket); err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-exited:
			e.process = nil
			return fmt.Errorf("its executor ended (%s): %s", cmd.ProcessState, bytes.TrimSpace(stderr.Bytes()))
		case <-ctx.Done():
			return fmt.Errorf("waiting for its executor: %w", context.Cause(ctx))
		}
	}
}

func (e *executor) stop() { e.end(syscall.SIGTERM) }

func (e *executor) end(signal syscall.Signal) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if process := e.process; process != nil {
		_ = process.Signal(signal)
		defer time.AfterFunc(10*time.Second, func() { _ = process.Kill() }).Stop()
		<-e.exited
		e.process = nil
	}
}
