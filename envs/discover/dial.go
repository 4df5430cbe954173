package discover

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous"
	"agent-sidecar/internal/rpc"
)

// dial makes one connection to the machine's executor. Only the dial is bound by ctx.
func (p *Pool) dial(ctx context.Context, e *Entry) (rpc.Transport, error) {
	if e.URL != "" || e.Rendezvous != "" {
		return e.dialNetwork(ctx)
	}
	searchPath, err := p.LauncherSearchPath(ctx)
	if err != nil {
		return nil, err
	}
	env := e.launcherEnv(*p.withheld.Load(), searchPath)
	if e.Program != "" {
		return transport.Program{Name: e.Program, Args: e.Args, Env: env, Dir: e.Cwd, SearchPath: searchPath}.Dial()
	}
	target := e.target(env, searchPath)
	if e.leavesEngineOpen() {
		return e.dialKnownEngine(ctx, target)
	}
	return target.Dial(ctx)
}

func (e *Entry) dialNetwork(ctx context.Context) (rpc.Transport, error) {
	token := strings.TrimSpace(e.Token)
	client, err := transport.HTTPClient(e.CAFile)
	if err == nil && e.TokenFile != "" {
		token, err = transport.ReadToken(e.TokenFile) // each time, so that it can be rotated
	}
	if err != nil {
		return nil, err
	}
	header := transport.Bearer(token)
	if e.Rendezvous != "" {
		if e.AccountID != "" {
			header.Set("ChatGPT-Account-ID", e.AccountID)
		}
		registry := rendezvous.Registry{URL: e.Rendezvous, EnvironmentID: cmp.Or(e.RendezvousID, e.ID), Client: client, Authorize: rendezvous.WithHeader(header)}
		return registry.Dial(ctx, e.checkKey)
	}
	conn, err := transport.DialWebsocket(ctx, client, e.URL, header)
	if err != nil {
		return nil, err
	}
	return transport.Websocket(conn), nil
}

// launcherEnv is our variables without model keys or other machines' tokens,
// which ssh or docker could pass on, and then the entry's own. Cloud
// credentials stay: kubectl and ProxyCommands need them.
func (e *Entry) launcherEnv(secrets []string, searchPath string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(secrets, name) || strings.HasSuffix(name, "_API_KEY") ||
			strings.Contains(name, "_EXEC_SERVER_")
	})
	env = append(env, "PATH="+searchPath) // the last value of a name counts
	for name, value := range e.Env {
		env = append(env, name+"="+value)
	}
	return env
}
