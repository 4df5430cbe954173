package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestEditingMCPServersKeepsTheRestOfTheFile(t *testing.T) {
	const (
		head  = "\ufeff# Mine\nmodel   = 'm'  # the fast one\n\n"
		old   = "[mcp_servers.old]\ncommand = 'old'\nargs = [\n  '-v',\n]\n[mcp_servers.old.env]\nA = 'b'\n"
		tail  = "\n# Not ours\n[tui]\ntheme = 'dark'\n"
		added = "\n[mcp_servers.new]\ncommand = 'npx'\nargs = ['-y', \"it's\"]\nenv = {A = 'b'}\n"
	)
	for _, lineEnd := range []string{"\n", "\r\n"} {
		saved := strings.NewReplacer("\n", lineEnd).Replace
		dirs := Dirs{Config: testrig.Dir(t, map[string]string{"config.toml": saved(head + old + tail)})}
		require.NoError(t, AddMCPServer(dirs, "new", NewMCPServer{Command: "npx", Args: []string{"-y", "it's"}, Env: map[string]string{"A": "b"}}))
		assert.Equal(t, saved(head+old+tail+added), testrig.ReadFile(t, dirs.File()))
		require.NoError(t, RemoveMCPServer(dirs, "old"))
		assert.Equal(t, saved(head+tail+added), testrig.ReadFile(t, dirs.File()))
	}
}

func TestAnEditOfMCPServersThatCannotBeMadeChangesNothing(t *testing.T) {
	add := func(name string, server NewMCPServer) func(Dirs) error {
		return func(dirs Dirs) error { return AddMCPServer(dirs, name, server) }
	}
	remove := func(dirs Dirs) error { return RemoveMCPServer(dirs, "a") }
	for _, c := range []struct {
		text, cause string
		edit        func(Dirs) error
	}{
		{"mcp_servers.a.command = 'a'", "already", add("a", NewMCPServer{Command: "b"})},
		{"", "only letters", add("a]\nb", NewMCPServer{Command: "b"})},
		{"", "must be an address", add("a", NewMCPServer{URL: "example.com"})},
		{"", "on this machine", add("a", NewMCPServer{URL: "https://a.test", OAuth: OAuth{CallbackURL: "http://0.0.0.0:80/"}})},
		{"mcp_servers = {a = {command = 'a'}}", "by hand", add("b", NewMCPServer{Command: "b"})},
		{"", "has no MCP server", remove},
		{"mcp_servers = {a = {command = 'a'}, b = {command = 'b'}}", "by hand", remove},
		{"[mcp_servers.a]\ncommand = 'a'\n[tui]\nx = 1\n[mcp_servers.a.env]\nA = 'b'", "by hand", remove},
	} {
		dirs := Dirs{Config: testrig.Dir(t, map[string]string{"config.toml": c.text})}
		assert.ErrorContains(t, c.edit(dirs), c.cause)
		assert.Equal(t, c.text, testrig.ReadFile(t, dirs.File()))
	}
}
