package sandbox

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestCredentialStoresAreHiddenWhereverTheyAreKept(t *testing.T) {
	home := machine.Path(testrig.UsedHome(t))
	moved := machine.Path(testrig.Dir(t, map[string]string{"a": "", "b": "", "c": "", "xdg/gh/hosts.yml": ""}))
	t.Setenv("KUBECONFIG", string(moved+"/a:"+moved+"/b"))
	t.Setenv("XDG_CONFIG_HOME", string(moved+"/xdg"))
	t.Setenv("AZURE_CONFIG_DIR", string(home))
	p := New(Options{Mode: WorkspaceWrite, Cwd: home + "/dotfiles"}, machine.Info{Home: home}).Resolve()

	for path, want := range map[machine.Path]string{
		home + "/.ssh/id": "", home + "/.ssh/new": "", home + "/dotfiles/key": "", home + "/dotfiles/keys/work": "",
		home + "/.SSH/id": "", home + "/.ßh/id": "", "/System/Volumes/Data" + home + "/.ssh/id": "",
		moved + "/a": "", moved + "/b": "", moved + "/xdg/gh/hosts.yml": "",
		home + "/.ssh/id.pub": "r", home + "/.npmrc": "r", home + "/.sshfs": "r", moved + "/c": "r", os.DevNull: "r",
		home + "/dotfiles/signers": "rw", home + "/dotfiles/key.pub": "rw",
	} {
		assert.Equal(t, want, accessTo(p, path), path)
	}
}

func TestHistoriesAndToolsLoginsAreHidden(t *testing.T) {
	access := map[string]string{"notes_history": "r", ".config/zsh/.zshrc": "r", ".cache/huggingface/hub/model": "r"}
	for _, name := range []string{
		".any_history", ".config/zsh/.zsh_history", ".local/state/bash/history", "state/zsh/history", ".my.cnf",
		".minikube/profiles/minikube/client.key", ".config/helm/registry/config.json", ".cache/huggingface/token",
		"cache/huggingface/token", ".qwen/oauth_creds.json", ".continue/config.yaml", ".aider.conf.yml",
	} {
		access[name] = ""
	}
	home := machine.Path(testrig.Dir(t, access))
	t.Setenv("XDG_STATE_HOME", string(home+"/state"))
	t.Setenv("XDG_CACHE_HOME", string(home+"/cache"))
	p := New(Options{Mode: ReadOnly, Cwd: home + "/ws"}, machine.Info{Home: home}).Resolve()

	for name, want := range access {
		assert.Equal(t, want, accessTo(p, home.Resolve(name)), name)
	}
}

func TestAllowReadOpensOnlyCredentialStores(t *testing.T) {
	home := machine.Path(testrig.UsedHome(t))
	testrig.Symlink(t, "../../.netrc", string(home)+"/dotfiles/keys/planted")
	options := Options{Mode: WorkspaceWrite, Cwd: home + "/dotfiles", DenyRead: []string{"~/.ssh/id"}}
	strict := New(options, machine.Info{Home: home})
	options.AllowRead = []string{"~/.ssh", "~/dotfiles/keys/planted"}
	p := New(options, machine.Info{Home: home})

	for name, want := range map[string]string{".ssh/other": "r", "dotfiles/key": "rw", ".ssh/id": "", ".netrc": ""} {
		assert.Equal(t, want, accessTo(p.Resolve(), home.Resolve(name)), name)
	}
	assert.True(t, p.Covers(strict))
	assert.False(t, strict.Covers(p))
	require.NoError(t, ValidateAllowRead(options.AllowRead))
	assert.ErrorContains(t, ValidateAllowRead([]string{".ssh"}), "must begin with / or ~/")
	assert.ErrorContains(t, ValidateAllowRead([]string{"~/["}), "allow_read entry")
}

func BenchmarkResolve(b *testing.B) {
	home := machine.Path(testrig.UsedHome(b))
	p := New(Options{Mode: WorkspaceWrite, Cwd: home + "/ws"}, machine.Info{Home: home})
	for b.Loop() {
		p.Resolve()
	}
}
