package discover

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name == "CODEX_HOME" || strings.Contains(name, "_EXEC_SERVER_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func dirWith(t *testing.T, text string) string { return testrig.Dir(t, map[string]string{Name: text}) }

func TestDiscoveryOrder(t *testing.T) {
	dir := testrig.Dir(t, nil)
	expect := func(wantDefault string, wantIDs ...string) *Set {
		t.Helper()
		set, err := Find(dir)
		require.NoError(t, err)
		assert.Equal(t, wantDefault, set.Default)
		assert.Equal(t, wantIDs, set.IDs())
		return set
	}
	expect("local", "local")
	t.Setenv("CODEX_EXEC_SERVER_URL", "NONE")
	expect("")
	t.Setenv("AGENT_SIDECAR_EXEC_SERVER_URL", " ws://127.0.0.1:1 ")
	assert.Equal(t, "ws://127.0.0.1:1", expect("remote", "remote").Remotes[0].URL)
	t.Setenv("CODEX_HOME", dirWith(t, "default = 'theirs'\nenvironments = [{id = 'theirs', program = 'x'}]"))
	expect("theirs", "local", "theirs")
	dir = dirWith(t, "")
	expect("local", "local")

	t.Setenv("CODEX_EXEC_SERVER_NOISE_REGISTRY_URL", "http://127.0.0.1:1")
	t.Setenv("AGENT_SIDECAR_EXEC_SERVER_NOISE_ENVIRONMENT_ID", "ci")
	_, err := Find(dir)
	require.EqualError(t, err, "CODEX_EXEC_SERVER_NOISE_REGISTRY_URL is set, so AGENT_SIDECAR_EXEC_SERVER_NOISE_AUTH_TOKEN must be too")
	t.Setenv("CODEX_EXEC_SERVER_NOISE_AUTH_TOKEN", "token")
	assert.Equal(t, "ci", expect("remote", "remote").Remotes[0].RendezvousID)
}

func TestACodexFileWorksUnchanged(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	dir := dirWith(t, `
include_local = false

[[environments]]
id = "ws"
url = "wss://127.0.0.1:1"
auth_bearer_token = "token"
connect_timeout_sec = 1.5
skills = { required = ["deploy"] }

[[environments]]
id = "tilde"
program = "~/bin/launch"
args = ["exec-server"]
cwd = "sub"
initialize_timeout_sec = 20
[environments.env]
A = "b"

[[environments]]
id = "relative"
program = "./launch"
`)
	set, err := Find(dir)
	require.NoError(t, err)
	assert.Empty(t, set.Default)
	assert.Equal(t, 1500*time.Millisecond, set.Remotes[0].ConnectTimeout())
	assert.Equal(t, 20*time.Second, set.Remotes[1].InitializeTimeout())
	assert.Equal(t, "/home/me/bin/launch", set.Remotes[1].Program)
	assert.Equal(t, dir+"/sub", set.Remotes[1].Cwd)
	assert.Equal(t, dir+"/launch", set.Remotes[2].Program, "never the workspace's")
}

func TestErrorsNameFileLineAndKey(t *testing.T) {
	const a = "[[environments]]\nid = 'a'\n"
	const ssh = a + "ssh = 'host'\n"
	for text, want := range map[string]string{
		"default = 'b'\n" + ssh:                    `:1: default: "b" is not one of local, a, none`,
		"default = 'local'\ninclude_local = false": ":1: default: ",
		"[[environments]]\nid = 'Local'":           `:2: environments.id: "local" is this machine`,
		"[[environments]]\nid = 'a/b'":             ":2: environments.id: ",
		"[[environments]]\nssh = 'host'":           ":1: environments.id: ",
		"[[environment]]":                          `:1: environment: unknown key; did you mean "environments"?`,
		ssh + ssh:                                  `:5: environments.id: "a" is used twice`,
		a:                                          `:1: environments: "a" needs exactly one of`,
		ssh + "url = 'ws://h'":                     `:1: environments: "a" needs exactly one of`,
		a + "ssh = '-oProxyCommand=x'":             ":3: environments.ssh: must be one destination",
		a + "url = 'http://h'":                     ":3: environments.url: the address must begin with ws:// or wss://",
		a + "rendezvous = 'https://h'":             ":3: environments.rendezvous: needs auth_bearer_token",
		ssh + "args = []":                          ":4: environments.args: needs program, not ssh",
		ssh + "workdir = 'src'":                    `:4: environments.workdir: "src" must begin with / or ~/`,
		ssh + "sandbox_mod = 'read-only'":          `:4: environments.sandbox_mod: unknown key; did you mean "sandbox_mode"?`,
		ssh + "sandbox_mode = 'readonly'":          ":4: environments.sandbox_mode: ",
		ssh + "workspace_roots = ['~/src']":        `:4: environments.workspace_roots: "~/src" is not an absolute path`,
		ssh + "mcp.deny = ['a/[']":                 ":4: environments.mcp.deny: ",
		ssh + "connect_timeout_sec = nan":          ":4: environments.connect_timeout_sec: ",
		"[local]\nsandbox_backend = 'jail'":        ":2: local.sandbox_backend: ",

		a + "container = 'web'\nprogram = 'x'":         `:1: environments: "a" needs exactly one of`,
		ssh + "container = ''":                         `:1: environments: "a" needs exactly one of`,
		a + "container = '--privileged'":               ":3: environments.container: ",
		a + "container = 'web'\nuser = '$(id)'":        ":4: environments.user: ",
		a + "container = 'web'\nengine = './docker'":   ":4: environments.engine: ",
		a + "container = 'web'\ncontext = 'c'":         `:4: environments.context: needs pod, or engine = "docker"`,
		a + "container = 'web'\nssh = '-x'":            ":4: environments.ssh: must be one destination",
		a + "pod = 'deploy/api'":                       ":3: environments.pod: \"deploy/api\" must be the name of one pod",
		a + "pod = 'api'\nnamespace = 'n'":             ":3: environments.pod: needs context and namespace",
		a + "pod = 'api'\ncontainer = 'c'\nuser = 'u'": ":5: environments.user: needs container, not pod",
		ssh + "user = 'me'":                            ":4: environments.user: needs container, not ssh",

		a + "url = 'ws://h.invalid'\nauth_bearer_token = 't'":                             ":3: environments.url: ws://h.invalid would send a secret unencrypted",
		a + "rendezvous = 'https://h'\nauth_bearer_token = 't'\nexecutor_public_key = ''": ":5: environments.executor_public_key: ",
	} {
		_, err := Find(dirWith(t, text))
		assert.ErrorContains(t, err, Name+want)
	}
}

func TestAddKeepsLinksCommentsAndLineEnds(t *testing.T) {
	const old = "\ufeff# mine\r\ndefault = 'local'"
	dir := testrig.Dir(t, map[string]string{"dotfiles/e.toml": old})
	require.NoError(t, os.Symlink("dotfiles/e.toml", dir+"/"+Name))
	entry := Entry{ID: "a", Program: "sh", Args: []string{"it's \"text\"\n[[environments]]"}}
	_, err := Add(dir, entry)
	require.NoError(t, err)

	text := testrig.ReadFile(t, dir+"/dotfiles/e.toml")
	assert.True(t, strings.HasPrefix(text, old+"\r\n\r\n[[environments]]\r\n"), "%q", text)
	set, err := Find(dir)
	require.NoError(t, err)
	assert.Equal(t, []Entry{entry}, set.Remotes)
}

func TestARefusedAddChangesNothing(t *testing.T) {
	for old, want := range map[string]string{
		"[[environments]]\nid = 'a'\nssh = 'x'":  `has a machine "a" already`,
		"environments = [{id = 'b', ssh = 'x'}]": "add the entry by hand",
		"defaults = 'a'":                         "unknown key",
	} {
		dir := dirWith(t, old)
		_, err := Add(dir, Entry{ID: "a", SSH: "a"})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, old, testrig.ReadFile(t, dir+"/"+Name))
	}

	dir := testrig.Dir(t, nil)
	_, err := Add(dir, Entry{ID: "a", SSH: "a", Workdir: "src"})
	assert.ErrorContains(t, err, `not added: workdir: "src" must begin with`)
	t.Setenv("AGENT_SIDECAR_EXEC_SERVER_URL", "ws://127.0.0.1:1") // a file would move the work to this machine
	_, err = Add(dir, Entry{ID: "a", SSH: "a"})
	assert.ErrorContains(t, err, "AGENT_SIDECAR_EXEC_SERVER_URL names the machines")
	t.Setenv("CODEX_HOME", dirWith(t, ""))
	_, err = Add(dir, Entry{ID: "a", SSH: "a"})
	assert.ErrorContains(t, err, "would hide it")
	assert.NoFileExists(t, dir+"/"+Name)
}
