package discover_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func manage(t *testing.T, text string) *envs.Manager {
	pool := discover.NewPool(testrig.Dir(t, map[string]string{"environments.toml": text}), nil)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	manager, err := pool.Load(nil)
	require.NoError(t, err)
	return manager
}

func TestDefaultsPutTheDefaultFirst(t *testing.T) {
	const entries = "\nenvironments = [{id = 'a', program = 'false'}, {id = 'b', program = 'false', workdir = '/srv/app/'}]"
	manager := manage(t, "default = 'b'"+entries)
	assert.Equal(t, []string{"local", "a", "b"}, manager.IDs())
	assert.Equal(t, []thread.Selection{{EnvironmentID: "b", Cwd: "/srv/app"}, {EnvironmentID: "local"}, {EnvironmentID: "a"}}, manager.Defaults())
	_, known := manager.Environment("c")
	assert.False(t, known)

	assert.Empty(t, manage(t, "default = 'none'"+entries).Defaults())
	withoutLocal := manage(t, "include_local = false"+entries)
	assert.Empty(t, withoutLocal.Defaults())
	_, known = withoutLocal.Environment(thread.LocalID)
	assert.False(t, known)
}

func TestEveryPartOfAnEnvironmentConfigCanComeFromTheFile(t *testing.T) {
	const rules = `
		sandbox_mode = "read-only"
		sandbox_backend = "landlock"
		workspace_roots = ["/srv"]
		deny_read = ["~/.ssh"]
		allow_read = ["~/.kube"]
		network.allow = ["example.com"]
		login_shell = false
		shell_environment_policy.exclude = ["AWS_*"]
		rules = 'prefix_rule(pattern=["rm"], decision="forbidden")'
		mcp.deny = ["db/*"]
		capability_roots = ["/opt/skills"]`
	want := thread.EnvironmentConfig{
		State: thread.ConfigReady, SandboxMode: sandbox.ReadOnly, SandboxBackend: "landlock",
		WorkspaceRoots: []machine.Path{"/srv"}, DenyRead: []string{"~/.ssh"}, AllowRead: []string{"~/.kube"},
		Network: &sandbox.Network{Allow: []string{"example.com"}}, LoginShell: new(false),
		EnvPolicy: &machine.EnvPolicy{Inherit: "all", Exclude: []string{"AWS_*"}},
		Rules:     `prefix_rule(pattern=["rm"], decision="forbidden")`,
		MCP:       &thread.MCPPolicy{Deny: []string{"db/*"}}, CapabilityRoots: []machine.Path{"/opt/skills"},
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		assert.Equal(t, field.Name == "Reason", value.IsZero(), "environments.toml needs a key for %s", field.Name)
	}

	manager := manage(t, "[[environments]]\nid = 'prod'\nprogram = 'false'"+rules)
	assert.Equal(t, want, manager.Configured("prod").Config)
	assert.Zero(t, manager.Configured(thread.LocalID).Config)
	assert.Equal(t, want, manage(t, "[local]"+rules).Configured(thread.LocalID).Config)
}
