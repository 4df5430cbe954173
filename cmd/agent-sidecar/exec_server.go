package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/sshboot"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

const execServerTokenVariable = "AGENT_SIDECAR_EXEC_SERVER_TOKEN"

type execServerFlags struct {
	listen            string
	options           execserver.Options
	auth, tokenFile   string
	certFile, keyFile string
	remote            remoteFlags
}

func execServerCommand() *cobra.Command {
	var f execServerFlags
	cmd := &cobra.Command{
		Use:   "exec-server",
		Short: "Let a sidecar run commands and edit files on this machine",
		Long: `Let a sidecar run commands and edit files on this machine, with your rights.
Approvals and policy stay with the sidecar. A listener prints its address once it is ready.`,
		Example: `  agent-sidecar exec-server --listen stdio
  agent-sidecar exec-server --listen unix://$HOME/.cache/agent-sidecar/exec.sock
  agent-sidecar exec-server --listen wss://0.0.0.0:7070 --ws-token-file token --tls-cert cert.pem --tls-key key.pem
  agent-sidecar exec-server --remote https://relay.example.com --environment-id ci --remote-token-file token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			if dirs, err := home.Find(); err == nil { // a container may have no home
				sandbox.Reserve(dirs.Config, dirs.State)
			}
			// Under ssh, a bash that believes it is the first shell reads ~/.bashrc even for -c.
			if level := os.Getenv("SHLVL"); level == "" || level == "0" {
				_ = os.Setenv("SHLVL", "1")
			}
			return f.run(ctx, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "stdio", "stdio, unix://PATH, ws://HOST:PORT or wss://HOST:PORT")
	flags.DurationVar(&f.options.Linger, "linger", 10*time.Minute, "how long a lost client's processes run on, waiting for it")
	flags.DurationVar(&f.options.IdleAfter, "exit-when-idle", 0, "exit after this long without clients or their work (default never)")
	flags.StringVar(&f.auth, "ws-auth", "capability-token", "capability-token, or none to let anyone who reaches the port run commands")
	flags.StringVar(&f.tokenFile, "ws-token-file", "", "the `file` with the token that clients must present (default $"+execServerTokenVariable+")")
	flags.StringVar(&f.certFile, "tls-cert", "", "the certificate `file` for wss://")
	flags.StringVar(&f.keyFile, "tls-key", "", "the key `file` for wss://")
	f.remote.declare(cmd)
	f.remote.declareDirect(cmd)
	cmd.MarkFlagsMutuallyExclusive("listen", "remote")
	cmd.AddCommand(forwardCommand())
	return cmd
}

func (f *execServerFlags) run(ctx context.Context, stdout io.Writer) error {
	scheme, path, _ := strings.Cut(f.listen, "://")
	if scheme != "ws" && scheme != "wss" && f.tokenFile+f.certFile+f.keyFile != "" {
		return errors.New("--ws-token-file, --tls-cert and --tls-key need --listen ws:// or wss://")
	}
	switch {
	case f.remote.url != "":
		return f.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
			return f.remote.run(ctx, stdout, serve)
		})
	case f.remote.transport != "noise" || f.remote.sigV4 || f.remote.tokenFile+f.remote.caFile+f.remote.identityFile+f.remote.awsRegion+f.remote.awsCommand != "":
		return errors.New("those flags need --remote URL and --environment-id ID")
	case scheme == "stdio" && path == "":
		server := execserver.New(execserver.Options{})
		defer server.Close()
		if err := server.Serve(ctx, rpc.Lines(os.Stdin, os.Stdout)); ctx.Err() == nil {
			return err
		}
		return nil
	case scheme == "unix" && path != "":
		return f.serveUnix(ctx, path, stdout)
	case scheme == "ws" || scheme == "wss":
		return f.serveWebsocket(ctx, stdout)
	default:
		return fmt.Errorf("--listen %q is not stdio, unix://PATH, ws://HOST:PORT or wss://HOST:PORT", f.listen)
	}
}

// serve runs a server for as long as accept does, until a signal or idleness ends accept's context.
func (f *execServerFlags) serve(ctx context.Context, accept func(context.Context, func(rpc.Transport)) error) error {
	server := execserver.New(f.options)
	defer server.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-server.Idle():
			cancel()
		case <-ctx.Done():
		}
	}()
	// A connection's failure is its client's to report.
	return accept(ctx, func(t rpc.Transport) { _ = server.Serve(ctx, t) })
}

func (f *execServerFlags) serveUnix(ctx context.Context, path string, stdout io.Writer) error {
	path, err := socketPath(path)
	if err != nil {
		return err
	}
	listener, err := transport.ListenUnix(path)
	if err != nil {
		return err
	}
	sandbox.Reserve(path)
	if cache, ok := sshboot.CacheOf(path); ok {
		sandbox.Reserve(cache)
	}
	fmt.Fprintln(stdout, "unix://"+path)
	return f.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
		return transport.ServeLines(ctx, listener, serve)
	})
}

func (f *execServerFlags) serveWebsocket(ctx context.Context, stdout io.Writer) error {
	address, err := transport.ParseURL(f.listen, "ws", "wss")
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	token, err := f.token()
	if err != nil {
		return err
	}
	listener, url, err := transport.ListenTCP(address, f.certFile, f.keyFile)
	if err != nil {
		return err
	}
	sandbox.Reserve(f.keyFile)
	if transport.Confidential(address) != nil {
		fmt.Fprintln(os.Stderr, "agent-sidecar: warning: ws:// is not encrypted; unless a tunnel or proxy protects this port, use wss://")
	}
	fmt.Fprintln(stdout, url)
	return f.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
		return transport.ServeHTTP(ctx, listener, transport.WebsocketHandler(token, serve))
	})
}

// token is empty only if the user has asked for that in so many words.
func (f *execServerFlags) token() (string, error) {
	token, err := takeToken(f.tokenFile, execServerTokenVariable)
	switch {
	case err != nil:
		return "", err
	case f.auth != "capability-token" && f.auth != "none":
		return "", fmt.Errorf("--ws-auth %q is not capability-token or none", f.auth)
	case f.auth == "none" && token != "":
		return "", errors.New("--ws-auth none contradicts the token that was given")
	case f.auth != "none" && token == "":
		return "", errors.New("anyone who reaches a TCP port could run commands as you; give --ws-token-file FILE, or --ws-auth none to accept that")
	}
	return token, nil
}

// takeToken returns the token in file or else in the first variable that is set,
// and keeps it from the commands that this process will run.
func takeToken(file string, variables ...string) (token string, err error) {
	for _, name := range variables {
		token = cmp.Or(token, strings.TrimSpace(os.Getenv(name)))
		_ = os.Unsetenv(name)
	}
	if file == "" {
		return token, nil
	}
	sandbox.Reserve(file)
	return transport.ReadToken(file)
}

// socketPath expands ~ itself: no shell does so after unix://, or in environments.toml.
func socketPath(path string) (string, error) {
	path, err := home.Expand(strings.TrimPrefix(path, "unix://"))
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
