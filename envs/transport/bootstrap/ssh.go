package bootstrap

import (
	"context"
	"io"
	"slices"
	"strings"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
)

// ssh returns the program that leads to sh on the host.
func (t Target) ssh(ctx context.Context) transport.Program {
	if t.hasConnectTimeout(ctx) {
		return t.sshWith()
	}
	return t.sshWith("-o", "ConnectTimeout=10") // or a dead host would take minutes
}

// hasConnectTimeout asks ssh, without connecting, whether the user has set one.
func (t Target) hasConnectTimeout(ctx context.Context) bool {
	ssh, err := t.sshWith("-G").Launch()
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

// sshWith has the user's options between those that must hold and those that
// are only defaults, since ssh keeps the first value that it is given. Even a default
// beats ~/.ssh/config, so each one needs a reason.
func (t Target) sshWith(options ...string) transport.Program {
	return transport.Program{Name: "ssh", Env: t.Env, SearchPath: t.SearchPath, Args: slices.Concat(
		options,
		[]string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none"},
		t.SSHArgs,
		[]string{"-o", "ClearAllForwardings=yes"}, // or we would take the ports from the user's own session
		[]string{"-o", "ControlMaster=no"},        // use the user's, but be none: their sessions would end with ours
		[]string{"--", t.SSH, "sh"},               // one word, which every login shell reads alike
	)}
}
