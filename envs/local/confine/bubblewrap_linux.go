package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	envProgram = "/usr/bin/env"
	// Signals for the command go to its whole group. If bwrap died of them, the
	// command's handlers would be cut short, so only the command heeds them.
	commandSignals = "INT,QUIT,TERM"
)

// bubblewrap confines a command in namespaces of its own.
type bubblewrap struct {
	program string
	network *sharedNetwork // nil if there is none to join
}

func probeBubblewrap() (*backend, error) {
	program, err := findProgram("bwrap")
	if err != nil {
		return nil, errors.New("bubblewrap (bwrap) is not installed")
	}
	w := &bubblewrap{program: program}
	b := &backend{SandboxSupport: machine.SandboxSupport{Backend: sandbox.Bubblewrap}, ownLoopback: true, sockets: outsideSockets, wrap: w.wrap}

	if w.network, err = newSharedNetwork(program); err == nil {
		b.proxy = &proxy{listen: w.network.listen}
		if err = b.trial(); err == nil {
			return b, nil
		}
	}
	b.proxy = nil
	b.Caveat = fmt.Sprintf("Confined commands cannot reach allowed hosts, because their proxy cannot be set up (%v).", err)
	if err := b.trial(); err != nil {
		return nil, fmt.Errorf("bubblewrap does not work here (%w)", err)
	}
	return b, nil
}

// findProgram looks a program up once, so that one planted later is never run.
func findProgram(name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}

func (w *bubblewrap) wrap(cmd *exec.Cmd, c *Confinement) error {
	outer := []string{envProgram, "--ignore-signal=" + commandSignals}
	options := []string{"--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"}
	switch c.network {
	case sandbox.Proxied:
		outer = append(outer, w.network.enter()...)
	case sandbox.Offline:
		options = append(options, "--unshare-net")
	}
	// These run unconfined, so no command may be able to replace them.
	for _, program := range []string{w.program, w.network.program()} {
		if c.layout.RuleFor(machine.Path(program)).Access == sandbox.CanWrite && c.layout.RuleFor("/").Access != sandbox.CanWrite {
			return fmt.Errorf("%s is in a folder that commands can write; take that folder out of PATH", program)
		}
	}

	mounts, err := c.mounts(cmd)
	if err != nil {
		return err
	}
	options = append(options, mounts...)

	filter, err := filterFile(seccompFilter(c.network, nil))
	if err != nil {
		return err
	}
	options = append(options, "--seccomp", c.inherit(cmd, filter))
	if c.setup, c.handed, err = socketPair(unix.SOCK_STREAM); err != nil {
		return err
	}
	options = append(options, "--block-fd", c.inherit(cmd, c.handed))
	if _, err := c.setup.Write([]byte{0}); err != nil {
		return err
	}

	// What steers the dynamic loader must not reach the unconfined programs.
	inner := []string{envProgram, "--default-signal=" + commandSignals}
	cmd.Env = slices.DeleteFunc(slices.Clone(cmd.Env), func(entry string) bool {
		steers := strings.HasPrefix(entry, "LD_") || strings.HasPrefix(entry, "GCONV_PATH=") || strings.HasPrefix(entry, "LOCPATH=")
		if steers {
			inner = append(inner, entry)
		}
		return steers
	})
	if !slices.ContainsFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "PWD=") }) { // bwrap adds it
		inner = slices.Insert(inner, 1, "--unset=PWD")
	}

	argv, exact := envCanRun(cmd)
	if !exact {
		self, err := os.Open(selfProgram)
		if err != nil {
			return err
		}
		fd := c.inherit(cmd, self)
		options = append(options, linkHelper(fd)...)
		argv = append([]string{helperName, runMode, fd, cmd.Path}, cmd.Args...)
	}
	cmd.Path, cmd.Args = envProgram, slices.Concat(outer, []string{w.program}, options, []string{"--"}, inner, argv)
	return nil
}

// envCanRun returns the arguments with which env runs cmd, unless env would
// take the program for an assignment or cannot give it the name it asks for.
func envCanRun(cmd *exec.Cmd) (argv []string, ok bool) {
	renamed := filepath.Base(cmd.Args[0]) != filepath.Base(cmd.Path)
	return append([]string{cmd.Path}, cmd.Args[1:]...), !renamed && !strings.Contains(cmd.Path, "=")
}
