package confine

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// probed holds the outcome of each probe, which runs at most once.
var probed struct {
	bubblewrap, landlock func() (*backend, error)
	sync.Once
}

func findBackend(name string) (*backend, error) {
	probed.Do(func() {
		probed.bubblewrap, probed.landlock = sync.OnceValues(probeBubblewrap), sync.OnceValues(probeLandlock)
	})
	switch name {
	case sandbox.Bubblewrap:
		return probed.bubblewrap()
	case sandbox.Landlock:
		return probed.landlock()
	case "":
		return bestOf(probed.bubblewrap, probed.landlock)
	default:
		return nil, fmt.Errorf("there is no %s sandbox on Linux", name)
	}
}

// bestOf falls back to the second back end, Landlock, whose caveat then says why.
func bestOf(first, second func() (*backend, error)) (*backend, error) {
	b, why := first()
	if why == nil {
		return b, nil
	}
	b, err := second()
	if err != nil {
		return nil, fmt.Errorf("%w, and %w", err, why)
	}
	fallback := *b
	fallback.SandboxSupport = machine.SandboxSupport{Backend: b.Backend, Caveat: strings.TrimSpace(fmt.Sprintf("%s Landlock confines commands instead, because %v.", b.Caveat, why))}
	return &fallback, nil
}

// inherit hands a file to the command and returns its descriptor there.
func (c *Confinement) inherit(cmd *exec.Cmd, file *os.File) string {
	c.files = append(c.files, file)
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	return strconv.Itoa(2 + len(cmd.ExtraFiles))
}

// withoutCapabilities runs f on a thread that, for so long, has none in effect.
func withoutCapabilities(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	idle := held
	if idle[0].Effective, idle[1].Effective = 0, 0; idle == held {
		return f()
	}
	if err := unix.Capset(&header, &idle[0]); err != nil {
		return fmt.Errorf("put capabilities aside: %w", err)
	}
	defer func() { _ = unix.Capset(&header, &held[0]) }() // they are still permitted
	return f()
}

// openExactly returns a handle on path, and fails if a link has appeared in it.
func openExactly(path machine.Path) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, string(path), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}
