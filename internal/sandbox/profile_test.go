package sandbox

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

var laptop = machine.Info{Home: "/home/me", TempDirs: []machine.Path{"/tmp"}}

// accessTo spells what a profile allows as rw, r or nothing.
func accessTo(p Profile, path machine.Path) string {
	switch {
	case p.CheckWrite(path) == nil:
		return "rw"
	case p.CheckRead(path) == nil:
		return "r"
	default:
		return ""
	}
}

func TestWhatEachModeAllows(t *testing.T) {
	options := Options{Cwd: "/src/a[1]", Writable: []string{"~/out"}, DenyRead: []string{"~/.ssh", "**/.env", "*.pem", "/etc/shadow"}}
	profile := func(mode Mode) Profile {
		options.Mode = mode
		return New(options, laptop)
	}
	for path, want := range map[machine.Path]string{
		"/src/a[1]/new/f": "rw", "/tmp/f": "rw", "/home/me/out/f": "rw", "/src/a[1]/.gitignore": "rw", "/src/a[1]/sub/k.pem": "rw",
		"/src/a[1]b": "r", "/src/a1/.env": "r", "/home/me/f": "r",
		"/src/a[1]/.git": "r", "/src/a[1]/.git/hooks/x": "r", "/src/a[1]/sub/.git/config": "r", "/src/a[1]/.GIT/config": "r",
		"/home/me/.ssh/id": "", "/src/a[1]/.env": "", "/src/a[1]/x/y/.env": "", "/src/a[1]/k.pem": "", "/etc/shadow": "",
	} {
		assert.Equal(t, want, accessTo(profile(WorkspaceWrite), path), path)
		assert.Equal(t, want[:min(len(want), 1)], accessTo(profile(ReadOnly), path), path)
		assert.Equal(t, "rw", accessTo(profile(FullAccess), path), path)
	}
	assert.Equal(t, "r", accessTo(profile("misspelt"), "/src/a[1]/f"))
	assert.ErrorIs(t, profile(ReadOnly).CheckWrite("/f"), ErrDenied)
}

func TestHomeAndRootAreWritableOnlyOnRequest(t *testing.T) {
	for _, cwd := range []machine.Path{"/", "/home", "/home/me"} {
		assert.Equal(t, "r", accessTo(New(Options{Mode: WorkspaceWrite, Cwd: cwd}, laptop), "/home/me/f"), cwd)
		assert.Equal(t, "rw", accessTo(New(Options{Mode: WorkspaceWrite, Cwd: cwd, Roots: []machine.Path{cwd}}, laptop), "/home/me/f"), cwd)
	}
}

func TestGrantingAddsOnlyItsPaths(t *testing.T) {
	p := New(Options{Mode: WorkspaceWrite, Cwd: "/ws", DenyRead: []string{".env"}}, laptop)
	wider := p.Granting("/ws/.git/config", "/etc/hosts", "/ws/.env")
	for path, want := range map[machine.Path]string{"/ws/.git/config": "rw", "/ws/.git/HEAD": "r", "/etc/hosts": "rw", "/etc/motd": "r", "/ws/.env": ""} {
		assert.Equal(t, want, accessTo(wider, path), path)
	}
	assert.True(t, wider.Covers(p))
	assert.False(t, p.Covers(wider))
	assert.False(t, p.Covers(Unconfined()))
	assert.False(t, p.Covers(New(Options{Mode: ReadOnly, Cwd: "/ws"}, laptop)), "that one can read .env")
}

func TestResolveAddsWhatOnlyTheExecutorKnows(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{
		"real/.git":                             "gitdir: ../shared/store/worktrees/real\r\n",
		"shared/store/worktrees/real/commondir": "../..\n",
		"shared/config/config.toml":             "",
		"other/f":                               "",
		"vault/key":                             "",
	})
	for link, target := range map[string]string{"ws": "real", "secrets": "vault", "shared/planted": "../other"} {
		require.NoError(t, os.Symlink(target, dir+"/"+link))
	}
	reserve(t, dir+"/shared/config")
	p := New(Options{
		Mode: WorkspaceWrite, Cwd: at(dir, "ws")[0], Writable: []string{dir + "/shared", dir + "/shared/planted"}, DenyRead: []string{dir + "/secrets/*"},
	}, machine.Info{}).Resolve()

	for name, want := range map[string]string{
		"real/f": "rw", "shared/f": "rw", "other/f": "r", "real/.git": "r", "shared/store/hooks/x": "r", "vault/key": "",
		"shared/config/config.toml": "", "shared/config/rules/new.rules": "", "shared/config/skills/a/SKILL.md": "r",
	} {
		assert.Equal(t, want, accessTo(p, at(dir, name)[0]), name)
	}
}

func TestTooManySecretsAreRefusedByName(t *testing.T) {
	files := map[string]string{}
	for i := range maxHiddenPaths + 1 {
		files[fmt.Sprint(i, ".pem")] = ""
	}
	_, err := expandGlobs("deny_read", []string{testrig.Dir(t, files) + "/*.pem"}, nil)
	assert.ErrorContains(t, err, "*.pem: matches more than 1000 paths")
}

func TestNetworkAllowList(t *testing.T) {
	network := Network{Allow: []string{"Pkg.Example", "*.cdn.example", "::1"}}
	require.NoError(t, network.Validate())
	for host, want := range map[string]bool{
		"pkg.example.": true, "a.b.cdn.example": true, "[0:0:0:0:0:0:0:1]": true,
		"a.pkg.example": false, "cdn.example": false, "evilcdn.example": false, "pkg.example.evil": false,
	} {
		assert.Equal(t, want, network.Allows(host), host)
	}
	for _, entry := range []string{"", "*", "https://pkg.example", "pkg.example:443", "a b"} {
		assert.ErrorContains(t, Network{Allow: []string{entry}}.Validate(), "is not a host", entry)
	}
}

func TestEvidenceIsTheLineThatNamesTheObstacle(t *testing.T) {
	assert.Equal(t, "touch: /etc/x: Read-only file system", Evidence("building\ntouch: /etc/x: Read-only file system\nmake: *** Error 1\n"))
}

func TestADenyReadEntryThatWouldHideNothingIsRefused(t *testing.T) {
	require.NoError(t, ValidateDenyRead([]string{"~", "~/.ssh/", "./$x", "a b/~c"}))
	for entry, want := range map[string]string{
		"$HOME/.ssh": "$HOME is not expanded", "~me/.ssh": "~me is not expanded", "~/.ssh" + " ": "space", "": "not a path", "[": "not a path",
	} {
		assert.ErrorContains(t, ValidateDenyRead([]string{entry}), want)
	}
}

func TestNoSpellingOfAPathGetsPastAProfile(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"ws/own/config.toml": "", "ws/.git": "gitdir: store\n", "ws/store/config": ""})
	reserve(t, dir+"/ws/own")
	ws := at(dir, "ws")[0]
	p := New(Options{Mode: WorkspaceWrite, Cwd: ws, DenyRead: []string{"**/.env", "Caf\u00e9/*.pem", "[^a-z]x"}}, machine.Info{}).Resolve()
	for name, want := range map[string]string{
		".ENV": "", "a/.Env": "", ".e\u200cnv": "", "CAFE\u0301/k.PEM": "", "Ax": "", "OWN/config.toml": "", "OWN/SKILLS/a": "",
		".GIT": "r", "sub/.G\u200cit/config": "r", "STORE/config": "r", "\u017ftore/config": "r", "../WS/f": "r",
		".environment": "rw", "cafe/k.pem": "rw",
	} {
		assert.Equal(t, want, accessTo(p, ws.Resolve(name)), name)
	}
}
