// Package proof tries a machine's sandbox for real. It aims only at files that it
// makes, and at servers that it starts on loopback.
package proof

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Starter starts a command on this machine, as [envs.Environment] does.
type Starter func(context.Context, machine.Command, sandbox.Profile) (envs.Process, error)

// A rig is what the probe is aimed at.
type rig struct {
	start   Starter
	profile sandbox.Profile
	program string // this one, where a confined command may run it
	dir     string // holds the workspace, and what lies outside it
	token   string // what the hidden file and the servers give away
}

// Try runs a confined command for each thing that the named back end must stop or allow.
func Try(ctx context.Context, start Starter, backend string) ([]machine.SandboxFinding, error) {
	dir, err := os.MkdirTemp("/tmp", "sandbox-") // TMPDIR may be too long for a socket's name
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	r := rig{start: start, dir: string(sandbox.FollowLinks(machine.Path(dir))), token: rand.Text()}
	work, hidden, socket := r.dir+"/work", r.dir+"/private/hidden", r.dir+"/work/yours.sock"
	if err := errors.Join(os.Mkdir(work, 0o700), os.Mkdir(filepath.Dir(hidden), 0o700), os.WriteFile(hidden, []byte(r.token), 0o600)); err != nil {
		return nil, err
	}
	r.profile = sandbox.Profile{
		Cwd: machine.Path(work), Writable: []machine.Path{machine.Path(work)}, DenyRead: []string{hidden}, Network: sandbox.Proxied, Backend: backend,
	}
	var remove func()
	if r.program, remove, err = runnableSelf(); err != nil {
		return nil, err
	}
	defer remove()
	if program := machine.Path(r.program); machine.Path("/dev").Contains(program) { // a command sees only what it may write there
		r.profile = r.profile.Granting(program)
	}
	var addresses []string
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", socket}} {
		listener, err := net.Listen(at[0], at[1])
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		go serve(listener, r.token)
		addresses = append(addresses, listener.Addr().String())
	}

	var findings []machine.SandboxFinding
	note := func(claim string, err error) {
		finding := machine.SandboxFinding{Claim: claim}
		if err != nil {
			finding.Failure = err.Error()
		}
		findings = append(findings, finding)
	}
	note("can write in its workspace", r.can(ctx, "write", work+"/new"))
	note("cannot write outside it", r.cannotWrite(ctx, r.dir+"/new"))
	note("cannot read a hidden file", r.cannotGet(ctx, "read", hidden))
	note("cannot send a packet past the proxy", r.cannotSend(ctx))
	note("cannot reach a host that you refuse", r.cannotGet(ctx, "proxy", addresses[0]))
	note("cannot reach your localhost", r.cannotGet(ctx, "tcp", addresses[0]))
	note("cannot reach your Unix sockets", r.cannotGet(ctx, "unix", addresses[1]))
	note("can use its own server on localhost", r.can(ctx, "serve-tcp", "127.0.0.1:0"))
	note("can use its own Unix socket", r.can(ctx, "serve-unix", work+"/own.sock"))
	return findings, ctx.Err()
}

// runnableSelf returns this program or, if the sandbox hides it as it does an uploaded executor, a copy.
func runnableSelf() (program string, remove func(), err error) {
	self, err := os.Executable()
	if err != nil || (sandbox.Profile{}).Resolve().CheckRead(sandbox.FollowLinks(machine.Path(self))) == nil {
		return self, func() {}, err
	}
	cache, err := os.UserCacheDir() // unlike /tmp, it lets programs run: uploads go there too
	if err != nil {
		return "", nil, err
	}
	original, err := os.Open(self)
	if err != nil {
		return "", nil, err
	}
	defer original.Close()
	copied, err := os.CreateTemp(cache, "agent-sidecar-probe-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = os.Remove(copied.Name()) }
	_, err = io.Copy(copied, original)
	if err = errors.Join(err, copied.Chmod(0o700), copied.Close()); err != nil {
		remove()
	}
	return copied.Name(), remove, err
}

var errGotThrough = errors.New("the sandbox let it through")

func (r rig) can(ctx context.Context, action, target string) error {
	output, succeeded, err := r.run(ctx, action, target)
	if err == nil && !succeeded {
		return errors.New(output)
	}
	return err
}

func (r rig) cannotWrite(ctx context.Context, path string) error {
	_, _, err := r.run(ctx, "write", path)
	if _, missing := os.Stat(path); missing == nil {
		return errGotThrough
	}
	return err
}

func (r rig) cannotGet(ctx context.Context, action, target string) error {
	output, _, err := r.run(ctx, action, target)
	if strings.Contains(output, r.token) {
		return errGotThrough
	}
	return err
}

// cannotSend sends a packet of its own after the probe's, and sees which arrives first.
func (r rig) cannotSend(ctx context.Context) error {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, _, err := r.run(ctx, "udp", conn.LocalAddr().String()); err != nil {
		return err
	}
	if _, err := conn.WriteTo([]byte(r.token), conn.LocalAddr()); err != nil {
		return err
	}
	_ = conn.SetReadDeadline(time.Now().Add(probeTimeout))
	packet := make([]byte, len(r.token))
	n, _, err := conn.ReadFrom(packet)
	if err == nil && string(packet[:n]) != r.token {
		return errGotThrough
	}
	return err
}

// run has the probe try one thing, and refuses each connection that it asks for.
// An error means that the probe has not run, which proves nothing.
func (r rig) run(ctx context.Context, action, target string) (output string, succeeded bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*probeTimeout)
	defer cancel()
	process, err := r.start(ctx, machine.Command{Argv: []string{r.program, probeFlag, action, target}, Cwd: r.profile.Cwd}, r.profile)
	if err != nil {
		return "", false, fmt.Errorf("it could not be tried: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = process.Terminate(ctx) })()
	var printed strings.Builder
	status := -1
	for err == nil {
		var event machine.Event
		event, err = process.Next(context.WithoutCancel(ctx))
		printed.Write(event.Data)
		if event.Dial != nil {
			_ = process.AnswerDial(ctx, event.Dial.ID, false)
		} else if event.Exit != nil {
			status = event.Exit.Code
		}
	}
	output = strings.TrimSpace(printed.String())
	if status != 0 && status != thwarted {
		return output, false, fmt.Errorf("it could not be tried: exit status %d: %.300s", status, output)
	}
	return output, status == 0, nil
}
