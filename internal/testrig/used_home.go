package testrig

import (
	"os"
	"testing"
)

// UsedHome returns a home folder with a dozen stores, as a developer's has them.
func UsedHome(t testing.TB) string {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{
		".ssh/id", ".aws/credentials", ".aws/sso/cache/token", ".kube/config", ".netrc", ".git-credentials", ".config/gh/hosts.yml",
		".docker/config.json", ".gnupg/private-keys-v1.d/key", ".mozilla/firefox/p/logins.json", ".bash_history", ".codex/auth.json",
		".config/gcloud/credentials.db", "dotfiles/key", "dotfiles/keys/work",
	} {
		files[name] = "secret"
	}
	for _, name := range []string{".ssh/id.pub", ".ssh/known_hosts", ".aws/config", ".npmrc", "dotfiles/signers", "dotfiles/key.pub"} {
		files[name] = "public"
	}
	home := Dir(t, files)
	for link, target := range map[string]string{
		".ssh/linked": "../dotfiles/key", ".ssh/linked.pub": "../dotfiles/key.pub", ".ssh/keys": "../dotfiles/keys",
		".ssh/allowed_signers": "../dotfiles/signers", ".ssh/up": "..", ".zsh_history": os.DevNull,
	} {
		Symlink(t, target, home+"/"+link)
	}
	return home
}
