//go:build sandbox

package confine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// meanwhile starts a command, and has it go on with script once users has returned.
func (r *rig) meanwhile(users func(), script string) (output string) {
	input, feed, err := os.Pipe()
	require.NoError(r, err)
	defer input.Close()
	p := r.start("echo up; read; "+script, func(cmd *exec.Cmd) { cmd.Stdin = input })
	require.Equal(r, "up", p.line(r))
	users()
	require.NoError(r, feed.Close())
	output, _, _ = p.finish(r)
	return output
}

func TestASocketThatTheUserOpensLaterIsUnreachable(t *testing.T) {
	onEach(t, func(r *rig) {
		for i, reach := range []sandbox.Reach{sandbox.Offline, sandbox.Proxied, sandbox.Open} {
			r.profile.Network = reach
			inside, outside, abstract := fmt.Sprint("agent", i), fmt.Sprint("../agent", i), fmt.Sprint("@", r.dir, i)
			output := r.meanwhile(func() {
				r.listen(r.dir + "/ws/" + inside)
				r.listen(r.dir + "/ws/" + outside)
				listener, err := net.Listen("unix", abstract)
				require.NoError(r, err)
				r.Cleanup(func() { _ = listener.Close() })
			}, fmt.Sprintf(`ln -sf %s link; for s in %[1]s %s %s link /proc/self/cwd/%[1]s; do $SELF socket unix $s >/dev/null && echo $s; done
				$SELF socket own-unix own && $SELF socket own-unix %[3]s-own && echo own`, inside, outside, abstract))
			assert.Equal(r, "own\n", output, reach)
		}
	})
}

func TestAFileThatTheUserReplacesStaysReadOnly(t *testing.T) {
	onEach(t, func(r *rig) {
		r.makeRepository()
		r.profile = r.profile.Granting(at(r.dir, "ws/.git")...)
		output := r.meanwhile(func() { r.asUser("git config alias.st status") },
			"{ echo x >>.git/config || git config core.pager x || ln .git/config c; } 2>/dev/null; git config --local --get-regexp 'alias|pager'")
		assert.Equal(r, "alias.st status\n", output)
		assert.NoFileExists(r, r.dir+"/ws/c")
	})
}

func TestNoSettingAppearsAtTheTopOfARepository(t *testing.T) {
	onEach(t, func(r *rig) {
		r.can("mkdir -p .vscode .claude/hooks prepared/hooks a/.vscode; touch prepared/hooks/h a/.vscode/tasks.json; echo a >.vscode/launch.json; sed -i s/a/b/ .vscode/launch.json")
		r.cannot("echo >.vscode/tasks.json", "echo >.MCP.json", "echo >.claude/hooks/h", "mv old .exrc", "ln old .exrc", "ln -s old .exrc",
			"mv prepared .github", "ln -s prepared .github", "ln -s .exrc ahead && echo >ahead", "$SELF try exchange .vscode prepared")
		_, _, denied := r.run("echo >.mcp.json")
		assert.True(r, denied, "it is worth a retry outside")
		r.asUser("mkdir .idea")
		r.profile = r.profile.Granting(at(r.dir, "ws/.idea")...)
		r.can("echo >.idea/a.xml")
	})
}

func TestNoChangeGoesThroughAHardLink(t *testing.T) {
	onEach(t, func(r *rig) {
		before, err := os.Stat(r.dir + "/outside")
		require.NoError(r, err)
		for _, script := range []string{"echo x >f", "$SELF try truncate f", "chmod 700 f", "touch -d @5 f", "ln f g; echo x >g", "mv f g; echo x >g"} {
			r.asUser("rm -f f g; ln ../outside f")
			r.can(script)
		}
		r.asUser("rm -f f g; ln ../outside f")
		r.cannot("exec 3<f; rm f; echo x >/dev/fd/3")
		r.asUser("ln ../outside f")
		assert.Equal(r, "outside!\n", r.can("echo ! >>f; cat f"))

		after, err := os.Stat(r.dir + "/outside")
		require.NoError(r, err)
		assert.Equal(r, []any{"outside", before.Mode(), before.ModTime()}, []any{r.read("outside"), after.Mode(), after.ModTime()})
	})
}

func TestBubblewrapsCommandCannotShedItsSupervisor(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	require.Empty(t, r.backend.Caveat)
	r.cannot(": 1<>/proc/1/mem", ": 1<>/proc/1/task/1/mem", python(fmt.Sprintf("assert c.ptrace(%d, 1, 0, 0) == 0", unix.PTRACE_SEIZE)),
		"unshare -Um --keep-caps --propagation unchanged "+python(`assert c.mount(b"a", b".", b"tmpfs", 0, None) == 0`))
	if os.Getuid() != 0 { // root would need its powers
		assert.Equal(t, "0\n", r.can("unshare -Ur id -u"), "as a browser's own sandbox does")
	}
}

func TestAHiddenFileStaysHiddenWhenTheUserReplacesIt(t *testing.T) {
	onEach(t, func(r *rig) {
		for _, name := range []string{"outside", "ws/old"} {
			path := filepath.Join(r.dir, name)
			r.profile.DenyRead = []string{path}
			input, proceed, err := os.Pipe()
			require.NoError(r, err)
			p := r.start(fmt.Sprintf("echo up; read; cat %s; cat ../home/.profile /proc/self/status <(echo) > /dev/null && echo rest", path), func(cmd *exec.Cmd) { cmd.Stdin = input })
			require.Equal(r, "up", p.line(r))
			testrig.WriteFile(r.T, path+".new", "secret")
			require.NoError(r, os.Rename(path+".new", path))
			require.NoError(r, errors.Join(input.Close(), proceed.Close()))
			output, _, _ := p.finish(r)
			assert.Equal(r, "cat: "+path+": Permission denied\nrest\n", output)
		}
	})
}

func TestBubblewrapWithoutASupervisorSaysSo(t *testing.T) {
	output, err := newRig(t, nil).command("$SELF try probe-unsupervised").CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, "^Confined commands have no supervisor.*user notification", string(output))
}

// Only root can mount, so the test starts itself again in namespaces of its own.
func TestASecondMountOpensNothing(t *testing.T) {
	if os.Getenv("MAY_MOUNT") == "" {
		self, err := os.Executable()
		require.NoError(t, err)
		if os.Getuid() != 0 {
			t.Skip("it needs root")
		}
		cmd := exec.CommandContext(testrig.Context(t), "unshare", "--mount", self, "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "MAY_MOUNT=1")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	onEach(t, func(r *rig) {
		home, other := testrig.UsedHome(r), testrig.Dir(r, nil)
		r.asUser("mkdir -p app ../state ../tmp; echo secret | tee app/.env ../state/token; touch .exrc")
		for from, to := range map[string]string{
			home: other + "/my home", home + "/.aws/sso": other + "/sso", r.dir + "/state": other + "/state",
			r.dir + "/ws/app": other + "/app", r.dir + "/ws": r.dir + "/tmp/ws",
		} {
			require.NoError(r, os.Mkdir(to, 0o755))
			require.NoError(r, unix.Mount(from, to, "", unix.MS_BIND, ""))
			r.Cleanup(func() { require.NoError(r, unix.Unmount(to, unix.MNT_DETACH)) })
		}
		sandbox.Reserve(r.dir + "/state")
		r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: r.profile.Cwd, DenyRead: []string{"**/.env"}},
			machine.Info{Home: machine.Path(home), TempDirs: at(r.dir, "tmp")})

		hidden := append(at(other, "my home/.ssh/id", "my home/.netrc", "sso/cache/token", "state/token", "app/.env"), at(r.dir, "tmp/ws/app/.env")...)
		for _, path := range append(hidden, at(home, ".ssh/id")...) {
			require.FileExists(r, string(path))
			r.cannot("cat '" + string(path) + "'")
			assert.Error(r, r.profile.Resolve().CheckRead(path), "file tools go by this")
		}
		r.cannot("echo >../tmp/ws/.git/config", "echo >../tmp/ws/.exrc")
		assert.Equal(r, "publicpublic", r.can("touch ../tmp/ws/new; cd '"+other+"/my home'; cat .ssh/id.pub .npmrc"))
	})
}
