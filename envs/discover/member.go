package discover

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// member describes the machine of an entry, which is reached over conn.
func (e *Entry) member(conn *remote.Machine) envs.Member {
	m := envs.Member{Environment: conn, Selection: thread.Selection{EnvironmentID: e.ID, Config: ownConfig(e.Rules)}, Fingerprint: fingerprint(e), OnlyInProjects: e.OnlyInProjects}
	if belowHome, ok := strings.CutPrefix(e.Workdir, "~"); ok {
		m.Environment = homeWorkdir{conn, "." + belowHome}
	} else if e.Workdir != "" {
		m.Selection.Cwd = m.Selection.Cwd.Resolve(e.Workdir)
	}
	return m
}

// homeWorkdir is a remote whose workdir begins with ~, which only the machine can resolve.
type homeWorkdir struct {
	*remote.Machine
	belowHome string
}

func (h homeWorkdir) Info(ctx context.Context) (machine.Info, error) {
	info, err := h.Machine.Info(ctx)
	if err == nil && info.Home == "" {
		err = fmt.Errorf("%s does not say where its home folder is; give it a workdir without ~", h.ID())
	}
	info.Cwd = info.Home.Resolve(h.belowHome)
	return info, err
}

// ownConfig is ready if the file gave the machine any rule, and otherwise follows the thread.
func ownConfig(rules Rules) thread.EnvironmentConfig {
	if reflect.ValueOf(rules).IsZero() {
		return thread.EnvironmentConfig{}
	}
	return thread.EnvironmentConfig{
		State:           thread.ConfigReady,
		SandboxMode:     rules.SandboxMode,
		SandboxBackend:  rules.SandboxBackend,
		WorkspaceRoots:  rules.WorkspaceRoots,
		DenyRead:        rules.DenyRead,
		AllowRead:       rules.AllowRead,
		Network:         rules.Network,
		LoginShell:      rules.LoginShell,
		EnvPolicy:       rules.EnvPolicy,
		Rules:           rules.ExecPolicy,
		MCP:             (*thread.MCPPolicy)(rules.MCP),
		CapabilityRoots: rules.CapabilityRoots,
	}
}

// fingerprint is stored with the user's grants, so what goes into it must not change.
// It is a hash because a launcher's arguments may hold secrets.
func fingerprint(e *Entry) string {
	route := fmt.Appendf(nil, "%q %q %q %q %q %q %q %q", e.SSH, e.SSHArgs, e.Program, e.Args, e.Env, e.URL, e.Rendezvous, e.RendezvousID)
	if e.InContainer() {
		route = fmt.Appendf(route, " %q %q %q %q %q %q", e.Container, e.Engine, e.User, e.Pod, e.Namespace, e.Context)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(route))
}
