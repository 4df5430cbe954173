package caches

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A rig has the folders home, a and b. The last two are projects.
type rig struct {
	*testing.T
	dir      string
	env      []string
	denyRead []string
	writable []string
}

func newRig(t *testing.T, files map[string]string) *rig {
	r := &rig{T: t, dir: testrig.Dir(t, files)}
	for _, name := range []string{"home/.cache", "a", "b"} {
		require.NoError(t, os.MkdirAll(r.dir+"/"+name, 0o755))
	}
	r.env = []string{"HOME=" + r.dir + "/home"}
	return r
}

func (r *rig) try(project, script string) (*Lease, error) {
	cwd := machine.Path(r.dir).Resolve(project)
	options := sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: cwd, DenyRead: r.denyRead, Writable: r.writable}
	profile := sandbox.New(options, machine.Info{Home: machine.Path(r.dir + "/home")}).Resolve()
	l, err := Open(&exec.Cmd{Args: []string{"/bin/bash", "-c", script}, Dir: string(cwd), Env: r.env}, profile, false)
	r.Cleanup(l.Close)
	return l, err
}

func (r *rig) open(project, script string) *Lease {
	l, err := r.try(project, script)
	require.NoError(r, err)
	return l
}

func value(l *Lease, name string) string { return newVariables(l.Variables())[name] }

func TestEffects(t *testing.T) {
	for script, want := range map[string]effect{
		"echo hi": reads, "cd src && cat a 2>&1 | head 2>/dev/null": reads,
		"echo hi > f": writes, "echo >&f": writes, "git status": writes, "sed -i s/a/b/ f": writes,
		"make": builds, "git commit -m x": builds, "echo $(go env)": builds, "$CC a.c": builds, "./cat": builds, "echo '": builds,
	} {
		assert.Equal(t, want, effectOf([]string{"/bin/bash", "-c", script}), script)
	}
}

func TestPlainCommandsCreateNothing(t *testing.T) {
	r := newRig(t, map[string]string{"a/go.mod": "", "home/go/pkg/mod/cache/download/m/@v/v1.zip": ""})
	before := testrig.Tree(t, r.dir)
	for _, script := range []string{"echo go", "git log > log"} {
		l := r.open("a", script)
		assert.Empty(t, l.Variables())
		l.Close()
	}
	assert.Equal(t, before, testrig.Tree(t, r.dir))
	assert.NoDirExists(t, string(r.open("a", "true").rootPath))
}

func TestAToolIsPreparedWhenNamedOrMarked(t *testing.T) {
	const archive = "/cache/download/m/@v/v1.zip"
	r := newRig(t, map[string]string{"a/services/api/go.mod": "", "home/go/pkg/mod" + archive: "zip"})
	assert.FileExists(t, value(r.open("a", "make"), "GOMODCACHE")+archive)
	assert.NoFileExists(t, value(r.open("b", "make"), "GOMODCACHE")+archive)
	assert.FileExists(t, value(r.open("b", "/opt/bin/go run m@v1"), "GOMODCACHE")+archive)
}

func TestProjectsCannotWriteEachOthersCaches(t *testing.T) {
	r := newRig(t, nil)
	r.writable = []string{"~/.cache", "~/Library/Caches"}
	a, b := r.open("a", "npm ci"), r.open("b", "npm ci")
	profile := a.Grant(a.profile)
	require.NoError(t, profile.CheckWrite(machine.Path(value(a, "npm_config_cache"))))
	require.Error(t, profile.CheckWrite(machine.Path(value(b, "npm_config_cache"))))
	require.Error(t, profile.CheckWrite(a.project.path.Resolve(lockName)))
}

func TestACacheInAWritableFolderIsUsedAsItIs(t *testing.T) {
	r := newRig(t, nil)
	r.writable = []string{"~/.npm"}
	assert.Empty(t, value(r.open("a", "npm ci"), "npm_config_cache"))
}

func TestMovedCachesAreFound(t *testing.T) {
	for _, tc := range []struct{ tool, variable, file, text string }{
		{tool: "go-modules", variable: "GOMODCACHE=$HOME/moved"},
		{tool: "go-path", variable: "GOPATH=$HOME/moved:/second"},
		{tool: "npm", file: ".npmrc", text: "\ufeffcache = \"${HOME}/moved\"\r\n"},
		{tool: "npm", file: ".npmrc", text: "; cache=/no\ncache-min=9\ncache=~/moved ; big disk\n"},
		{tool: "yarn", file: ".yarnrc.yml", text: "globalFolder: '~/moved'"},
		{tool: "yarn-classic", file: ".yarnrc", text: `cache-folder "~/moved"`},
		{tool: "uv", file: ".config/uv/uv.toml", text: `cache-dir = "~/moved" # big disk`},
		{tool: mavenName, variable: "MAVEN_OPTS=-Xmx1g -Dmaven.repo.local=$HOME/moved"},
		{tool: mavenName, file: ".m2/settings.xml", text: "<!-- <localRepository>/no</localRepository> --><localRepository>\n${user.home}/moved </localRepository>"},
	} {
		home := testrig.Dir(t, map[string]string{cmp.Or(tc.file, "unused"): tc.text})
		v := newVariables([]string{"HOME=" + home, strings.ReplaceAll(tc.variable, "$HOME", home)})
		var found machine.Path
		for _, row := range tools {
			if row.name == tc.tool {
				found = v.first(row.theirs)
			}
		}
		assert.EqualValues(t, home+"/moved", found, "%+v", tc)
	}
}

func TestAMirrorFollowsTheUsersCache(t *testing.T) {
	const theirs = "home/.m2/repository"
	r := newRig(t, map[string]string{
		theirs + "/g/a/1/a-1.jar": "jar", theirs + "/g/a/1/_remote.repositories": "first", theirs + "/g/a/1/a-1.pom.lastUpdated": "",
		theirs + "/g/own/maven-metadata-local.xml": "", theirs + "/g/own/1/own-1.jar": "installed",
	})
	ours := string(r.open("a", "mvn verify").granted) + "/maven"
	kind := func(name string) os.FileMode {
		info, err := os.Lstat(ours + name)
		require.NoError(t, err)
		return info.Mode().Type()
	}
	assert.Equal(t, os.ModeSymlink, kind("/g/a/1/a-1.jar"))
	assert.Zero(t, kind("/g/a/1/_remote.repositories"))
	assert.Zero(t, kind("/g/own/1/own-1.jar"), "mvn install overwrites it")
	assert.NoFileExists(t, ours+"/g/a/1/a-1.pom.lastUpdated")

	testrig.WriteFile(t, r.dir+"/"+theirs+"/g/own/1/own-1.jar", "installed again")
	require.NoError(t, os.Chtimes(r.dir+"/"+theirs+"/g/own/1/own-1.jar", time.Time{}, time.Now().Add(time.Second)))
	require.NoError(t, os.RemoveAll(r.dir+"/"+theirs+"/g/a"))
	testrig.WriteFile(t, r.dir+"/"+theirs+"/g/b/1/b-1.jar", "later")
	r.open("a", "mvn verify")
	assert.Equal(t, "installed again", testrig.ReadFile(t, ours+"/g/own/1/own-1.jar"))
	assert.Equal(t, "later", testrig.ReadFile(t, ours+"/g/b/1/b-1.jar"))
	assert.NoFileExists(t, ours+"/g/a/1/a-1.jar")
}

func TestWhatIsHiddenIsNotCopied(t *testing.T) {
	r := newRig(t, map[string]string{"home/.m2/repository/g/open.xml": "", "home/.m2/repository/g/private.xml": ""})
	r.denyRead = []string{"~/.m2/**/private.xml"}
	ours := string(r.open("a", "mvn verify").granted) + "/maven"
	assert.FileExists(t, ours+"/g/open.xml")
	assert.NoFileExists(t, ours+"/g/private.xml")
}

func TestLinksInOurCacheAreNotFollowed(t *testing.T) {
	r := newRig(t, map[string]string{"outside/kept.xml": "kept", "home/.m2/repository/first.xml": ""})
	l := r.open("a", "mvn verify")
	testrig.Symlink(t, r.dir+"/outside", string(l.granted)+"/maven/g")
	testrig.Symlink(t, r.dir+"/outside/kept.xml", string(l.granted)+"/maven/kept.xml")
	testrig.Symlink(t, r.dir+"/outside", string(l.granted)+"/npm")
	require.NoError(t, os.Remove(string(l.granted)+"/maven/"+stampName))
	require.NoError(t, syscall.Mkfifo(string(l.granted)+"/maven/"+stampName, 0o600))
	l.Close()
	for _, name := range []string{".m2/repository/g/new.xml", ".m2/repository/kept.xml", ".npm/_cacache/index-v5/new"} {
		testrig.WriteFile(t, r.dir+"/home/"+name, "new")
	}

	before := testrig.Tree(t, r.dir+"/outside")
	r.env = append(r.env, limitVariable+"=0")
	r.open("a", "mvn verify; npm ci").Close()
	assert.NoDirExists(t, string(l.granted))
	assert.Equal(t, before, testrig.Tree(t, r.dir+"/outside"))
}

func TestPruningTakesTheOldestIdleProjects(t *testing.T) {
	r := newRig(t, map[string]string{"c/f": "", "d/f": ""})
	leases := map[string]*Lease{}
	for _, project := range []string{"a", "b", "c", "d"} {
		l := r.open(project, "make")
		testrig.WriteFile(t, string(l.granted)+"/module/big", strings.Repeat("x", 900_000))
		require.NoError(t, os.Chmod(string(l.granted)+"/module", 0o555))
		r.Cleanup(func() { _ = os.Chmod(string(l.granted)+"/module", 0o755) })
		if leases[project] = l; project != "a" { // whose command is still running
			l.Close()
		}
	}
	r.env = append(r.env, limitVariable+"=3")
	r.open("d", "make").Close()
	for project, kept := range map[string]bool{"a": true, "b": false, "c": true, "d": true} {
		assert.Equal(t, kept, exists(leases[project].granted), project)
	}
	trash, err := filepath.Glob(string(leases["a"].rootPath) + "/" + trashPrefix + "*")
	require.NoError(t, err)
	assert.Empty(t, trash)

	r.env = append(r.env, limitVariable+"=3GB")
	_, err = r.try("d", "make")
	require.ErrorContains(t, err, `AGENT_SIDECAR_CACHE_LIMIT_MB is "3GB"`)
}

func TestHardLinksToAStoreAreSeparatedAfterEachInstall(t *testing.T) {
	r := newRig(t, map[string]string{"home/store/file": "original"})
	for _, name := range []string{"web/node_modules/.pnpm/x/index.js", "web/node_modules/.pnpm/y/index.js", ".venv/lib/python3.12/site-packages/x.py"} {
		installed := r.dir + "/a/" + name
		require.NoError(t, os.MkdirAll(filepath.Dir(installed), 0o755))
		require.NoError(t, os.Link(r.dir+"/home/store/file", installed))
		r.open("a", "echo changed > "+name).Close()
		assert.Equal(t, "original", testrig.ReadFile(t, installed))
		require.NoError(t, os.WriteFile(installed, []byte("changed"), 0o644))
		assert.Equal(t, "original", testrig.ReadFile(t, r.dir+"/home/store/file"), name)
	}
}

func TestPnpmsRecordNamesOurStoreOnlyWhileACommandRuns(t *testing.T) {
	for _, record := range []string{"a: 1\nstoreDir: /disk/store/v10\nz: 1\n", "{\n  \"storeDir\": \"/disk/store/v10\",\n  \"z\": 1\n}"} {
		r := newRig(t, map[string]string{"a/node_modules/.modules.yaml": record})
		read := func() string { return testrig.ReadFile(t, r.dir+"/a/node_modules/.modules.yaml") }
		first, second := r.open("a", "pnpm dev"), r.open("a", "pnpm add x")
		second.Close()
		assert.Contains(t, read(), `"`+value(first, "npm_config_store_dir")+`/v10"`)
		first.Close()
		assert.Equal(t, strings.ReplaceAll(record, `"`, ""), strings.ReplaceAll(read(), `"`, ""))
	}
}

func TestMavensSettingsGainTheProxyButNotItsPassword(t *testing.T) {
	r := newRig(t, map[string]string{
		"maven/bin/mvn": "", "maven/conf/logging/file": "",
		"maven/conf/settings.xml": "<settings><!-- </settings> --><proxies><proxy>old</proxy></proxies><mirrors>company</mirrors></settings>",
	})
	r.env = append(r.env, "PATH="+r.dir+"/maven/bin")
	l := r.open("a", "mvn verify")
	v := newVariables(l.ProxyVariables([]string{"HTTPS_PROXY=http://sandbox:s3cret@127.0.0.1:4000"}))
	_, conf, _ := strings.Cut(v["MAVEN_OPTS"], "-Dmaven.conf=")
	settings := testrig.ReadFile(t, conf+"/settings.xml")
	assert.Regexp(t, `^<settings><mirrors>company</mirrors><proxies>.*<port>4000</port>.*</proxies></settings>$`, settings)
	assert.NotContains(t, settings, "s3cret")
	assert.Equal(t, "s3cret", v[mavenPassword])
	l.Close()
	assert.NoDirExists(t, conf)
}

func TestGosCacheReadsTheirsAndWritesOurs(t *testing.T) {
	serve := func(c goCache, requests string) (last goResponse) {
		var out bytes.Buffer
		require.NoError(t, c.serve(strings.NewReader(requests), &out))
		lines := bytes.Split(bytes.TrimSpace(out.Bytes()), []byte("\n"))
		require.NoError(t, json.Unmarshal(lines[len(lines)-1], &last))
		return last
	}
	const put, get = `{"ID":1,"Command":"put","ActionID":"AQI=","OutputID":"AwQ=","BodySize":2} "aGk="`, `{"ID":2,"Command":"get","ActionID":"AQI="}`
	theirs, ours := t.TempDir(), t.TempDir()
	assert.True(t, serve(goCache{theirs, ours}, get).Miss)
	serve(goCache{ours: theirs}, put)
	assert.Equal(t, goResponse{ID: 1, DiskPath: ours + "/03/0304-d"}, serve(goCache{t.TempDir(), ours}, put))
	found := serve(goCache{theirs, t.TempDir()}, get)
	assert.Equal(t, theirs+"/03/0304-d", found.DiskPath)
	assert.Equal(t, "hi", testrig.ReadFile(t, found.DiskPath))
}

func TestALargeStoreGivesOnlyWhatTheProjectMentions(t *testing.T) {
	const theirs = "home/.cache/uv/archive-v0/"
	files := map[string]string{
		"a/uv.lock": "name = \"locked-one\"\nversion = \"2.0\"\n", "a/requirements-dev.txt": "Named.Here>=1\n",
		theirs + "locked/locked_one-2.0.dist-info/METADATA": "", theirs + "old/locked_one-1.0.dist-info/METADATA": "",
		theirs + "named/named_here-1.dist-info/METADATA": "Requires-Dist: needed>=1\n", theirs + "needed/needed-1.dist-info/METADATA": "",
	}
	for i := range smallStore {
		files[fmt.Sprintf("%s%d/other%[2]d-1.dist-info/METADATA", theirs, i)] = ""
	}
	r := newRig(t, files)
	mirrored := func(script string) []string {
		entries, err := os.ReadDir(value(r.open("a", script), "UV_CACHE_DIR") + "/archive-v0")
		require.NoError(t, err)
		return slices.Sorted(maps.Keys(names(entries)))
	}
	assert.Equal(t, []string{"locked", "named", "needed"}, mirrored("uv sync"))
	require.NoError(t, os.RemoveAll(r.dir+"/"+theirs+"locked"))
	assert.Equal(t, []string{"named", "needed"}, mirrored("uv sync"))
	assert.Len(t, mirrored("uv sync --offline"), smallStore+3)
}

// BenchmarkOpen has 2,000 Maven artifacts of five files each, which are already mirrored.
func BenchmarkOpen(b *testing.B) {
	files := map[string]string{"project/pom.xml": ""}
	for i := range 2000 {
		for _, name := range []string{"a.jar", "a.jar.sha1", "a.pom", "a.pom.sha1", "_remote.repositories"} {
			files[fmt.Sprintf("home/.m2/repository/group%d/artifact%d/1/%s", i/20, i, name)] = ""
		}
	}
	dir := machine.Path(testrig.Dir(b, files))
	profile := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: dir + "/project"}, machine.Info{}).Resolve()
	for _, script := range []string{"echo", "git status", "mvn"} {
		b.Run(script, func(b *testing.B) {
			open := func() {
				l, err := Open(&exec.Cmd{Args: []string{"sh", "-c", script}, Dir: string(profile.Cwd), Env: []string{"HOME=" + string(dir) + "/home"}}, profile, true)
				require.NoError(b, err)
				l.Close()
			}
			for open(); b.Loop(); {
				open()
			}
		})
	}
}

func TestGosCacheProgramIsCopiedIfCommandsCannotSeeIt(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	r := newRig(t, map[string]string{"theirs/README": ""})
	r.env, r.denyRead = append(r.env, "GOCACHE="+r.dir+"/theirs"), []string{self}
	l := r.open("a", "go build")
	assert.Contains(t, value(l, "GOCACHEPROG"), l.project.path)
	output, err := exec.CommandContext(t.Context(), "sh", "-c", value(l, "GOCACHEPROG")).Output()
	require.NoError(t, err)
	assert.Contains(t, string(output), "KnownCommands")
}
