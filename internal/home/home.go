// Package home finds the folders that the sidecar keeps its files in.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dirs are the sidecar's folders.
type Dirs struct {
	Config string // config.toml, environments.toml, rules, skills, AGENTS.md
	State  string // threads, undo data, logs
	// Data has the worktrees. Unlike the others, commands can reach it. It is empty if there is no home folder.
	Data string
}

// Find returns $AGENT_SIDECAR_HOME for both folders if it is set, and
// otherwise ours in the XDG config and state folders. It creates nothing.
func Find() (Dirs, error) {
	data, _ := xdgDir("XDG_DATA_HOME", ".local/share") // only a worktree needs it
	if home := os.Getenv("AGENT_SIDECAR_HOME"); home != "" {
		home, err := Expand(home) // an editor's settings pass through no shell
		if err == nil {
			home, err = filepath.Abs(home)
		}
		if err != nil {
			return Dirs{}, fmt.Errorf("AGENT_SIDECAR_HOME: %w", err)
		}
		return Dirs{Config: home, State: home, Data: data}, nil
	}
	config, err := xdgDir("XDG_CONFIG_HOME", ".config")
	if err != nil {
		return Dirs{}, err
	}
	state, err := xdgDir("XDG_STATE_HOME", ".local/state")
	return Dirs{Config: config, State: state, Data: data}, err
}

func xdgDir(variable, belowHome string) (string, error) {
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) { // XDG says to ignore a relative one
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; set it, or AGENT_SIDECAR_HOME", err)
		}
		base = filepath.Join(home, belowHome)
	}
	return filepath.Join(base, "agent-sidecar"), nil
}

// File returns the path of config.toml.
func (d Dirs) File() string { return filepath.Join(d.Config, "config.toml") }
