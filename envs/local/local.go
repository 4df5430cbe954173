// Package local is the Environment of the machine that this program runs on.
package local

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/jobhost"
	"agent-sidecar/envs/local/replica"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/pty"
)

// Machine is the machine that this program runs on. The exec-server serves one too.
type Machine struct {
	info      func() machine.Info
	files     fileSystem
	processes pty.Supervisor
	index     *tree.Index
	guard     *guard.Guard
	replicas  *replica.Set
	jobs      jobhost.Store
	login     login
	// releasing is read-locked for each confined command, until its sandbox has been released.
	releasing sync.RWMutex
	visitors  waitingRoom

	secretVariables func() []secret.Value
	secretFiles     secretFileFinder
}

var _ envs.Environment = (*Machine)(nil)

// New returns this machine. It does no work until it is used.
func New() *Machine {
	dirs, _ := home.Find() // without a state folder, what git does not hold is a gap
	index := tree.New(dirs.State)
	return &Machine{
		info: sync.OnceValue(describeHost), files: newFileSystem(index), index: index, guard: guard.New(index, dirs.State), replicas: replica.NewSet(index),
		jobs:            jobhost.NewStore(dirs.State),
		secretVariables: sync.OnceValue(func() []secret.Value { return inheritableSecrets(os.Environ()) }),
	}
}

// ID returns [thread.LocalID].
func (*Machine) ID() string { return thread.LocalID }

// Connect has nothing to do.
func (*Machine) Connect() {}

// Status is always Ready.
func (*Machine) Status() envs.Status { return envs.Status{State: thread.Ready} }

// Ping takes no time.
func (*Machine) Ping(context.Context) (time.Duration, error) { return 0, nil }

// UntilStall returns ctx, since this machine never stalls.
func (*Machine) UntilStall(ctx context.Context, _ time.Duration) context.Context { return ctx }

// Info describes this machine.
func (l *Machine) Info(context.Context) (machine.Info, error) { return l.info(), nil }

// Sandbox says how this machine confines commands.
func (*Machine) Sandbox(_ context.Context, backend string) (machine.SandboxSupport, error) {
	return confine.Probe(backend), nil
}

// Files returns this machine's file system.
func (l *Machine) Files() envs.ExecutorFileSystem { return l.files }

// Lookout remembers nothing, since to ask this machine again takes no round trip.
func (l *Machine) Lookout() envs.Lookout { return lookout{l.files, l} }

type lookout struct {
	envs.Reader
	*Machine
}

func (lookout) Unchanged() bool { return false }
func (lookout) Forget()         {}

// Tree returns the index of this machine's workspace roots.
func (l *Machine) Tree() envs.Tree { return guardedTree{l.index, l.guard} }

// Abandon says that a client has gone, perhaps without the checkpoint of a command. That can then be recovered even after Close.
func (l *Machine) Abandon() { l.index.Abandon() }

// Mirrors returns this machine as a side of mirrors. It is an envs.MirrorSource.
func (l *Machine) Mirrors() envs.Mirrors { return l.replicas }

// Close terminates every process and its descendants, and waits for that.
func (l *Machine) Close() error {
	defer l.index.Close()
	defer l.guard.Wait()
	err := l.processes.Close()
	l.releasing.Lock()
	defer l.releasing.Unlock()
	return err
}

func describeHost() machine.Info {
	info := machine.Info{OS: runtime.GOOS, Shell: userShell(), Cwd: "/", OwnTempName: sandbox.OwnTempName(), Version: version.Version}
	if cwd, err := os.Getwd(); err == nil {
		info.Cwd = info.Cwd.Resolve(cwd)
	}
	if info.Home, _ = machine.ParsePath(os.Getenv("HOME")); info.Home == "" {
		info.Home = sandbox.AccountHome()
	}
	info.ResolvedHome = resolved(info.Home)
	// Commands may write these, so TMPDIR must not be another name for the home folder.
	opensHome := func(dir machine.Path) bool {
		return slices.Contains([]machine.Path{"/", info.ResolvedHome}, resolved(dir))
	}
	for _, name := range []string{os.TempDir(), "/tmp"} {
		if dir, err := machine.ParsePath(name); err == nil && !slices.Contains(info.TempDirs, dir) && (dir == "/tmp" || !opensHome(dir)) {
			info.TempDirs = append(info.TempDirs, dir)
		}
	}
	return info
}

func resolved(path machine.Path) machine.Path {
	if target, err := filepath.EvalSymlinks(string(path)); err == nil && path != "" {
		return machine.Path(target)
	}
	return path
}

// userShell returns the user's shell if it speaks the language that models
// write and that the exec policy parses, which fish and tcsh do not.
func userShell() machine.Shell {
	for _, path := range []string{os.Getenv("SHELL"), "/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"} {
		name := filepath.Base(path)
		if (name == "bash" || name == "zsh") && filepath.IsAbs(path) && isProgram(path) {
			return machine.Shell{Name: name, Path: path}
		}
	}
	return machine.Shell{Name: "sh", Path: "/bin/sh"}
}
