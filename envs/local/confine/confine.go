// Package confine runs a command inside a sandbox profile, with bubblewrap,
// Landlock or Seatbelt, and a proxy that holds each connection for an answer.
package confine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"agent-sidecar/envs/local/caches"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A backend is one way to confine a command, found to work on this machine.
type backend struct {
	machine.SandboxSupport
	// proxy is nil if the back end cannot lead a command to one.
	proxy *proxy
	// supervised says that a supervisor makes the changes of its commands.
	supervised bool
	// ownLoopback says that commands have a localhost of their own.
	ownLoopback bool
	// localhost, if set, can be shared with other executors. join returns this back end with one of theirs.
	localhost localhost
	join      func(handle *os.File) (*backend, error)
	// sockets, if set, lists those outside the sandbox. Without a supervisor, only hiding them blocks them.
	sockets func(sandbox.Reach) []machine.Path
	wrap    func(*exec.Cmd, *Confinement) error
}

// Probe says how this machine confines commands with the named back end, or
// with the best one if the name is empty. The first call runs a trial command,
// so it does not belong on the start-up path.
func Probe(name string) machine.SandboxSupport {
	b, err := findBackend(name)
	if err != nil {
		return machine.SandboxSupport{Caveat: err.Error()}
	}
	return b.SandboxSupport
}

// A Confinement is the sandbox around one command. All its methods work on
// nil, which stands for none.
type Confinement struct {
	backend string
	profile sandbox.Profile // resolved
	layout  sandbox.Layout
	network sandbox.Reach
	sockets []machine.Path // that the layout hides
	// listSockets is the back end's sockets.
	listSockets func(sandbox.Reach) []machine.Path
	caches      *caches.Lease
	author      *ledger.Author // set if a supervisor records the command's changes
	sentry      *guard.Sentry
	gate        *gate      // set if network is Proxied
	files       []*os.File // that the command inherits
	// setup, if set, is our end of a socket that holds one byte, which the back
	// end takes just before it runs the command. handed is the other end.
	setup, handed *os.File
	awaited       atomic.Bool // SetupFailed will close setup
	refusedInTemp atomic.Pointer[machine.Path]
}

// Options are the rest of what a sandbox is made with.
type Options struct {
	// Announce gets each connection that the command asks the proxy for,
	// from any goroutine. It then waits for [Confinement.AnswerDial].
	Announce func(machine.Dial)
	// Sentry, if set, judges the files that run unasked before a supervisor writes them.
	Sentry *guard.Sentry
	// Failed is an attempt whose setup has failed, usually because a socket vanished. Sockets that have appeared
	// since are then left alone, as if the command had started, so that a stream of them cannot fail every attempt.
	Failed *Confinement
}

// Command rewrites a command that is ready to start so that it runs inside p:
// it replaces Path, Args and Env, and appends to ExtraFiles. With the Unconfined profile
// it changes nothing and returns nil. The command must lead its own session.
func Command(cmd *exec.Cmd, p sandbox.Profile, opts Options) (*Confinement, error) {
	if !p.Confines() {
		return nil, nil
	}
	b, err := backendFor(p)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sandbox.ErrUnavailable, err)
	}
	return b.confine(cmd, p, opts)
}

func (b *backend) confine(cmd *exec.Cmd, p sandbox.Profile, opts Options) (_ *Confinement, err error) {
	if cmd.Env == nil {
		cmd.Env = os.Environ()
	}
	p = p.Resolve()
	if err := p.CheckRead(sandbox.FollowLinks(machine.Path(cmd.Dir))); err != nil {
		return nil, err
	}

	c := &Confinement{backend: b.Backend, network: p.Network, listSockets: b.sockets, sentry: opts.Sentry}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	// Root's commands lose its capabilities, so the layout is made of what they will see.
	err = withoutCapabilities(func() (err error) {
		if err := p.MakeOwnTemp(); err != nil { // the model is told of it under every back end
			return err
		}
		if p.Caches {
			if c.caches, err = caches.Open(cmd, p, b.supervised); err != nil {
				return err
			}
			p, cmd.Env = c.caches.Grant(p), overlay(cmd.Env, c.caches.Variables())
		}
		if b.supervised {
			giveOwnTemp(cmd, p)
		} else if b.sockets != nil {
			c.sockets = b.sockets(p.Network)
		}
		if failed := opts.Failed; failed != nil {
			c.sockets = slices.DeleteFunc(c.sockets, func(socket machine.Path) bool { return !slices.Contains(failed.sockets, socket) })
		}
		c.profile = p
		c.layout, err = p.Layout(c.sockets)
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.network == sandbox.Proxied && b.proxy == nil {
		c.network = sandbox.Offline
	}
	if c.network == sandbox.Proxied {
		if c.gate, err = b.proxy.admit(opts.Announce); err != nil {
			return nil, fmt.Errorf("start the sandbox's proxy: %w", err)
		}
		usual := c.gate.variables(b.ownLoopback)
		cmd.Env = overlay(cmd.Env, append(usual, c.caches.ProxyVariables(usual)...))
	}
	if err := b.wrap(cmd, c); err != nil {
		return nil, fmt.Errorf("set up %s: %w", b.Backend, err)
	}
	return c, nil
}

// giveOwnTemp keeps a command's tools from the folders that the same tools have made for the user, which it cannot write.
func giveOwnTemp(cmd *exec.Cmd, p sandbox.Profile) {
	for _, entry := range cmd.Env {
		if name, found := strings.CutPrefix(entry, "TMPDIR=/"); found && p.CheckWrite(sandbox.FollowLinks(machine.Path("/"+name))) == nil {
			return // the user has chosen one that is all the commands'
		}
	}
	if dir := p.OwnTemp(); dir != "" {
		cmd.Env = overlay(cmd.Env, []string{"TMPDIR=" + string(dir), "TMUX_TMPDIR=" + string(dir)})
	}
}

// SetupFailed waits, after the command has been started, until the sandbox
// stands. If it reports true, the command has not run and never will.
func (c *Confinement) SetupFailed(ctx context.Context) bool {
	if c == nil || c.setup == nil {
		return false
	}
	c.awaited.Store(true)
	_ = c.handed.Close()
	defer c.setup.Close()
	defer context.AfterFunc(ctx, func() { _ = c.setup.Close() })()
	_, err := c.setup.Read(make([]byte, 1))
	removeLitter(c.layout)
	return errors.Is(err, syscall.ECONNRESET) // the other end was closed with the byte unread
}

// AnswerDial lets an announced connection through, or refuses it.
// A late or repeated answer does nothing.
func (c *Confinement) AnswerDial(id string, allow bool) {
	if c != nil && c.gate != nil {
		c.gate.answer(id, allow)
	}
}

// Close releases the sandbox and cuts its connections, once the command's whole
// tree has ended or it has failed to start.
func (c *Confinement) Close() {
	if c == nil {
		return
	}
	if c.gate != nil {
		c.gate.close()
	}
	if c.setup != nil && !c.awaited.Load() {
		_ = c.setup.Close()
	}
	for _, file := range c.files {
		_ = file.Close()
	}
	c.author.Close()
	c.caches.Close()
}

// overlay returns env with the given NAME=VALUE entries in place of its own.
func overlay(env, entries []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	return append(kept, entries...)
}

// removeLitter deletes the empty files that bwrap makes to mount on, where a
// socket went away a moment before. They would keep its server from restarting.
func removeLitter(l sandbox.Layout) {
	for _, r := range l {
		if r.Kind != fs.ModeSocket {
			continue
		}
		if info, err := os.Lstat(string(r.Path)); err == nil && info.Mode() == 0o444 && info.Size() == 0 {
			_ = os.Remove(string(r.Path))
		}
	}
}
