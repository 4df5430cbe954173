package config

import (
	"cmp"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strings"

	"agent-sidecar/internal/home"
	"agent-sidecar/internal/tomlfile"
)

func (c *Config) checkMCPServers(file *tomlfile.File) error {
	for _, table := range file.At("mcp_servers").Children() {
		server := c.MCPServers[table.Name()]
		if (server.Command == "") == (server.URL == "") {
			return table.Errorf("needs exactly one of command and url")
		}
		if err := cmp.Or(
			httpURL(table.At("url")),
			server.OAuth.check(table.At("oauth")),
			notNegative(table.At("startup_timeout_sec")),
			notNegative(table.At("tool_timeout_sec")),
			table.At("default_tools_approval_mode").OneOf("auto", "writes", "prompt", "approve"),
		); err != nil {
			return err
		}
		for _, entry := range table.At("env_vars").Children() {
			name, err := server.inheritedName(entry)
			if err != nil {
				return err
			}
			server.EnvVars = append(server.EnvVars, name)
		}
		// On another machine, ~ is not ours to expand.
		if server.isLocal() {
			var commandErr, cwdErr error
			server.Command, commandErr = home.Expand(server.Command)
			server.Cwd, cwdErr = home.Expand(server.Cwd)
			if err := cmp.Or(commandErr, cwdErr); err != nil {
				return table.Errorf("%w", err)
			}
		}
		c.MCPServers[table.Name()] = server
	}
	return nil
}

func (o OAuth) check(table *tomlfile.Key) error {
	if u, err := url.Parse(o.CallbackURL); o.CallbackURL != "" && (err != nil || u.Scheme != "http" || !IsLoopback(u.Hostname())) {
		return table.At("callback_url").Errorf("must be an address on this machine, such as http://127.0.0.1:8765/callback")
	} else if o.CallbackPort < 0 || o.CallbackPort > math.MaxUint16 {
		return table.At("callback_port").Errorf("must be a port")
	}
	return nil
}

// IsLoopback reports whether a host is this machine.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// HasOwnToken reports whether the settings authorize its requests, so that no sign-in does.
func (s *MCPServer) HasOwnToken() bool {
	headers := slices.AppendSeq(slices.Collect(maps.Keys(s.HTTPHeaders)), maps.Keys(s.EnvHTTPHeaders))
	return s.BearerTokenEnvVar != "" || slices.ContainsFunc(headers, func(name string) bool { return strings.EqualFold(name, "Authorization") })
}

func (s *MCPServer) isLocal() bool { return s.EnvironmentID == "" || s.EnvironmentID == "local" }

// inheritedName reads an entry of env_vars. A server inherits from its own
// machine only, so a source that names another is refused.
func (s *MCPServer) inheritedName(entry *tomlfile.Key) (string, error) {
	if !entry.IsTable() {
		return entry.Text(), entry.Fits("")
	}
	var form struct {
		Name   string `toml:"name"`
		Source string `toml:"source"`
	}
	name, source := entry.At("name").Text(), entry.At("source")
	switch err := cmp.Or(entry.Fits(form), source.OneOf("local", "remote")); {
	case err != nil:
		return "", err
	case name == "":
		return "", entry.Errorf(`needs a name, as in { name = "TOKEN" }`)
	case source.Text() == "remote" && s.isLocal():
		return "", source.Errorf("%q is to come from a remote machine, but the server runs on this one; set its environment_id, or remove source", name)
	case source.Text() == "local" && !s.isLocal():
		return "", source.Errorf(`%q is to come from this machine, whose variables are never sent to %s; set it there and write source = "remote", or give its value in env`,
			name, s.EnvironmentID)
	}
	return name, nil
}
