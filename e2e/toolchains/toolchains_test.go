//go:build toolchains

// Package toolchains runs real build tools in the sandbox, through `make test-toolchains`.
package toolchains

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A desk is a user's home and workspace, with a sidecar and a registry.
type desk struct {
	*testing.T
	stage            *stage.Stage
	registry         *registry
	home, work, ours string
}

func onEachBackend(t *testing.T, packages files, bin string, test func(*desk)) {
	require.NotZero(t, os.Geteuid(), "these tests are for an ordinary user")
	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			d := &desk{T: t, registry: newRegistry(t, packages)}
			env := []string{"TMPDIR=/tmp", "HTTP_PROXY=" + d.registry.URL, "http_proxy=" + d.registry.URL, "HTTPS_PROXY=" + d.registry.URL}
			if bin != "" {
				require.NotEmpty(t, os.Getenv(bin), bin)
				env = append(env, "PATH="+os.Getenv(bin)+":"+os.Getenv("PATH"))
			}
			// Java takes the home folder from the account, not from HOME.
			config := "shell_environment_policy.set.MAVEN_OPTS = '-XX:TieredStopAtLevel=1 -Duser.home={{dir:local}}/../../user/local'\n"
			machines := files{"environments.toml": "[local]\nsandbox_backend = '" + backend + "'\n"}
			d.stage = editortest.SetStage(t, stage.Plan{Parent: "/var/tmp", Env: env, Config: config, Home: machines})
			d.home, d.work = d.stage.Variables()["HOME"], d.stage.Dir(thread.LocalID)
			d.ours = d.home + "/.cache/agent-sidecar-builds"
			require.NoError(t, os.MkdirAll(d.home+"/.cache", 0o755))
			test(d)
		})
	}
}

func (d *desk) put(dir string, content files, dep string) {
	for name, text := range content {
		testrig.WriteFile(d, filepath.Join(dir, name), strings.ReplaceAll(text, "DEP", dep))
	}
}

// byUser runs a script as in the user's own terminal.
func (d *desk) byUser(dir, script string) string {
	d.Helper()
	port := d.registry.URL[strings.LastIndex(d.registry.URL, ":")+1:]
	mavenSettings := d.stage.Root + "/proxy.xml"
	testrig.WriteFile(d, mavenSettings, "<settings><proxies><proxy><host>127.0.0.1</host><port>"+port+"</port></proxy></proxies></settings>")
	cmd := exec.CommandContext(d.Context(), "bash", "-c", script)
	cmd.Dir, cmd.Env = dir, append(d.stage.Environ(), "BY_USER=1", "YARN_HTTP_PROXY="+d.registry.URL,
		"YARN_ENABLE_TELEMETRY=false", // it would bypass the registry, and tests reach loopback only
		"MAVEN_OPTS=-XX:TieredStopAtLevel=1 -Duser.home="+d.home, "USERS_MAVEN_FLAGS=-gs "+mavenSettings,
		"USERS_GRADLE_FLAGS=--no-daemon -g "+d.home+"/.gradle -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort="+port)
	output, err := cmd.CombinedOutput()
	require.NoError(d, err, "%s\n%s", script, output)
	return string(output)
}

// confined has the model run scripts in one thread, and accepts only approvals
// of a host or of git. The user's home must stay as it was.
func (d *desk) confined(scripts ...string) (asked []*editortest.Approval, output string) {
	d.Helper()
	home := d.snapshot()
	editor := editortest.Join(d, d.stage, nil) // a new one each time, since an editor's patience is short
	editor.StartThread(thread.Update{})
	defer editor.Quit()
	d.registry.take()
	editor.AnswerWith(func(approval thread.Approval) thread.Answer {
		if approval.Kind == thread.NetworkApproval || approval.Kind == thread.GitApproval {
			return thread.Answer{Decision: thread.AcceptForThread}
		}
		return thread.Answer{Decision: thread.Decline}
	})
	for _, script := range scripts {
		output = d.finish(editor, script)
		require.Contains(d, output, "exited with code 0", script)
	}
	d.awaitRelease()
	assert.Equal(d, home, d.snapshot(), "the user's home after %s", scripts)
	return editor.State().Approvals, output
}

// finish has the model run a script and wait for its end.
func (d *desk) finish(editor *editortest.Editor, script string) (output string) {
	call := scripted.Use("exec_command", map[string]any{"cmd": script, "yield_time_ms": 60_000})
	for {
		editor.Turn("go", call, scripted.Say("done"))
		result := editor.LastRequest().LastResult()
		output += result
		_, rest, running := strings.Cut(result, "running with session ID ")
		if !running {
			return output
		}
		var id int
		_, err := fmt.Sscan(rest, &id)
		require.NoError(d, err, result)
		call = scripted.Use("write_stdin", map[string]any{"session_id": id, "yield_time_ms": 60_000})
	}
}

// snapshot describes each file in the user's home, apart from the sandbox's own caches.
func (d *desk) snapshot() map[string]string {
	found := map[string]string{}
	require.NoError(d, filepath.WalkDir(d.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path == d.ours {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(path) // a folder has none
		found[path] = fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256(content))
		return nil
	}))
	return found
}

// awaitRelease waits until the executor has finished with the last command.
func (d *desk) awaitRelease() {
	locks, err := filepath.Glob(d.ours + "/*/lock")
	require.NoError(d, err)
	for _, name := range locks {
		lock, err := os.Open(name)
		require.NoError(d, err)
		require.NoError(d, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
		require.NoError(d, lock.Close())
	}
}

func TestBuilds(t *testing.T) {
	packages := makePackages(t)
	for _, tc := range toolchains {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			onEachBackend(t, packages, tc.bin, tc.try)
		})
	}
}

func (tc toolchain) try(d *desk) {
	d.put(d.home, tc.home, "")
	// The second package reaches the user's cache after ours has been made.
	for _, dep := range []string{"cached", "later"} {
		other := d.stage.Root + "/" + dep
		d.put(other, tc.project, dep)
		require.Contains(d, d.byUser(other, tc.build), "hello from "+dep)
		d.put(d.work, tc.project, dep)
		for _, name := range tc.locks {
			testrig.WriteFile(d, d.work+"/"+name, testrig.ReadFile(d, other+"/"+name))
		}
		asked, output := d.confined(tc.build)
		assert.Contains(d, output, "hello from "+dep)
		assert.Empty(d, asked, "with %s in the user's cache", dep)
		assert.Empty(d, d.registry.take(), "with %s in the user's cache", dep)
		assert.NotContains(d, output, "Picked up")
	}

	if tc.installed != "" {
		installed := strings.ReplaceAll(tc.installed, "DEP", "later")
		require.Regexp(d, `(?m)^[2-9]$`, d.byUser(d.work, "rm -rf node_modules .venv && "+tc.build+" && stat -L -c %h "+installed), "hard links")
		d.confined("echo >>" + installed)
	}

	d.put(d.work, tc.project, "fresh")
	asked, output := d.confined(tc.build)
	assert.Contains(d, output, "hello from fresh")
	require.Len(d, asked, 1, "for a new host")
	assert.Contains(d, asked[0].Title, "registry.test")
	assert.False(d, slices.ContainsFunc(d.registry.take(), func(path string) bool { return strings.Contains(path, "later") }))

	d.byUser(d.home, "chmod -R u+w "+d.ours+" && mv "+d.ours+" "+d.stage.Root+"/pruned")
	assert.Contains(d, d.byUser(d.work, tc.afterwards), "hello from fresh")
}

func TestCargoWithAGitDependency(t *testing.T) {
	onEachBackend(t, nil, "", func(d *desk) {
		library := d.stage.Root + "/library"
		d.put(library, files{"Cargo.toml": "[package]\nname = 'library'\nversion = '1.0.0'\n", "src/lib.rs": ""}, "")
		d.put(d.home, gitHome, "")
		d.put(d.work, files{
			"Cargo.toml": "[package]\nname = 'app'\nversion = '1.0.0'\n[dependencies]\nlibrary.git = 'file://" + library + "'\n", "src/lib.rs": "",
		}, "")
		d.byUser(library, "git init -q && git add . && git commit -qm first")
		d.byUser(d.work, "cargo build")
		d.confined("cargo build --offline")
		assert.NotContains(d, d.byUser(d.work, "cargo build"), "Compiling", "the sandbox's build has undone the user's")

		d.byUser(library, "git commit -q --allow-empty -m second")
		_, output := d.confined("cargo update && cargo build")
		assert.Contains(d, output, "Updating library")
	})
}

var gitHome = files{".gitconfig": "[user]\nname = User\nemail = user@localhost\n[init]\ndefaultBranch = main\n"}

func TestADaysGit(t *testing.T) {
	onEachBackend(t, nil, "", func(d *desk) {
		d.put(d.home, gitHome, "")
		d.byUser(d.work, "git init -q && echo 1 > a && git add a && git commit -qm first")
		d.put(d.work, files{".git/hooks/pre-commit": "#!/bin/sh\nuv venv -q --clear\n"}, "")
		require.NoError(d, os.Chmod(d.work+"/.git/hooks/pre-commit", 0o755))
		asked, _ := d.confined(
			"git status", "echo 2 >> a && git add a | tail", "git commit -m second", "git switch -c work", "echo 3 >> a && git stash",
			"git stash pop", "git commit -am third", "git switch main && git merge work", "git branch -d work",
		)
		assert.Len(d, asked, 1)
		assert.Equal(d, "third\nsecond\nfirst\n", d.byUser(d.work, "git log --format=%s main"))
	})
}

func TestCMakeWithCcache(t *testing.T) {
	onEachBackend(t, nil, "", func(d *desk) {
		d.put(d.work, files{
			"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app app.c)\nenable_testing()\nadd_test(app app)\n",
			"app.c":          "int main(void) { return 0; }\n",
		}, "")
		const build = "cmake -B build -DCMAKE_C_COMPILER_LAUNCHER=ccache && cmake --build build && ctest --test-dir build && ccache --print-stats"
		d.byUser(d.work, build+" && rm -r build")
		asked, output := d.confined(build)
		assert.Empty(d, asked)
		assert.Contains(d, output, "100% tests passed")
		assert.Contains(d, output, "direct_cache_hit\t1")

		d.put(d.work, files{"app.c": "int main(void) { return 1 - 1; }\n"}, "")
		_, output = d.confined(build)
		assert.Contains(d, output, "cache_miss\t1")
	})
}
