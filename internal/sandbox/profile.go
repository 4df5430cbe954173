// Package sandbox describes what a command may touch and confines it to that.
package sandbox

import "agent-sidecar/internal/machine"

// Mode is the user's name for a kind of permission profile.
type Mode string

// The modes, from strictest to loosest.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "danger-full-access"
)

// Network says which hosts a confined command may reach.
type Network struct {
	// Enabled opens the whole network.
	Enabled bool `json:"enabled" toml:"enabled"`
	// Allow lists the hosts that need no approval otherwise.
	Allow []string `json:"allow" toml:"allow"`
}

// A Profile is a Mode made concrete for one machine. Everything is readable
// and nothing writable unless it says otherwise. A nil *Profile confines nothing.
type Profile struct {
	Cwd      machine.Path
	Writable []machine.Path
	ReadOnly []machine.Path // exceptions below Writable
	DenyRead []string       // paths or globs
	Network  bool
}
