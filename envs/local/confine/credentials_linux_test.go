//go:build sandbox

package confine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func (r *rig) withHome(home machine.Path, allowRead ...string) {
	r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: r.profile.Cwd, AllowRead: allowRead}, machine.Info{Home: home})
	r.env = overlay(r.env, []string{"HOME=" + string(home)})
}

func TestACommandThatReachesForCredentialsIsDenied(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withHome(machine.Path(testrig.UsedHome(r)))
		for _, script := range []string{
			"cat ~/.ssh/id", "cd ~/.ssh && cat id", "cat ~/.ssh/linked", "cat ~/.ssh/keys/work", "cat ~/.aws/sso/cache/token",
			"cat ~/.netrc", "cat ~/.config/gh/hosts.yml", "grep -R secret ~/.aws ~/.kube",
		} {
			output, _, denied := r.run(script)
			assert.NotContains(r, output, "secret", script)
			assert.True(r, denied, "%s: %s", script, output)
		}
		_, _, denied := r.run("cat ~/.ssh/absent")
		assert.False(r, denied)
	})
}

func TestOrdinaryWorkDoesNotNoticeHiddenCredentials(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withHome(machine.Path(testrig.UsedHome(r)), "~/.kube", "~/.aws/sso/*/token")
		assert.Equal(r, "publicpublicpublicpublicpublic", r.can("cd; cat .ssh/id.pub .ssh/linked.pub .ssh/allowed_signers .aws/config .npmrc"))
		assert.Equal(r, "secretsecret", r.can("cat ~/.kube/config ~/.aws/sso/cache/token"))
		assert.Empty(r, r.can("ls -la ~ >/dev/null && git init -q new && cd new && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first"))
		r.cannot("cat ~/.aws/credentials", "echo >> ~/.kube/config")
	})
}

func TestAProjectsOwnKeyDoesNotStopItsBuild(t *testing.T) {
	onEach(t, func(r *rig) {
		testrig.WriteFile(r, r.dir+"/ws/kubeconfig", "secret")
		r.Setenv("KUBECONFIG", r.dir+"/ws/kubeconfig")
		r.withHome(machine.Path(testrig.UsedHome(r)))
		r.can("echo built > new && cat new")
		r.cannot("cat kubeconfig")
	})
}

func TestDenyReadIgnoresCase(t *testing.T) {
	onEach(t, func(r *rig) {
		testrig.WriteFile(r, r.dir+"/ws/keys/A.PEM", "secret")
		testrig.WriteFile(r, r.dir+"/ws/app/.ENV", "secret")
		r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: r.profile.Cwd, DenyRead: []string{"**/*.pem", "**/.env"}}, machine.Info{})
		r.cannot("cat keys/A.PEM", "cat app/.ENV")
	})
}
