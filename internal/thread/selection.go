package thread

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Selection is a thread's choice of an Environment and a place in it.
type Selection struct {
	EnvironmentID string `json:"environmentId"`
	// Cwd defaults to the environment's workdir, or else the executor's own.
	Cwd machine.Path `json:"cwd,omitzero"`
	// BelowHome, such as src/app, gives the cwd from that machine's home folder. Cwd outranks it.
	BelowHome string `json:"belowHome,omitzero"`
	// Workdir is set by the sidecar if Cwd is the environment's workdir. While the two are equal, Cwd follows the file.
	Workdir machine.Path `json:"workdir,omitzero"`
	// Mirror keeps Cwd equal to the thread's local folder. It is not for local itself.
	Mirror bool `json:"mirror,omitzero"`
	// WorkspaceRoots default to Cwd, unless that is a home folder or the root.
	WorkspaceRoots []machine.Path    `json:"workspaceRoots,omitempty"`
	Config         EnvironmentConfig `json:"config,omitzero"`
}

// In returns s with another folder: one that begins with /, or else is below the home folder, with or without ~/.
func (s Selection) In(folder string) Selection {
	s.Cwd, s.BelowHome, s.Workdir = "", "", ""
	if path.IsAbs(folder) {
		s.Cwd = machine.Path(path.Clean(folder))
	} else if below, found := strings.CutPrefix(folder+"/", "~/"); found || folder != "" {
		s.BelowHome = path.Clean("./" + below)
	}
	return s
}

// Folder is the cwd as a user would write it, or empty if it is left to the machine.
func (s Selection) Folder() string {
	if s.Cwd == "" && s.BelowHome != "" {
		return strings.TrimSuffix("~/"+s.BelowHome, "/.")
	}
	return string(s.Cwd)
}

// CwdOn returns the cwd, given what the machine says of itself.
func (s Selection) CwdOn(info machine.Info) machine.Path {
	if s.Cwd == "" && s.BelowHome != "" {
		return cmp.Or(info.Home, "/~").Resolve("./" + s.BelowHome) // with no known home, a folder that is missing
	}
	return cmp.Or(s.Cwd, info.Cwd)
}

// ConfigState says where a Selection's rules come from.
type ConfigState string

// All but FromThread are set by the selection's owner, and outlast thread updates.
const (
	FromThread    ConfigState = "fromThread" // follows the thread's settings
	ConfigPending ConfigState = "pending"    // the owner will answer; until then nothing runs
	ConfigReady   ConfigState = "ready"      // has rules of its own
	ConfigFailed  ConfigState = "failed"     // the owner could not supply any
)

// An EnvironmentConfig holds the rules of one Selection.
// In a ready one, a field left unset takes the thread's value.
type EnvironmentConfig struct {
	State  ConfigState `json:"state,omitzero"`
	Reason string      `json:"reason,omitzero"` // why it failed

	SandboxMode sandbox.Mode `json:"sandboxMode,omitzero"`
	// SandboxBackend insists on one kind of sandbox, such as bubblewrap or landlock.
	SandboxBackend string           `json:"sandboxBackend,omitzero"`
	WorkspaceRoots []machine.Path   `json:"workspaceRoots,omitempty"`
	DenyRead       []string         `json:"denyRead,omitempty"`
	AllowRead      []string         `json:"allowRead,omitempty"`
	Network        *sandbox.Network `json:"network,omitzero"`

	LoginShell *bool              `json:"loginShell,omitzero"`
	EnvPolicy  *machine.EnvPolicy `json:"shellEnvironmentPolicy,omitzero"`

	// Rules is exec policy in the .rules language, judged beside the user's own.
	Rules string     `json:"rules,omitzero"`
	MCP   *MCPPolicy `json:"mcp,omitzero"`
	// CapabilityRoots are further folders to search for skills.
	CapabilityRoots []machine.Path `json:"capabilityRoots,omitempty"`
}

// MCPPolicy limits the MCP tools that may run in an environment.
// Entries are globs over SERVER/TOOL, and Deny wins.
type MCPPolicy struct {
	Allow []string `json:"allow,omitempty"` // empty allows all
	Deny  []string `json:"deny,omitempty"`
}

// FromOwner reports whether c is an owner's, and so does not follow the thread.
func (c EnvironmentConfig) FromOwner() bool { return c.State != "" && c.State != FromThread }

// Equal compares as an editor would see them, so that sending back what it got changes nothing.
func (c EnvironmentConfig) Equal(other EnvironmentConfig) bool {
	a, errA := json.Marshal(c, json.Deterministic(true))
	b, errB := json.Marshal(other, json.Deterministic(true))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Validate refuses a config that would not mean what it says.
func (c EnvironmentConfig) Validate() error {
	switch c.State {
	case ConfigReady:
	case "", FromThread, ConfigPending, ConfigFailed:
		// Ignoring them could leave the machine under looser rules than were meant.
		if !c.Equal(EnvironmentConfig{State: c.State, Reason: c.Reason}) {
			return fmt.Errorf("a config with rules of its own must have the state %q", ConfigReady)
		}
	default:
		return fmt.Errorf("config state %q is not one of %s, %s, %s or %s", c.State, FromThread, ConfigPending, ConfigReady, ConfigFailed)
	}
	return errors.Join(
		cmp.Or(c.SandboxMode, sandbox.ReadOnly).Validate(),
		cmp.Or(c.Network, &sandbox.Network{}).Validate(),
		sandbox.ValidateBackend(c.SandboxBackend),
		sandbox.ValidateDenyRead(c.DenyRead),
		sandbox.ValidateAllowRead(c.AllowRead),
		cmp.Or(c.EnvPolicy, &machine.EnvPolicy{}).Validate(),
		cmp.Or(c.MCP, &MCPPolicy{}).validate(),
	)
}

func (p *MCPPolicy) validate() error {
	for _, glob := range slices.Concat(p.Allow, p.Deny) {
		if _, err := path.Match(glob, ""); err != nil {
			return fmt.Errorf("mcp: %q: %w", glob, err)
		}
	}
	return nil
}
