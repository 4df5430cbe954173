// Package transport makes the connections that carry the exec-server protocol:
// through a launched program, a Unix socket or a websocket.
package transport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
)

const (
	// A launcher gets exitGrace to end at the end of its input, and termGrace more after SIGTERM.
	exitGrace = 500 * time.Millisecond
	termGrace = 5 * time.Second
)

// A Program speaks the exec-server protocol on its stdio, or leads to one that does.
type Program struct {
	Name string
	Args []string
	Env  []string // all of its variables
	Dir  string
	// SearchPath is where Name is looked up, by default our own PATH.
	SearchPath string
	// Label stands for the program in errors, by default its name.
	Label string
}

// Dial launches the program.
func (p Program) Dial() (rpc.Transport, error) {
	launcher, err := p.Launch()
	if err != nil {
		return nil, err
	}
	return launcher.Transport(), nil
}

// A Launcher is the stdin and stdout of a running Program. Once the program has
// ended, Read and Write fail with its exit status, its stderr and a likely fix.
type Launcher struct {
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	stderr tail
	exited chan struct{}
	stop   sync.Once
}

// Launch starts the program in a session of its own, where it has no terminal
// to ask for a password on and the user's Ctrl-C does not reach it.
func (p Program) Launch() (*Launcher, error) {
	cmd := &exec.Cmd{Args: append([]string{p.Name}, p.Args...)}
	cmd.Path, cmd.Err = p.find()
	l := &Launcher{name: cmp.Or(p.Label, filepath.Base(p.Name)), cmd: cmd, exited: make(chan struct{})}
	cmd.Env, cmd.Dir, cmd.Stderr = p.Env, p.Dir, &l.stderr
	cmd.SysProcAttr = launcherAttributes()
	cmd.WaitDelay = exitGrace // an ssh control master keeps stderr open

	// Not StdoutPipe, which Wait would close with output still unread.
	output, input := os.Pipe, pipeToChild
	if filepath.Base(p.Name) == "ssh" { // another program may mind: a socket cannot be opened as /dev/stdin
		output, input = socketPair, socketPair
	}
	stdout, childStdout, err := output()
	if err != nil {
		return nil, err
	}
	defer childStdout.Close()
	stdin, childStdin, err := input()
	if err == nil {
		defer childStdin.Close()
		l.stdin, l.stdout, cmd.Stdin, cmd.Stdout = Widening(stdin), Widening(stdout), childStdin, childStdout
		started := make(chan error)
		go l.run(started)
		err = <-started
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return nil, envs.WithRemedy(err, "install "+l.name+" on this machine, or correct its path in environments.toml")
		}
		return nil, err
	}
	return l, nil
}

func (p Program) find() (string, error) {
	if strings.Contains(p.Name, "/") {
		return p.Name, nil
	}
	for _, dir := range filepath.SplitList(cmp.Or(p.SearchPath, os.Getenv("PATH"))) {
		if path, err := exec.LookPath(filepath.Join(dir, p.Name)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	if p.Name == "agent-sidecar" {
		return os.Executable() // an editor's bundled copy is not on PATH
	}
	return p.Name, fmt.Errorf("%s: %w, outside the workspace", p.Name, exec.ErrNotFound)
}

// Transport speaks NDJSON with the program. It has the Launcher's Explain.
func (l *Launcher) Transport() rpc.Transport { return launched{rpc.NoisyLines(l, l), l} }

type launched struct {
	rpc.Transport
	launcher *Launcher
}

func (t launched) BytesRead() int64        { return rpc.BytesRead(t.Transport) }
func (t launched) Explain(err error) error { return t.launcher.Explain(err) }

func (l *Launcher) run(started chan<- error) {
	runtime.LockOSThread() // Linux sends the parent-death signal when the forking thread ends
	defer runtime.UnlockOSThread()
	defer close(l.exited)
	err := l.cmd.Start()
	started <- err
	if err == nil {
		_ = l.cmd.Wait()    // ProcessState holds the outcome
		_ = l.stdin.Close() // a child that outlives it may hold the pipe, and never read
	}
}

func (l *Launcher) Read(data []byte) (int, error) {
	n, err := l.stdout.Read(data)
	if errors.Is(err, io.EOF) {
		err = l.failure()
	}
	return n, err
}

func (l *Launcher) Write(data []byte) (int, error) {
	n, err := l.stdin.Write(data)
	if err != nil {
		err = l.failure()
	}
	return n, err
}

// CloseWrite ends the program's input.
func (l *Launcher) CloseWrite() error { return l.stdin.Close() }

// Close ends the program and waits for that.
func (l *Launcher) Close() error {
	l.stop.Do(func() {
		_ = l.stdin.Close()
		_ = l.stdout.Close()
		if l.exitsWithin(exitGrace) {
			return
		}
		_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGTERM)
		_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGCONT) // a stopped process handles no signal
		if !l.exitsWithin(termGrace) {
			_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGKILL)
			<-l.exited
		}
	})
	return nil
}

// Explain adds to err what the program has written to stderr, and a likely fix.
func (l *Launcher) Explain(err error) error {
	stderr := l.stderr.String()
	if stderr != "" {
		err = fmt.Errorf("%w: %s", err, stderr)
	}
	return WithFix(err, stderr, "try "+l.name+" by hand, with the arguments in environments.toml, to see what stops it")
}

func (l *Launcher) failure() error {
	if !l.exitsWithin(termGrace) {
		return l.Explain(fmt.Errorf("%s closed its input or output", l.name))
	}
	return l.Explain(fmt.Errorf("%s ended (%s)", l.name, l.cmd.ProcessState))
}

func (l *Launcher) exitsWithin(limit time.Duration) bool {
	select {
	case <-l.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	const kept = 2 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	if extra := len(t.text) - kept; extra > 0 {
		t.text = t.text[:copy(t.text, t.text[extra:])]
	}
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Printable(string(t.text))
}

// Printable makes another machine's text safe to put in a message.
func Printable(text string) string { return termtext.Visible(strings.TrimSpace(text)) }
