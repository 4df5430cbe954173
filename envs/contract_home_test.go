package envs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// linkedHome returns a home folder with credentials in it, and a link to that folder.
func linkedHome(t *testing.T) (home, link machine.Path) {
	top := scratch(t, map[string]string{
		"me/.ssh/id": "secret", "me/.ssh/id.pub": "public", "me/.netrc": "secret", "me/dotfiles/aws/credentials": "secret",
		"me/.kube/config": "opened", "me/.npmrc": "needed", "me/ws/f": "",
	})
	testrig.Symlink(t, "me", string(top)+"/link")
	testrig.Symlink(t, "dotfiles/aws", string(top)+"/me/.aws")
	return top + "/me", top + "/link"
}

func TestContractCredentialStoresAreHidden(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		home, link := linkedHome(t)
		options := sandbox.Options{Mode: sandbox.ReadOnly, Cwd: home + "/ws", AllowRead: []string{"~/.kube"}}
		profile := sandbox.New(options, machine.Info{Home: link})
		for name, want := range map[string]string{
			".ssh/id": "", ".netrc": "", ".aws/credentials": "", "dotfiles/aws/credentials": "",
			".ssh/id.pub": "public", ".kube/config": "opened", ".npmrc": "needed",
		} {
			files, err := env.Files().Read(testrig.Context(t), []machine.Path{home.Resolve(name), link.Resolve(name)}, 100, profile)
			require.NoError(t, err)
			for _, file := range files {
				assert.Equal(t, want, string(file.Data), name)
				if want == "" {
					assert.ErrorIs(t, file.Err, sandbox.ErrDenied, name)
				}
			}
		}
	})
}

func TestContractALinkDoesNotMakeHomeWritable(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		home, link := linkedHome(t)
		create := func(path, cwd, namedHome machine.Path) error {
			profile := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: cwd}, machine.Info{Home: namedHome})
			return env.Files().Commit(testrig.Context(t), []machine.Change{{Path: path, After: text("x")}}, profile)
		}
		assert.Error(t, create(home+"/.bashrc", home, link))
		assert.Error(t, create(home+"/.bashrc", link, home))
		assert.NoFileExists(t, string(home)+"/.bashrc")
		assert.NoError(t, create(home+"/ws/new", home+"/ws", link))
	})
}
