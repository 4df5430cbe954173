// Package bootstrap reaches a machine that has nothing but sh: an ssh host, a
// container or a pod. Over one connection it installs the executor if it is
// missing, starts it detached, and attaches to its socket.
package bootstrap

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/version"
)

//go:embed bootstrap.sh
var script string

// containerRoute begins the name of a container's socket.
const containerRoute = "container-"

// A Target is an ssh host, or a container that is reached from that host or from this machine.
type Target struct {
	SSH        string   // a destination, as the user's own ssh knows it
	SSHArgs    []string // further options for ssh
	Container  *Container
	Env        []string // all variables of the program that runs here
	SearchPath string   // as in a [transport.Program]
}

// Dial connects to the target's executor. Only the bootstrap is bound by ctx.
// It completes the Container, so that the next Dial reaches the same one.
func (t Target) Dial(ctx context.Context) (rpc.Transport, error) {
	sh, err := t.withShell(ctx, func(sh *shell) error {
		if t.Container != nil {
			if err := t.Container.enter(sh); err != nil {
				return err
			}
		}
		return install(sh, t.route())
	})
	if err != nil {
		return nil, err
	}
	// Nothing is left in sh.lines: the executor says nothing until it is asked.
	return sh.Transport(), nil
}

// Pin completes the target's Container with what is current now, and does not enter it.
func (t Target) Pin(ctx context.Context) error {
	sh, err := t.withShell(ctx, t.Container.pin)
	if err != nil {
		return err
	}
	return sh.Close()
}

// String says briefly how the target is reached.
func (t Target) String() string {
	switch {
	case t.Container == nil:
		return "ssh " + t.SSH
	case t.SSH == "":
		return t.Container.String()
	}
	return "ssh " + t.SSH + ", " + t.Container.String()
}

// withShell starts sh on the ssh host or else here, and leaves it running if talk succeeds.
func (t Target) withShell(ctx context.Context, talk func(*shell) error) (*shell, error) {
	var program transport.Program
	if t.SSH != "" {
		program = t.ssh(ctx)
	} else {
		program = transport.Program{Name: "/bin/sh", Label: t.Container.clientName(), Env: t.Env, Dir: "/"}
	}
	sh, err := startShell(program)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = sh.Close() })
	err = talk(sh)
	if !stop() {
		err = sh.Explain(fmt.Errorf("%s timed out while %s (see connect_timeout_sec)", t, sh.stage))
	}
	if err != nil {
		_ = sh.Close()
		return nil, err
	}
	return sh, nil
}

// route tells apart the ways of reaching machines. Two of them can lead to
// different machines that share a home folder and a name, as containers do.
func (t Target) route() string {
	host := fmt.Appendf(nil, "%q %q", t.SSH, t.SSHArgs)
	if t.Container == nil {
		return fmt.Sprintf("%.4x", sha256.Sum256(host))
	}
	return fmt.Sprintf("%s%.4x", containerRoute, sha256.Sum256(fmt.Appendf(host, " %q", *t.Container)))
}

// CacheOf returns the folder of uploaded executors and their sockets, if socket is in one.
func CacheOf(socket string) (string, bool) {
	run := filepath.Dir(socket)
	return filepath.Dir(run), strings.HasSuffix(run, "/agent-sidecar/run")
}

// InContainer reports whether a socket in that folder belongs to a container, and not to an ssh host.
func InContainer(socket string) bool { return strings.HasPrefix(filepath.Base(socket), containerRoute) }

// install is our side of the talk with bootstrap.sh.
func install(sh *shell, route string) error {
	if err := sh.send(fmt.Sprintf("version=%s route=%s\n%s", version.Version, route, script)); err != nil {
		return err
	}
	var executor *executor
	var platform string
	for {
		said, err := sh.next()
		switch {
		case err != nil:
		case said.word == "platform":
			sh.stage, platform = "looking for the executor", platformOf(said.rest)
			if executor, err = findExecutor(platform); err == nil {
				_, err = fmt.Fprintln(sh, executor.offer())
			}
		case said.word == "upload" && executor != nil:
			sh.stage = "uploading the executor"
			err = executor.send(sh)
		case said.word == "ready":
			return nil
		case said.word == "missing":
			err = missingExecutor(platform)
		default:
			err = sh.failure()
		}
		if err != nil {
			return err
		}
	}
}
