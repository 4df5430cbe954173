package jobhost

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/unixsocket"
)

// These avoid the program's own name, so that a kill by that name spares the jobs.
const (
	hostName = "sidecar-job"
	// A launcher starts the host and exits, since editors end a language server with all of its descendants.
	launcherName = "sidecar-job-launcher"
)

// An order is all that a host needs to confine a job as its starter would have.
// Only the same binary reads it.
type order struct {
	Folder      []byte
	Job         machine.Job
	Argv        []string
	Cwd         machine.Path
	TTY         bool
	SecretRoots []machine.Path
	Watch       *machine.Watch
	Profile     sandbox.Stored
	First       []job.Event

	// These need not be UTF-8. Own are the starter's variables, which /proc would show if the host inherited them.
	Variables, Own, Followed, Reserved [][]byte
}

func newOrder(f folder, launch Launch) order {
	cmd := launch.Command
	o := order{
		Folder: []byte(f), Job: launch.Job, Argv: cmd.Argv, Cwd: cmd.Cwd, TTY: cmd.TTY, SecretRoots: cmd.SecretRoots, Watch: cmd.Watch,
		Profile:   sandbox.Stored{Profile: launch.Profile},
		Variables: packVariables(cmd.Env), Followed: packVariables(sandbox.FollowedVariables()),
		Own: pack(os.Environ()), Reserved: pack(append(sandbox.Reserved(), f.root())),
	}
	for _, event := range launch.First {
		o.First = append(o.First, noticeOf(event))
	}
	return o
}

// adopt makes this process confine as the starter does, and returns the command.
func (o order) adopt() machine.Command {
	os.Clearenv()
	for name, value := range unpackVariables(o.Own) {
		_ = os.Setenv(name, value) // a nameless one means nothing
	}
	sandbox.FollowVariables(unpackVariables(o.Followed))
	for _, path := range o.Reserved {
		sandbox.Reserve(string(path))
	}
	return machine.Command{
		Argv: o.Argv, Cwd: o.Cwd, Env: unpackVariables(o.Variables), TTY: o.TTY, WholeTree: true, SecretRoots: o.SecretRoots, Watch: o.Watch,
		ReportPorts: true,
	}
}

func pack(texts []string) (packed [][]byte) {
	for _, text := range texts {
		packed = append(packed, []byte(text))
	}
	return packed
}

func packVariables(variables map[string]string) (packed [][]byte) {
	for name, value := range variables {
		packed = append(packed, []byte(name+"="+value))
	}
	return packed
}

func unpackVariables(packed [][]byte) map[string]string {
	variables := map[string]string{}
	for _, entry := range packed {
		name, value, _ := strings.Cut(string(entry), "=")
		variables[name] = value
	}
	return variables
}

// spawn starts a host, and returns its first attachment.
func spawn(o order, localhost *os.File) (net.Conn, error) {
	pair, err := unixsocket.Pair()
	if err != nil {
		return nil, err
	}
	near, far := os.NewFile(uintptr(pair[0]), "host"), os.NewFile(uintptr(pair[1]), "starter")
	defer near.Close()
	launcher, err := startSelf(launcherName, far)
	_ = far.Close()
	if err != nil {
		return nil, fmt.Errorf("cannot start the job's host: %w", err)
	}
	_, _ = launcher.Wait() // if it has failed, nobody takes the order
	conn, err := net.FileConn(near)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(sendHandle(conn, localhost), transfer.WriteValue(conn, o)); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("cannot hand the job to its host: %w", err)
	}
	return conn, nil
}

// startSelf runs this program in a session of its own, with none of our streams or variables.
func startSelf(name string, stdin *os.File) (*os.Process, error) {
	program := "/proc/self/exe" // which still works after an upgrade has replaced the file
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	return os.StartProcess(program, []string{name}, &os.ProcAttr{
		Dir: "/", Env: []string{}, Files: []*os.File{stdin, null, null}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// An Executor runs the one command of a host.
type Executor interface {
	Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error)
	// Join makes handle the localhost of the command. It returns one for others to join with.
	Join(profile sandbox.Profile, handle *os.File) (*os.File, error)
	// Saved says that the user, and not the job, has written this text.
	Saved(path machine.Path, text []byte)
	Close() error
}

// TakeOver does not return if this process was started as a launcher or a host.
func TakeOver(newExecutor func() Executor) {
	switch {
	case slices.Equal(os.Args, []string{launcherName}):
		// A pipe that the starter had inherited would otherwise stay open for as long as the job runs.
		inherited, _ := os.ReadDir("/dev/fd")
		for _, entry := range inherited {
			if fd, err := strconv.Atoi(entry.Name()); err == nil {
				syscall.CloseOnExec(fd)
			}
		}
		_, _ = startSelf(hostName, os.Stdin)
		syscall.Exit(0)
	case slices.Equal(os.Args, []string{hostName}):
		_ = os.WriteFile("/proc/self/comm", []byte(hostName), 0)
		if starter, err := net.FileConn(os.Stdin); err == nil {
			_ = os.Stdin.Close()
			runHost(starter, newExecutor)
		}
		syscall.Exit(0)
	}
}
