package local

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/pty"
)

// Local is the machine that this program runs on. The exec-server serves one too.
type Local struct {
	info      func() machine.Info
	files     localFiles
	processes pty.Supervisor

	secretVariables func() []secret.Value
	secretFiles     secretFileFinder
}

var _ Environment = (*Local)(nil)

// NewLocal returns this machine. It does no work until it is used.
func NewLocal() *Local {
	return &Local{info: sync.OnceValue(describeHost), files: newLocalFiles(), secretVariables: sync.OnceValue(inheritableSecrets)}
}

// ID returns LocalID.
func (*Local) ID() string { return thread.LocalID }

// Status is always Ready.
func (*Local) Status() Status { return Status{State: thread.Ready} }

// Info describes this machine.
func (l *Local) Info(context.Context) (machine.Info, error) { return l.info(), nil }

// Sandbox says how this machine confines commands.
func (*Local) Sandbox(_ context.Context, backend string) (machine.SandboxSupport, error) {
	return sandbox.Probe(backend), nil
}

// Files returns this machine's file system.
func (l *Local) Files() ExecutorFileSystem { return l.files }

// Close terminates every process and its descendants, and waits for that.
func (l *Local) Close() error { return l.processes.Close() }

func describeHost() machine.Info {
	info := machine.Info{OS: runtime.GOOS, Shell: userShell(), Cwd: "/", Version: version.Version}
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
