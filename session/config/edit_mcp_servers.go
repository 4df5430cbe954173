package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/internal/tomlfile"
)

// A NewMCPServer is the table that AddMCPServer writes.
type NewMCPServer struct {
	Command           string            `toml:"command,omitempty"`
	Args              []string          `toml:"args,omitempty"`
	Env               map[string]string `toml:"env,omitempty,inline"`
	EnvironmentID     string            `toml:"environment_id,omitempty"`
	URL               string            `toml:"url,omitempty"`
	BearerTokenEnvVar string            `toml:"bearer_token_env_var,omitempty"`
	Scopes            []string          `toml:"scopes,omitempty"`
	OAuth             OAuth             `toml:"oauth,omitempty,inline"`
}

// AddMCPServer appends a table to config.toml, and keeps the rest of its text.
func AddMCPServer(dirs Dirs, name string, server NewMCPServer) error {
	if name == "" || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return fmt.Errorf("the name %q may have only letters, digits, _ and -", name)
	}
	lines, err := toml.Marshal(server)
	if err != nil {
		return err
	}
	path := dirs.File()
	return tomlfile.Edit(path, func(text []byte) ([]byte, error) {
		if file, err := tomlfile.Parse(path, text, new(Config)); err != nil {
			return nil, err
		} else if table := file.At("mcp_servers", name); table.Present() {
			return nil, table.Errorf("there is such a server already; remove it first, or choose another name")
		}
		text = tomlfile.Append(text, append([]byte("[mcp_servers."+name+"]\n"), lines...))
		var added Config
		file, err := tomlfile.Parse(path, text, &added)
		if err != nil {
			return nil, fmt.Errorf("%s is written in a way that cannot be added to; edit it by hand: %w", path, err)
		}
		return text, added.checkMCPServers(file)
	})
}

// RemoveMCPServer takes a server's lines out of config.toml, apart from those that hold only a comment.
func RemoveMCPServer(dirs Dirs, name string) error {
	path := dirs.File()
	return tomlfile.Edit(path, func(text []byte) ([]byte, error) {
		file, err := tomlfile.Parse(path, text, new(Config))
		if err != nil {
			return nil, err
		}
		table := file.At("mcp_servers", name)
		if !table.Present() {
			return nil, fmt.Errorf("%s has no MCP server %q", path, name)
		}
		without := table.Replace(text, nil)
		before, beforeErr := settingsBut(name, text)
		after, afterErr := settingsBut("", without)
		if beforeErr != nil || afterErr != nil || !reflect.DeepEqual(before, after) {
			return nil, table.Errorf("its lines are mixed with other settings; remove it by hand")
		}
		return without, nil
	})
}

// settingsBut decodes all of a config.toml, unknown keys too, less one MCP server.
func settingsBut(server string, text []byte) (all map[string]any, err error) {
	all = map[string]any{}
	err = toml.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &all)
	servers, _ := all["mcp_servers"].(map[string]any)
	if delete(servers, server); len(servers) == 0 {
		delete(all, "mcp_servers")
	}
	return all, err
}
