// Package config finds the sidecar's folders and reads config.toml.
package config

import (
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/hook"
	"agent-sidecar/session/model"
)

// Dirs are the folders that the sidecar keeps its files in.
type Dirs = home.Dirs

// FindDirs returns the folders that the process's variables name.
func FindDirs() (Dirs, error) { return home.Find() }

// Config is config.toml with its defaults filled in. It never changes once loaded.
type Config struct {
	Model           string                      `toml:"model"`
	Provider        string                      `toml:"model_provider"`
	ReasoningEffort string                      `toml:"model_reasoning_effort"`
	Providers       map[string]model.Provider   `toml:"model_providers"`
	Models          map[string]thread.ModelInfo `toml:"models"`
	ModelShorthands
	CredentialStore credential.Place `toml:"credential_store"`

	ApprovalPolicy    string            `toml:"-"`
	ApprovalAsWritten any               `toml:"approval_policy"` // a name or a table
	SandboxMode       sandbox.Mode      `toml:"sandbox_mode"`
	WorkspaceWrite    WorkspaceWrite    `toml:"sandbox_workspace_write"`
	DenyRead          []string          `toml:"deny_read"`
	AllowRead         []string          `toml:"allow_read"`
	WeakerSandboxes   []string          `toml:"accept_weaker_sandbox"`
	Network           sandbox.Network   `toml:"network"`
	LoginShell        *bool             `toml:"login_shell"`
	EnvPolicy         machine.EnvPolicy `toml:"shell_environment_policy"`

	WebFetch           bool             `toml:"web_fetch"`
	WebSearch          model.SearchMode `toml:"-"`
	WebSearchAsWritten any              `toml:"web_search"` // a word or a boolean

	ProjectDocMaxBytes int                  `toml:"project_doc_max_bytes"`
	UndoBudgetMB       int64                `toml:"undo_budget_mb"`
	MCPServers         map[string]MCPServer `toml:"mcp_servers"`
	Agents             Agents               `toml:"agents"`
	Skills             Skills               `toml:"skills"`
	Hooks              []hook.Hook          `toml:"-"` // those of hooks.json too
	HooksAsWritten     map[string]any       `toml:"hooks"`

	// Warnings are for the user to see once.
	Warnings []string `toml:"-"`
}

// Agents is the [agents] table.
type Agents struct {
	// MaxThreads is how many subagents of a turn may work at once. With 0 there are none.
	MaxThreads int `toml:"max_threads"`
}

// WorkspaceWrite adjusts the workspace-write mode on the local machine.
type WorkspaceWrite struct {
	WritableRoots []string `toml:"writable_roots"`
	NetworkAccess bool     `toml:"network_access"` // another spelling of network.enabled
}

// An MCPServer is an [mcp_servers.NAME] table. It has a Command or a URL.
type MCPServer struct {
	Enabled *bool `toml:"enabled"`

	Command          string            `toml:"command"`
	Args             []string          `toml:"args"`
	Env              map[string]string `toml:"env"`
	EnvVars          []string          `toml:"-"`        // names to inherit
	EnvVarsAsWritten []any             `toml:"env_vars"` // names or tables
	Cwd              string            `toml:"cwd"`
	EnvironmentID    string            `toml:"environment_id"`

	URL               string            `toml:"url"`
	BearerTokenEnvVar string            `toml:"bearer_token_env_var"`
	HTTPHeaders       map[string]string `toml:"http_headers"`
	EnvHTTPHeaders    map[string]string `toml:"env_http_headers"`
	Scopes            []string          `toml:"scopes"`
	OAuth             OAuth             `toml:"oauth"`

	StartupTimeoutSec float64  `toml:"startup_timeout_sec"`
	ToolTimeoutSec    float64  `toml:"tool_timeout_sec"`
	EnabledTools      []string `toml:"enabled_tools"`
	DisabledTools     []string `toml:"disabled_tools"`
	// ApprovalMode is auto, writes, prompt or approve.
	ApprovalMode string `toml:"default_tools_approval_mode"`
}

// OAuth is a client that the user has registered with an MCP server, which otherwise registers one itself.
type OAuth struct {
	ClientID     string `toml:"client_id,omitempty"`
	ClientSecret string `toml:"client_secret,omitempty"`
	CallbackURL  string `toml:"callback_url,omitempty"`
	CallbackPort int    `toml:"callback_port,omitempty"`
}
