// Package sshboot reaches a machine that has nothing but sshd and sh. Over one
// ssh connection it installs the executor if it is missing, starts it detached,
// and attaches to its socket.
package sshboot

import (
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/version"
)

//go:embed bootstrap.sh
var script string

// marker begins each line that the script writes. All else is a start-up file's noise.
const marker = "agent-sidecar-bootstrap "

// A Host is a machine as the user's own ssh knows it.
type Host struct {
	Destination string
	Args        []string // further options for ssh
	Env         []string // all of ssh's variables
	SearchPath  string   // as in a [transport.Program]
}

// Dial connects to the host's executor. Only the bootstrap is bound by ctx.
func (h Host) Dial(ctx context.Context) (rpc.Transport, error) {
	args := h.arguments()
	if !h.hasConnectTimeout(ctx) {
		args = append([]string{"-o", "ConnectTimeout=10"}, args...) // or a dead host would take minutes
	}
	ssh, err := h.launch(args)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = ssh.Close() })
	b := bootstrap{ssh: ssh, lines: bufio.NewReaderSize(ssh, rpc.MaxNoise), stage: "logging in"}
	err = b.run(h.route())
	if !stop() {
		err = ssh.Explain(fmt.Errorf("ssh %s timed out while %s (see connect_timeout_sec)", h.Destination, b.stage))
	}
	if err != nil {
		_ = ssh.Close()
		return nil, err
	}
	// Nothing is left in b.lines: the executor says nothing until it is asked.
	return ssh.Transport(), nil
}

func (h Host) launch(args []string) (*transport.Launcher, error) {
	return transport.Program{Name: "ssh", Args: args, Env: h.Env, SearchPath: h.SearchPath}.Launch()
}

// hasConnectTimeout asks ssh, without connecting, whether the user has set one.
func (h Host) hasConnectTimeout(ctx context.Context) bool {
	ssh, err := h.launch(append([]string{"-G"}, h.arguments()...))
	if err != nil {
		return false
	}
	defer ssh.Close()
	defer context.AfterFunc(ctx, func() { _ = ssh.Close() })()
	_ = ssh.CloseWrite()
	settings, _ := io.ReadAll(io.LimitReader(ssh, rpc.MaxNoise)) // the real attempt reports a failure
	_, value, found := strings.Cut(string(settings), "\nconnecttimeout ")
	return found && !strings.HasPrefix(value, "none")
}

// arguments has the user's options between those that must hold and those that
// are only defaults, since ssh keeps the first value that it is given. Even a default
// beats ~/.ssh/config, so each one needs a reason.
func (h Host) arguments() []string {
	return slices.Concat(
		[]string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none"},
		h.Args,
		[]string{"-o", "ClearAllForwardings=yes"}, // or we would take the ports from the user's own session
		[]string{"-o", "ControlMaster=no"},        // use the user's, but be none: their sessions would end with ours
		[]string{"--", h.Destination, "sh"},       // one word, which every login shell reads alike
	)
}

// route tells apart the ways of reaching machines. Two of them can lead to
// different machines that share a home folder and a name, as containers do.
func (h Host) route() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", h.Destination, h.Args))
	return fmt.Sprintf("%x", sum[:4])
}

// CacheOf returns the folder of uploaded executors and their sockets, if socket is in one.
func CacheOf(socket string) (string, bool) {
	run := filepath.Dir(socket)
	return filepath.Dir(run), strings.HasSuffix(run, "/agent-sidecar/run")
}

// A bootstrap is our side of the talk with bootstrap.sh.
type bootstrap struct {
	ssh   *transport.Launcher
	lines *bufio.Reader
	stage string
}

func (b *bootstrap) run(route string) error {
	// The blank lines are for a start-up file that reads its stdin.
	if _, err := fmt.Fprintf(b.ssh, "\n\n\n\nversion=%s route=%s\n%s", version.Version, route, script); err != nil {
		return err
	}
	var executor *executor
	var platform string
	for {
		word, rest, err := b.next()
		switch {
		case err != nil:
		case word == "platform":
			b.stage, platform = "looking for the executor", platformOf(rest)
			if executor, err = findExecutor(platform); err == nil {
				_, err = fmt.Fprintln(b.ssh, executor.offer())
			}
		case word == "upload" && executor != nil:
			b.stage = "uploading the executor"
			err = executor.send(b.ssh)
		case word == "ready":
			return nil
		case word == "missing":
			err = missingExecutor(platform)
		default:
			if _, err = io.CopyN(io.Discard, b.lines, rpc.MaxNoise); err == nil { // its end brings its stderr
				err = errors.New("the bootstrap script failed")
			}
		}
		if err != nil {
			return err
		}
	}
}

// next returns the first word and the rest of the script's next line.
func (b *bootstrap) next() (word, rest string, err error) {
	for noise := -1; noise <= rpc.MaxNoise; { // the script begins with a line end of its own
		line, err := b.lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", "", err
		}
		if said, ok := strings.CutPrefix(string(line), marker); ok {
			word, rest, _ = strings.Cut(strings.TrimSpace(said), " ")
			return word, rest, nil
		}
		noise += len(line)
	}
	return "", "", envs.WithRemedy(fmt.Errorf("the login printed over %d KiB", rpc.MaxNoise>>10), "make the shell's start-up files silent when it is not interactive")
}
