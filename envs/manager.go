package envs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// A Manager holds the machines that the user has named. The set never changes,
// and a Manager is safe for concurrent use.
type Manager struct {
	ids       []string
	defaultID string
	members   map[string]member
	// fingerprints tell apart the machines that one id has named over time.
	fingerprints map[string]string
}

type member struct {
	environment Environment
	selection   thread.Selection
	close       func() error
}

// NewManager starts connecting to the machines in set, without waiting.
//
// If onChange is not nil it hears of every change of Status, from any goroutine
// and possibly before NewManager returns. The variables named in secrets, which
// hold model keys, are kept from the programs that reach other machines.
func NewManager(set *discover.Set, onChange func(id string, status Status), secrets ...string) *Manager {
	m := &Manager{defaultID: set.Default, members: map[string]member{}, fingerprints: map[string]string{}}
	if set.InFile() {
		sandbox.Reserve(set.Source) // it may be Codex's, or a link into the workspace
	}
	if set.IncludeLocal {
		local := NewLocal()
		m.add(member{local, thread.Selection{EnvironmentID: thread.LocalID, Config: ownConfig(set.Local)}, local.Close})
	}
	for _, entry := range set.Remotes {
		sandbox.Reserve(entry.TokenFile)
		m.fingerprints[entry.ID] = fingerprint(&entry)
		m.add(connect(&entry, onChange, secrets))
	}
	return m
}

func (m *Manager) add(machine member) {
	id := machine.selection.EnvironmentID
	m.ids, m.members[id] = append(m.ids, id), machine
}

func connect(entry *discover.Entry, onChange func(string, Status), secrets []string) member {
	r := newRemote(remoteOptions{
		ID:                entry.ID,
		Dial:              func(ctx context.Context) (rpc.Transport, error) { return entry.Dial(ctx, secrets) },
		ConnectTimeout:    entry.ConnectTimeout(),
		InitializeTimeout: entry.InitializeTimeout(),
		OnStatus: func(status Status) {
			if onChange != nil {
				onChange(entry.ID, status)
			}
		},
	})
	m := member{r, thread.Selection{EnvironmentID: entry.ID, Config: ownConfig(entry.Rules)}, r.Close}
	if belowHome, ok := strings.CutPrefix(entry.Workdir, "~"); ok {
		m.environment = homeWorkdir{r, "." + belowHome}
	} else if entry.Workdir != "" {
		m.selection.Cwd = m.selection.Cwd.Resolve(entry.Workdir)
	}
	return m
}

// homeWorkdir is a remote whose workdir begins with ~, which only the machine can resolve.
type homeWorkdir struct {
	*remote
	belowHome string
}

func (h homeWorkdir) Info(ctx context.Context) (machine.Info, error) {
	info, err := h.remote.Info(ctx)
	if err == nil && info.Home == "" {
		err = fmt.Errorf("%s does not say where its home folder is; give it a workdir without ~", h.ID())
	}
	info.Cwd = info.Home.Resolve(h.belowHome)
	return info, err
}

// ownConfig is ready if the file gave the machine any rule, and otherwise follows the thread.
func ownConfig(rules discover.Rules) thread.EnvironmentConfig {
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

// IDs lists the machines: local, if it is one, and then the rest as they were written.
func (m *Manager) IDs() []string { return slices.Clone(m.ids) }

// Environment returns the machine that has the id.
func (m *Manager) Environment(id string) (Environment, bool) {
	found, ok := m.members[id]
	return found.environment, ok
}

// Configured returns the selection that environments.toml describes for one of
// IDs. Its lists and pointers are shared, and must not be changed.
func (m *Manager) Configured(id string) thread.Selection { return m.members[id].selection }

// Fingerprint changes when an id is pointed at another machine. That of local is empty.
func (m *Manager) Fingerprint(id string) string { return m.fingerprints[id] }

// fingerprint is stored with the user's grants, so what goes into it must not change.
// It is a hash because a launcher's arguments may hold secrets.
func fingerprint(e *discover.Entry) string {
	route := fmt.Appendf(nil, "%q %q %q %q %q %q %q %q", e.SSH, e.SSHArgs, e.Program, e.Args, e.Env, e.URL, e.Rendezvous, e.RendezvousID)
	return fmt.Sprintf("%.8x", sha256.Sum256(route))
}

// Defaults returns what a new thread selects: the default machine and then the
// rest, or nothing if there is no default.
func (m *Manager) Defaults() []thread.Selection {
	if m.defaultID == "" {
		return nil
	}
	selections := []thread.Selection{m.Configured(m.defaultID)}
	for _, id := range m.ids {
		if id != m.defaultID {
			selections = append(selections, m.Configured(id))
		}
	}
	return selections
}

// Close ends the work on every machine, and the connections.
func (m *Manager) Close() error {
	var group errgroup.Group
	for _, member := range m.members {
		group.Go(member.close)
	}
	return group.Wait()
}
