package trust

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/config"
	"agent-sidecar/session/policy"
)

func TestAServerThatRunsTheRepositorysCodeIsConfined(t *testing.T) {
	for confined, servers := range map[bool][]Server{
		true: {
			{Command: "./server"}, {Command: "node", Args: []string{"dist/index.js"}}, {Command: "npm", Args: []string{"run", "mcp"}},
			{Command: "npx", Args: []string{"tsx", "server.ts"}}, {Command: "uvx", Args: []string{"--from", ".", "x"}},
			{Command: "x", Env: map[string]string{"PYTHONPATH": "${workspaceFolder}/src"}}, {Command: "x", Cwd: "tools"},
			{Command: "${TOOL:-./server}"}, {Command: "sh", Args: []string{"-c", "make mcp"}},
		},
		false: {{Command: "npx", Args: []string{"-y", "@scope/server"}}, {Command: "node", Args: []string{"${HOME}/server.js"}}, {URL: "https://example.com"}},
	} {
		for _, server := range servers {
			assert.Equal(t, confined, server.Confined("/w", "/home"), "%+v", server)
		}
	}
}

func TestOurVariablesNeverGoToAnotherMachine(t *testing.T) {
	f := Folder{Machine: policy.Machine{Environment: "devbox"}, Dir: "/w", Servers: map[string]Server{
		"inherits": {Command: "x", Env: map[string]string{"TOKEN": "${TOKEN}", "MODE": "${MODE:-fast}"}},
		"needs":    {Command: "x", Args: []string{"${TOKEN}"}},
	}}
	ours := func(string) string { return "ours" }
	server, _, err := f.Config("inherits", ours)
	require.NoError(t, err)
	assert.Equal(t, config.MCPServer{Command: "x", EnvironmentID: "devbox", EnvVars: []string{"TOKEN"}, Env: map[string]string{"MODE": "fast"}}, server)
	_, _, err = f.Config("needs", ours)
	assert.ErrorContains(t, err, "needs the variable TOKEN")
}

func TestOnlyAWholeLineOfOurVersionTrusts(t *testing.T) {
	dir := t.TempDir()
	testrig.WriteFile(t, filepath.Join(dir, fileName), `{"version":1,"environment":"box","fingerprint":"f","folder":"file:///a","digest":"d"}`+"\r\n"+
		`{"version":2,"environment":"box","fingerprint":"f","folder":"file:///b","digest":"d"}`+"\n"+`{"version":1,"environ`)
	box := policy.Machine{Environment: "box", Fingerprint: "f"}
	standing := func(f Folder) Standing {
		store, err := Load(dir)
		require.NoError(t, err)
		return (*Repositories)(nil).Next(store).Standing(&f)
	}
	assert.Equal(t, Trusted, standing(Folder{Machine: box, Dir: "/a", Digest: "d"}))
	assert.Equal(t, Changed, standing(Folder{Machine: box, Dir: "/a", Digest: "e"}))
	assert.Equal(t, Untrusted, standing(Folder{Machine: policy.Machine{Environment: "box"}, Dir: "/a", Digest: "d"}))
	later := Folder{Machine: box, Dir: "/b", Digest: "d"}
	assert.Equal(t, Untrusted, standing(later))

	store, err := Load(dir)
	require.NoError(t, err)
	require.NoError(t, (*Repositories)(nil).Next(store).Answer(&later, true, true))
	assert.Equal(t, Trusted, standing(later))
}
