package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
)

// credentialStores are the well-known places of keys and logins, below a home folder.
// Files with a package registry's token, such as .npmrc, are not among them,
// because builds have to read those.
var credentialStores = []string{
	// Keys and passwords
	".ssh", ".gnupg/private-keys-v1.d", ".gnupg/secring.gpg", ".config/sops/age", ".password-store", ".vault-token",
	".local/share/keyrings", ".local/share/kwalletd", ".config/op", "Library/Keychains",
	// Clouds and clusters
	".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".oci", ".config/doctl", ".config/rclone", ".fly/config.yml",
	".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".kube", ".docker/config.json", ".config/containers/auth.json",
	".minikube", ".config/helm/registry", ".config/helm/repositories.yaml", "Library/Preferences/helm/registry",
	"Library/Preferences/helm/repositories.yaml", ".config/argocd/config", ".config/hcloud", ".databrickscfg",
	// Git hosts and databases
	".netrc", ".git-credentials", ".config/git/credentials", ".config/gh/hosts.yml", ".config/hub", ".config/glab-cli",
	".pgpass", ".pg_service.conf", ".mylogin.cnf", ".my.cnf", ".dbshell", ".mongodb/mongosh",
	// Browsers
	".mozilla/firefox", ".config/mozilla/firefox", ".thunderbird", ".config/google-chrome", ".config/chromium", ".config/microsoft-edge",
	".config/BraveSoftware", ".config/vivaldi", ".config/opera", "snap/firefox/common/.mozilla", "snap/chromium/common/chromium",
	".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome", "Library/Safari", "Library/Cookies", "Library/Containers/com.apple.Safari",
	"Library/Application Support/Firefox", "Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
	"Library/Application Support/Microsoft Edge", "Library/Application Support/BraveSoftware", "Library/Application Support/Arc",
	// Histories. Where a home folder can be listed, historyPattern finds more.
	".bash_history", ".bash_sessions", ".zsh_history", ".zhistory", ".histfile", ".zsh_sessions", ".sh_history",
	".local/share/fish/fish_history", ".local/share/atuin", ".python_history", ".node_repl_history", ".psql_history", ".mysql_history",
	".rediscli_history", ".irb_history", ".sqlite_history", ".config/zsh/.zsh_history", ".config/zsh/.zhistory", ".config/zsh/.histfile",
	".config/zsh/.zsh_sessions", ".config/zsh/history", ".zsh/.zsh_history", ".zsh/history", ".local/state/bash/history",
	".local/state/zsh/history", ".local/share/bash/history", ".local/share/zsh/history", ".cache/zsh/history",
	".config/nushell/history.txt", ".local/share/powershell/PSReadLine", ".ipython/profile_default/history.sqlite",
	// Models and other agents
	".codex/auth.json", ".claude/.credentials.json", ".claude.json", ".gemini/oauth_creds.json", ".config/github-copilot",
	".local/share/opencode/auth.json", ".config/cursor/auth.json", ".codeium/config.json", ".qwen/oauth_creds.json", ".aider.conf.yml", ".aider/oauth-keys.env",
	".continue/config.json", ".continue/config.yaml", ".continue/config.ts", ".continue/.env", ".config/goose/secrets.yaml",
	".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".huggingface/token",
}

// historyPattern is how most programs name their history in a home folder.
const historyPattern = ".*_history"

// xdgFolders are the variables that move a whole folder, with its usual place.
var xdgFolders = [][2]string{
	{"XDG_CONFIG_HOME", ".config/"}, {"XDG_DATA_HOME", ".local/share/"}, {"XDG_STATE_HOME", ".local/state/"}, {"XDG_CACHE_HOME", ".cache/"},
}

// movedStores are the variables that put a store elsewhere, with its name below their value.
var movedStores = [][2]string{
	{"GNUPGHOME", "private-keys-v1.d"}, {"PASSWORD_STORE_DIR"}, {"SOPS_AGE_KEY_FILE"},
	{"AWS_SHARED_CREDENTIALS_FILE"}, {"AZURE_CONFIG_DIR"}, {"CLOUDSDK_CONFIG"}, {"GOOGLE_APPLICATION_CREDENTIALS"},
	{"KUBECONFIG"}, {"DOCKER_CONFIG", "config.json"}, {"NETRC"}, {"GH_CONFIG_DIR", "hosts.yml"},
	{"HISTFILE"}, {"ZDOTDIR", ".zsh_history"}, {"CODEX_HOME", "auth.json"}, {"CLAUDE_CONFIG_DIR", ".credentials.json"},
	{"MINIKUBE_HOME"}, {"HELM_REGISTRY_CONFIG"}, {"HF_HOME", "token"}, {"HF_HOME", "stored_tokens"}, {"HF_TOKEN_PATH"}, {"PGPASSFILE"},
}

// publicFiles lie in a store and hold no secret. Git needs some of them to check a signature.
var publicFiles = []string{"~/.ssh/config", "~/.ssh/known_hosts", "~/.ssh/allowed_signers", "~/.ssh/*.pub", "~/.aws/config"}

// AccountHome returns the home folder of this process's user, whatever HOME says.
var AccountHome = sync.OnceValue(func() machine.Path {
	account, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil {
		return ""
	}
	home, _ := machine.ParsePath(account.HomeDir)
	return home
})

// credentials are the stores that exist on a machine, with links followed.
type credentials struct {
	paths  []machine.Path
	folded map[machine.Path]bool // because a walk asks about every file
}

func (c *credentials) add(store machine.Path) {
	if c.folded == nil {
		c.folded = map[machine.Path]bool{}
	}
	c.paths, c.folded[fold(store)] = appendNew(c.paths, store), true
}

// hold reports whether name is a store or lies in one.
func (c *credentials) hold(name machine.Path) bool {
	for rest := string(fold(name)); rest != ""; rest = rest[:max(strings.LastIndexByte(rest, '/'), 0)] {
		if c.folded[machine.Path(rest)] {
			return true
		}
	}
	return false
}

func storesBelow(home machine.Path) (stores []machine.Path) {
	for _, name := range credentialStores {
		stores = append(stores, home.Resolve(name))
	}
	return stores
}

// storesIn lists a home folder for its histories, and to spare a look at each store that it cannot hold.
func storesIn(home machine.Path) (stores []machine.Path) {
	entries, err := os.ReadDir(string(home))
	if err != nil {
		return storesBelow(home)
	}
	present := map[string]bool{}
	for _, entry := range entries {
		present[fold(entry.Name())] = true
	}
	for _, name := range credentialStores {
		if top, _, _ := strings.Cut(name, "/"); present[fold(top)] {
			stores = append(stores, home.Resolve(name))
		}
	}
	for _, entry := range entries {
		if isHistory, _ := path.Match(historyPattern, entry.Name()); isHistory { // the pattern is well formed
			stores = append(stores, home.Resolve(entry.Name()))
		}
	}
	return stores
}

// usualStores returns where the stores of this machine's user would be.
func usualStores(home machine.Path) []machine.Path {
	stores := storesIn(home)
	if other := AccountHome(); other != "" && other != home { // ssh, for one, ignores HOME
		stores = append(stores, storesIn(other)...)
	}
	for _, xdg := range xdgFolders {
		for _, dir := range valuesOf(xdg[0]) {
			for _, name := range credentialStores {
				if rest, ok := strings.CutPrefix(name, xdg[1]); ok && path.IsAbs(dir) {
					stores = append(stores, machine.Path(dir).Resolve(rest))
				}
			}
		}
	}
	return stores
}

// findCredentials needs the rest of p to be resolved.
func (p *Profile) findCredentials() {
	p.credentials = credentials{}
	for _, store := range usualStores(p.Home) {
		p.addStore(store)
	}
	for _, moved := range movedStores {
		for _, value := range filepath.SplitList(strings.Join(valuesOf(moved[0]), ":")) {
			if path.IsAbs(value) {
				p.addStore(machine.Path(value).Resolve(moved[1]))
			}
		}
	}
}

// addStore also adds what the store links to, as it does when its files are
// kept in a dotfiles repository.
func (p *Profile) addStore(store machine.Path) {
	switch info, err := os.Stat(string(store)); {
	case err != nil:
		if errors.Is(err, fs.ErrPermission) && len(closedFolders([]machine.Path{store})) > 0 {
			p.credentials.add(FollowLinks(store))
		}
	case info.Mode().IsRegular(): // and not /dev/null, where histories are often sent
		p.credentials.add(FollowLinks(store))
	case info.IsDir() && !holds(store, p.Home):
		p.credentials.add(FollowLinks(store))
		entries, _ := os.ReadDir(string(store))
		for _, entry := range entries {
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			if link := store.Resolve(entry.Name()); !p.opens(link) && p.isPrivate(FollowLinks(link)) {
				p.credentials.add(FollowLinks(link))
			}
		}
	}
}

// isPrivate tells the user's keys from what else a store may link to, such as
// a program, a socket, the temporary folder or a file in Nix's store.
func (p Profile) isPrivate(target machine.Path) bool {
	const othersRead = 0o004
	info, err := os.Stat(string(target))
	if err != nil || !IsOurs(target) && info.Mode()&othersRead != 0 {
		return false
	}
	return info.Mode().IsRegular() || info.IsDir() && !holds(target, p.Home) && !slices.ContainsFunc(p.Writable, target.Contains)
}

// HiddenStores returns the credential stores that Resolve or Plain found, less those that AllowRead opens.
func (p Profile) HiddenStores() []machine.Path {
	return slices.DeleteFunc(slices.Clone(p.credentials.paths), p.opens)
}

// isCredential reports whether name is hidden as part of a credential store.
func (p Profile) isCredential(name machine.Path) bool {
	return p.credentials.hold(name) && !p.opens(name)
}

func (p Profile) opens(name machine.Path) bool {
	return slices.ContainsFunc(p.AllowRead, func(glob string) bool { return globCovers(glob, name) })
}

// WithCredentials returns a copy of p that hides no credential store.
func (p Profile) WithCredentials() Profile {
	p.HideCredentials, p.credentials = false, credentials{}
	return p
}
