package execserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/bootstrap"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// TokenVariable holds the token for a websocket, unless a file does.
const TokenVariable = "AGENT_SIDECAR_EXEC_SERVER_TOKEN"

// Config says how clients reach an executor. Its fields are the flags of
// `agent-sidecar exec-server`, and errors call them by those names.
type Config struct {
	Listen            string
	Options           Options
	Auth, TokenFile   string
	CertFile, KeyFile string
	Remote            DialOut
}

// Run serves until ctx ends. A listener prints its address to stdout once it is ready.
func (c *Config) Run(ctx context.Context, stdout io.Writer) error {
	if dirs, err := home.Find(); err == nil { // a container may have no home
		sandbox.Reserve(dirs.Config, dirs.State)
	}
	// Under ssh, a bash that believes it is the first shell reads ~/.bashrc even for -c.
	if level := os.Getenv("SHLVL"); level == "" || level == "0" {
		_ = os.Setenv("SHLVL", "1")
	}
	scheme, path, _ := strings.Cut(c.Listen, "://")
	if scheme != "ws" && scheme != "wss" && c.TokenFile+c.CertFile+c.KeyFile != "" {
		return errors.New("--ws-token-file, --tls-cert and --tls-key need --listen ws:// or wss://")
	}
	switch {
	case c.Remote.URL != "":
		return c.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
			return c.Remote.Run(ctx, stdout, serve)
		})
	case c.Remote.Transport != "noise" || c.Remote.SigV4 || c.Remote.TokenFile+c.Remote.CAFile+c.Remote.IdentityFile+c.Remote.AWSRegion+c.Remote.AWSCommand != "":
		return errors.New("those flags need --remote URL and --environment-id ID")
	case scheme == "stdio" && path == "":
		server := New(Options{})
		defer server.Close()
		if err := server.Serve(ctx, rpc.Lines(transport.Widening(os.Stdin), transport.Widening(os.Stdout))); ctx.Err() == nil {
			return err
		}
		return nil
	case scheme == "unix" && path != "":
		return c.serveUnix(ctx, path, stdout)
	case scheme == "ws" || scheme == "wss":
		return c.serveWebsocket(ctx, stdout)
	default:
		return fmt.Errorf("--listen %q is not stdio, unix://PATH, ws://HOST:PORT or wss://HOST:PORT", c.Listen)
	}
}

// serve runs a server for as long as accept does, until a signal or idleness ends accept's context.
func (c *Config) serve(ctx context.Context, accept func(context.Context, func(rpc.Transport)) error) error {
	server := New(c.Options)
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

func (c *Config) serveUnix(ctx context.Context, path string, stdout io.Writer) error {
	path, err := SocketPath(path)
	if err != nil {
		return err
	}
	listener, err := transport.ListenUnix(path)
	if err != nil {
		return err
	}
	sandbox.Reserve(path)
	if cache, ok := bootstrap.CacheOf(path); ok {
		sandbox.Reserve(cache)
		c.Options.LogIn = !bootstrap.InContainer(path) // ssh gives us none of what the user has in a terminal
	}
	fmt.Fprintln(stdout, "unix://"+path)
	return c.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
		return transport.ServeLines(ctx, listener, serve)
	})
}

func (c *Config) serveWebsocket(ctx context.Context, stdout io.Writer) error {
	address, err := transport.ParseURL(c.Listen, "ws", "wss")
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	token, err := c.token()
	if err != nil {
		return err
	}
	listener, url, err := transport.ListenTCP(address, c.CertFile, c.KeyFile)
	if err != nil {
		return err
	}
	sandbox.Reserve(c.KeyFile)
	if transport.Confidential(address) != nil {
		fmt.Fprintln(os.Stderr, "agent-sidecar: warning: ws:// is not encrypted; unless a tunnel or proxy protects this port, use wss://")
	}
	fmt.Fprintln(stdout, url)
	return c.serve(ctx, func(ctx context.Context, serve func(rpc.Transport)) error {
		return transport.ServeHTTP(ctx, listener, transport.WebsocketHandler(token, serve))
	})
}

// token is empty only if the user has asked for that in so many words.
func (c *Config) token() (string, error) {
	token, err := takeToken(c.TokenFile, TokenVariable)
	switch {
	case err != nil:
		return "", err
	case c.Auth != "capability-token" && c.Auth != "none":
		return "", fmt.Errorf("--ws-auth %q is not capability-token or none", c.Auth)
	case c.Auth == "none" && token != "":
		return "", errors.New("--ws-auth none contradicts the token that was given")
	case c.Auth != "none" && token == "":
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

// SocketPath expands ~ itself: no shell does so after unix://, or in environments.toml.
func SocketPath(path string) (string, error) {
	path, err := home.Expand(strings.TrimPrefix(path, "unix://"))
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
