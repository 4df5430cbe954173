package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func load(t *testing.T, text string) (*Config, error) {
	return Load(Dirs{Config: testrig.Dir(t, map[string]string{"config.toml": text})})
}

func TestNoFileMeansTheDefaults(t *testing.T) {
	c, err := Load(Dirs{Config: testrig.Dir(t, nil)})
	require.NoError(t, err)
	assert.Equal(t, "on-request", c.ApprovalPolicy)
	assert.Equal(t, sandbox.WorkspaceWrite, c.SandboxMode)
	assert.False(t, c.Network.Enabled)

	empty, err := load(t, "")
	require.NoError(t, err)
	assert.Equal(t, c, empty)
}

func TestLoad(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	c, err := load(t, `
model = "m"
[model_providers.mine]
base_url = "http://127.0.0.1:8080/v1"
env_key = "MINE"
[sandbox_workspace_write]
writable_roots = ["~/src/"]
network_access = true
[shell_environment_policy]
exclude = ["AWS_*"]
[mcp_servers.here]
command = "~/bin/server"
[mcp_servers.there]
command = "~/bin/server"
environment_id = "devbox"
`)
	require.NoError(t, err)
	assert.Empty(t, c.Warnings)
	assert.Equal(t, "MINE", c.Providers["mine"].EnvKey)
	assert.Equal(t, []string{"/home/me/src"}, c.WorkspaceWrite.WritableRoots)
	assert.True(t, c.Network.Enabled)
	assert.Equal(t, "all", c.EnvPolicy.Inherit)
	assert.Equal(t, "/home/me/bin/server", c.MCPServers["here"].Command)
	assert.Equal(t, "~/bin/server", c.MCPServers["there"].Command)
}

func TestErrorsNameFileLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"\napproval_polcy = 'never'":                        `:2: approval_polcy: unknown key; did you mean "approval_policy"?`,
		"approval_policy = 'always'":                        `:1: approval_policy: "always" is not one of untrusted, on-request, never`,
		"sandbox_mode = ''":                                 `:1: sandbox_mode: `,
		"[model_providers.a]\nbase_url = 'localhost:80'":    ":2: model_providers.a.base_url: ",
		"[model_providers.a]\nwire_api = 'grpc'":            ":2: model_providers.a.wire_api: ",
		"\n[mcp_servers.a]\nargs = []":                      ":2: mcp_servers.a: needs exactly one of command and url",
		"project_doc_max_bytes = -1":                        ":1: project_doc_max_bytes: must not be negative",
		"[sandbox_workspace_write]\nwritable_roots = ['x']": `:2: sandbox_workspace_write.writable_roots: "x" must begin with`,

		"network.enabled = false\nsandbox_workspace_write.network_access = true": ":2: sandbox_workspace_write.network_access: contradicts",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "config.toml"+want)
	}
}

func TestApprovalPolicyInEachForm(t *testing.T) {
	for text, want := range map[string]string{
		"approval_policy = 'never'":      "never",
		"approval_policy = 'on-failure'": "on-request",
		"approval_policy = { granular = { sandbox_approval = true, rules = true, mcp_elicitations = false } }": "on-request",
		"[approval_policy.granular]\nsandbox_approval = true\nrules = true\nskill_approval = false":            "on-request",
		"approval_policy.reject = { sandbox_approval = false, rules = false, mcp_elicitations = true }":        "on-request",
	} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, want, c.ApprovalPolicy, text)
	}

	const off = `: this turns off one kind of question, which is not supported; write approval_policy = "on-request"`
	for text, want := range map[string]string{
		"[approval_policy.granular]\nsandbox_approval = true\nrules = false": ":3: approval_policy.granular.rules" + off,
		"[approval_policy.granular]\nrules = true":                           ":1: approval_policy.granular.sandbox_approval" + off,
		"approval_policy.reject.rules = true":                                ":1: approval_policy.reject.rules" + off,
		"approval_policy.reject.rules = 'true'":                              ":1: approval_policy.reject.rules: want a boolean, not a string",
		"approval_policy.reject.rule = true":                                 `:1: approval_policy.reject.rule: unknown key; did you mean "rules"?`,
		"approval_policy = {}":                                               ":1: approval_policy: needs exactly one of granular and reject",
		"approval_policy = ['never']":                                        ":1: approval_policy: want a string, not a list",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "config.toml"+want)
	}
}

func TestEnvVarsInEachForm(t *testing.T) {
	const here, there = "[mcp_servers.a]\ncommand = 'a'\n", "[mcp_servers.a]\ncommand = 'a'\nenvironment_id = 'devbox'\n"
	for _, text := range []string{
		here + "env_vars = ['A', { name = 'B', source = 'local' }]",
		there + "env_vars = [{ name = 'A' }, { name = 'B', source = 'remote' }]",
		here + "[[mcp_servers.a.env_vars]]\nname = 'A'\n[[mcp_servers.a.env_vars]]\nname = 'B'",
	} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, []string{"A", "B"}, c.MCPServers["a"].EnvVars, text)
	}

	for text, want := range map[string]string{
		here + "env_vars = [{ name = 'A', source = 'remote' }]": `:3: mcp_servers.a.env_vars.source: "A" is to come from a remote machine`,
		there + "env_vars = [{ name = 'A', source = 'local' }]": `:4: mcp_servers.a.env_vars.source: "A" is to come from this machine`,
		here + "env_vars = [{ name = 'A', source = 'vault' }]":  `:3: mcp_servers.a.env_vars.source: "vault" is not one of local, remote`,
		here + "env_vars = [{ name = 'A', sorce = 'remote' }]":  `:3: mcp_servers.a.env_vars.sorce: unknown key; did you mean "source"?`,
		here + "env_vars = [{ source = 'local' }]":              ":3: mcp_servers.a.env_vars: needs a name",
		here + "env_vars = [1]":                                 ":3: mcp_servers.a.env_vars: want a string, not a whole number",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "config.toml"+want)
	}
}

func TestCodexKeysGetOneWarning(t *testing.T) {
	c, err := load(t, `
model = "m"
personality = "pragmatic"
[projects."/src/app"]
trust_level = "trusted"
[sandbox_workspace_write]
exclude_slash_tmp = false
[tui]
notifications = true
`)
	require.NoError(t, err)
	require.Len(t, c.Warnings, 1)
	assert.Contains(t, c.Warnings[0], "personality, projects, sandbox_workspace_write.exclude_slash_tmp, tui")
}

func TestCodexKeysThatTightenPolicyAreRefused(t *testing.T) {
	for _, text := range []string{
		"default_permissions = 'strict'",
		"allow_login_shell = false",
		"sandbox_workspace_write.exclude_slash_tmp = true",
		"projects.'/src'.trust_level = 'untrusted'",
		"profile = 'safe'\nprofiles.safe.sandbox_mode = 'read-only'",
		"profile = 'safe'\nprofiles.safe.approval_policy.granular.rules = true",
		"[mcp_servers.a]\ncommand = 'a'\ntools.drop.approval_mode = 'prompt'",
		"[[hooks.PreModelRequest]]\nmatcher = 'Bash'",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "would allow more than you intend", text)
	}
}

func TestFindDirs(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("XDG_CONFIG_HOME", "/xdg")
	t.Setenv("XDG_STATE_HOME", "relative")
	t.Setenv("XDG_DATA_HOME", "/data")
	t.Setenv("AGENT_SIDECAR_HOME", "")
	dirs, err := FindDirs()
	require.NoError(t, err)
	assert.Equal(t, Dirs{Config: "/xdg/agent-sidecar", State: "/home/me/.local/state/agent-sidecar", Data: "/data/agent-sidecar"}, dirs)

	t.Setenv("AGENT_SIDECAR_HOME", "~/mine")
	dirs, err = FindDirs()
	require.NoError(t, err)
	assert.Equal(t, Dirs{Config: "/home/me/mine", State: "/home/me/mine", Data: "/data/agent-sidecar"}, dirs, "commands cannot work in its own folder")
}

func TestStaleKeysAreIgnoredWithAWarning(t *testing.T) {
	for text, name := range map[string]string{
		"include_plan_tool = true":                         "include_plan_tool",
		"network_access = 'enabled'":                       "network_access",
		"sandbox_permissions = ['disk-full-read-access']":  "sandbox_permissions",
		"[telemetry]\nlevel = 'none'":                      "telemetry",
		"sandbox_workspace_write.fast_shell = true":        "sandbox_workspace_write.fast_shell",
		"[mcp_servers.a]\ncommand = 'a'\ndisabled = false": "mcp_servers.a.disabled",
		"skills.bundled.enabled = false":                   "skills.bundled",
	} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		require.Len(t, c.Warnings, 1, text)
		assert.Contains(t, c.Warnings[0], "not supported: "+name)
		assert.False(t, c.Network.Enabled)
	}
}

func TestAnUnknownKeyThatMayBeMeantToRestrictIsAnError(t *testing.T) {
	for _, text := range []string{
		"snadbox_mode = 'read-only'", "sandbox = 'read-only'", "ask_for_approval = 'untrusted'", "denied_paths = ['~/x']",
		"deny-read = ['~/x']", "network_access = false", "default_permisions = 'strict'", "modle = 'm'", //nolint:misspell // the typos are the test
		"[security]\nsandbox_mode = 'read-only'", "[sandbox_workspace_write]\napproval_policy = 'untrusted'",
		"network.hosts = ['a']", "shell_environment_policy.drop = ['A']",
		"[mcp_servers.a]\ncommand = 'a'\ndisabled = true", "[mcp_servers.a]\ncommand = 'a'\nexcludeTools = ['drop']",
		"[[skills.config]]\nname = 'a'\nenable = false",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "unknown key", text)
	}
}

func TestSkillsAreTurnedOffByNameOrPath(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"real/c/SKILL.md": "", "config.toml": `skills.config = [
		{ name = "a", enabled = false }, { path = "/s/b/SKILL.md", enabled = false }, { path = "link/c", enabled = false },
		{ name = "d", enabled = false }, { path = "/s/d", enabled = true },
	]`})
	testrig.Symlink(t, "real", dir+"/link")
	c, err := Load(Dirs{Config: dir})
	require.NoError(t, err)
	for folder, want := range map[string]bool{"/s/a": true, "/s/b": true, dir + "/real/c": true, "/s/d": false, "/other/b": false} {
		path := machine.Path(folder + "/SKILL.md")
		assert.Equal(t, want, c.Skills.Off(path.Dir().Base(), machine.File{Path: path, Resolved: path}), folder)
	}

	_, err = load(t, "[[skills.config]]\nenabled = false")
	assert.ErrorContains(t, err, "needs a name or a path")
}

func TestARestrictionInAnIgnoredTableIsAnError(t *testing.T) {
	for text, refused := range map[string]bool{
		"[projects.'/a']\ntrust_level = 'trusted'\ndeny_read = ['x']": true,
		"[tui]\nsandbox_mode = 'read-only'":                           true,
		"[features]\napproval_policy = 'untrusted'":                   true,
		"[features]\napproval_policy = 'never'":                       false,
		"[projects.'/a']\nsandbox_mode = 'danger-full-access'":        false,
		"[profiles.unused]\nsandbox_mode = 'read-only'":               false,
	} {
		if _, err := load(t, text); refused {
			assert.ErrorContains(t, err, "it belongs at the top of the file", text)
		} else {
			assert.NoError(t, err, text)
		}
	}
	_, err := load(t, "[mcp_servers.a]\ncommand = 'a'\nincludeTools = ['read']")
	assert.ErrorContains(t, err, "includeTools: unknown key")
	_, err = load(t, "[mcp_servers.a]\ncommand = 'a'\nhost = 'devbox'")
	assert.ErrorContains(t, err, "host: unknown key")
	_, err = load(t, "[model_providers.openai]\napi_base = 'http://127.0.0.1:1'")
	assert.ErrorContains(t, err, "api_base: unknown key")
}
