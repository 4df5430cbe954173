package sandbox

import (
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
	// Git hosts and databases
	".netrc", ".git-credentials", ".config/git/credentials", ".config/gh/hosts.yml", ".config/hub", ".config/glab-cli",
	".pgpass", ".mylogin.cnf",
	// Browsers
	".mozilla/firefox", ".config/mozilla/firefox", ".thunderbird", ".config/google-chrome", ".config/chromium", ".config/microsoft-edge",
	".config/BraveSoftware", ".config/vivaldi", ".config/opera", "snap/firefox/common/.mozilla", "snap/chromium/common/chromium",
	".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome", "Library/Safari", "Library/Cookies", "Library/Containers/com.apple.Safari",
	"Library/Application Support/Firefox", "Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
	"Library/Application Support/Microsoft Edge", "Library/Application Support/BraveSoftware", "Library/Application Support/Arc",
	// Histories
	".bash_history", ".bash_sessions", ".zsh_history", ".zhistory", ".histfile", ".zsh_sessions", ".sh_history",
	".local/share/fish/fish_history", ".local/share/atuin", ".python_history", ".node_repl_history", ".psql_history", ".mysql_history",
	// Other agents
	".codex/auth.json", ".claude/.credentials.json", ".claude.json", ".gemini/oauth_creds.json", ".config/github-copilot",
	".local/share/opencode/auth.json", ".config/cursor/auth.json",
}

// movedStores are the variables that put a store elsewhere, with its name below their value.
var movedStores = [][2]string{
	{"GNUPGHOME", "private-keys-v1.d"}, {"PASSWORD_STORE_DIR"}, {"SOPS_AGE_KEY_FILE"},
	{"AWS_SHARED_CREDENTIALS_FILE"}, {"AZURE_CONFIG_DIR"}, {"CLOUDSDK_CONFIG"}, {"GOOGLE_APPLICATION_CREDENTIALS"},
	{"KUBECONFIG"}, {"DOCKER_CONFIG", "config.json"}, {"NETRC"}, {"GH_CONFIG_DIR", "hosts.yml"},
	{"HISTFILE"}, {"ZDOTDIR", ".zsh_history"}, {"CODEX_HOME", "auth.json"}, {"CLAUDE_CONFIG_DIR", ".credentials.json"},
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

// storesHere returns every place on this machine where a store could be.
func storesHere(home machine.Path) []machine.Path {
	stores := storesBelow(home)
	if other := AccountHome(); other != "" && other != home { // ssh, for one, ignores HOME
		stores = append(stores, storesBelow(other)...)
	}
	add := func(value, name string) {
		if path.IsAbs(value) {
			stores = append(stores, machine.Path(value).Resolve(name))
		}
	}
	for _, moved := range movedStores {
		for _, value := range filepath.SplitList(os.Getenv(moved[0])) {
			add(value, moved[1])
		}
	}
	config, data := os.Getenv("XDG_CONFIG_HOME"), os.Getenv("XDG_DATA_HOME")
	for _, name := range credentialStores {
		if rest, ok := strings.CutPrefix(name, ".config/"); ok {
			add(config, rest)
		} else if rest, ok := strings.CutPrefix(name, ".local/share/"); ok {
			add(data, rest)
		}
	}
	return stores
}

// findCredentials includes the user's files that a store links to, as it does
// when they are kept in a dotfiles repository.
func findCredentials(home machine.Path) (found credentials) {
	for _, store := range storesHere(home) {
		switch info, err := os.Stat(string(store)); {
		case err != nil:
			if isOutOfSight(store) && len(closedFolders([]machine.Path{store})) > 0 {
				found.add(followLinks(store))
			}
		case info.Mode().IsRegular(): // and not /dev/null, where histories are often sent
			found.add(followLinks(store))
		case info.IsDir() && !holds(store, home):
			found.add(followLinks(store))
			for _, target := range linkedFiles(store) {
				found.add(target)
			}
		}
	}
	return found
}

// linkedFiles returns the user's own regular files that the links in dir lead to.
func linkedFiles(dir machine.Path) (targets []machine.Path) {
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			continue
		}
		target := followLinks(dir.Resolve(entry.Name()))
		if info, err := os.Stat(string(target)); err == nil && info.Mode().IsRegular() && isOurs(target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// isCredential reports whether name is hidden as part of a credential store.
func (p *Profile) isCredential(name machine.Path) bool {
	return p.credentials.hold(name) && !slices.ContainsFunc(p.AllowRead, func(glob string) bool { return globCovers(glob, name) })
}

// WithCredentials returns a copy of p that hides no credential store.
func (p *Profile) WithCredentials() *Profile {
	if p == nil {
		return nil
	}
	wider := *p
	wider.HideCredentials, wider.credentials = false, credentials{}
	return &wider
}
