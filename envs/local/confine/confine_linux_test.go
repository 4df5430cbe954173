//go:build sandbox

package confine

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestWorkspaceWriteWritesOnlyTheWorkspace(t *testing.T) {
	onEach(t, func(r *rig) {
		assert.Equal(r, "outside", r.can("mkdir d && echo new >d/f && mv d/f f && rm old && echo >/dev/null && cat ../outside"))
		r.cannot("echo x >../outside", "touch ../new", "rm ../outside", "mv ../outside .", "ln -s .. up && echo x >up/outside",
			"ln ../outside hard && echo x >hard", "truncate -s 0 ../outside", "mknod null c 1 3")
		assert.Equal(r, "new\n", r.read("ws/f"))
		assert.Equal(r, "outside", r.read("outside"))
	})
}

func TestReadOnlyWritesNothing(t *testing.T) {
	onEach(t, func(r *rig) {
		r.profile = sandbox.New(sandbox.Options{Mode: sandbox.ReadOnly, Cwd: r.profile.Cwd}, machine.Info{})
		assert.Equal(r, "old", r.can("cat old"))
		r.cannot("touch new", "echo x >old", "touch "+r.dir+".new")
	})
}

func TestDenialIsToldFromOtherFailures(t *testing.T) {
	check := func(r *rig, cases map[string]bool) {
		for script, want := range cases {
			_, _, denied := r.run(script)
			assert.Equal(r, want, denied, script)
		}
	}
	onEach(t, func(r *rig) {
		r.listen(r.dir + "/bus")
		sandbox.Reserve(r.dir + "/home")
		r.profile.DenyRead = []string{r.dir + "/outside"}
		check(r, map[string]bool{
			"touch ../new": true, "cat ../outside": true, "$SELF socket unix " + r.dir + "/bus": true,
			"cat absent": false, "touch ../new; true": false,
			"echo TestZeroFsync helperMethod FileAccess; exit 1":    false,
			"echo TestConnect: the bus is not home outside; exit 1": false,
		})
	})
	check(newRig(t, mustFind(t, sandbox.Bubblewrap)), map[string]bool{"./old": false, "echo permission denied; exit 1": false})
}

func TestDenyReadHidesFilesAndFolders(t *testing.T) {
	onEach(t, func(r *rig) {
		for _, name := range []string{"home/.ssh/id", "ws/app/.env", "ws/app/main.go"} {
			testrig.WriteFile(r, filepath.Join(r.dir, name), "text")
		}
		r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: r.profile.Cwd, DenyRead: []string{"~/.ssh", "**/.env", "absent"}}, machine.Info{Home: at(r.dir, "home")[0]})
		r.can("cat app/main.go ~/.profile && echo x >app/main.go")
		r.cannot("cat ~/.ssh/id", "cat app/.env", "echo x >app/.env", "mv app/.env e", "ln app/.env e", "mv app other")
		assert.Equal(r, "text", r.read("ws/app/.env"))
	})
}

func TestReservedFilesAreOutOfReachEvenInAWritableFolder(t *testing.T) {
	onEach(t, func(r *rig) {
		config := r.dir + "/ws/deep/config"
		testrig.WriteFile(r, config+"/rules/a.rules", "rules")
		testrig.WriteFile(r, config+"/skills/a/SKILL.md", "skill")
		testrig.WriteFile(r, r.dir+"/ws/dotfiles/config.toml", "settings")
		require.NoError(r, os.Symlink(r.dir+"/ws/dotfiles/config.toml", config+"/config.toml"))
		sandbox.Reserve(config, r.dir+"/ws/state")

		assert.Equal(r, "skill", r.can("echo x >old && cat deep/config/skills/a/SKILL.md"))
		r.cannot("cat deep/config/rules/a.rules", "touch deep/config/rules/b.rules", "touch deep/config/skills/b",
			"echo x >dotfiles/config.toml", "mv deep moved", "mkdir -p state && touch state/grants")
	})
}

func TestBubblewrapProtectsGit(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	r.cannot("echo x >.git/config", "touch .git/hook", "mv .git moved", "chmod 600 ../outside")

	testrig.WriteFile(t, r.dir+"/tree/.git", "gitdir: ../ws/.git/worktrees/tree\n")
	testrig.WriteFile(t, r.dir+"/ws/.git/worktrees/tree/commondir", "../..\n")
	r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: at(r.dir, "tree")[0]}, machine.Info{TempDirs: at(r.dir, ".")})
	r.can("touch ../tree/file")
	r.cannot("echo x >.git/config", "echo x >../tree/.git")

	r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: at(r.dir, "ws")[0], Writable: []string{".git"}}, machine.Info{})
	r.can("touch .git/granted")
}

func TestAPlantedLinkDoesNotWidenTheNextCommand(t *testing.T) {
	onEach(t, func(r *rig) {
		r.profile = r.profile.Granting(at(r.dir, "ws/build")...)
		r.can("ln -s .. build")
		r.cannot("echo x >build/outside")
	})
}

func TestCommandHasNoPowersOverOtherProcesses(t *testing.T) {
	onEach(t, func(r *rig) {
		assert.Contains(r, r.can("grep CapEff /proc/self/status"), "0000000000000000")
		r.cannot(fmt.Sprintf("cat /proc/%d/environ", os.Getpid()))

		const descriptors = "cd /proc/self/fd && echo *"
		unconfined, err := r.command(descriptors).Output()
		require.NoError(r, err)
		assert.Subset(r, strings.Fields(string(unconfined)), strings.Fields(r.can(descriptors)))
	})
}

func TestOutsideSocketsAreUnreachable(t *testing.T) {
	onEach(t, func(r *rig) {
		listen := func(network, address string) string {
			listener, err := net.Listen(network, address)
			require.NoError(r, err)
			r.Cleanup(func() { _ = listener.Close() })
			return "$SELF socket " + network + " " + listener.Addr().String()
		}
		tcp := listen("tcp", "127.0.0.1:0")
		listen("unix", r.dir+"/first name")
		require.NoError(r, os.Rename(r.dir+"/first name", r.dir+"/renamed"))
		files := []string{listen("unix", r.dir+"/executor"), listen("unix", r.dir+"/ws/editor"), "$SELF socket unix ../renamed"}
		abstract := listen("unix", "@"+r.dir)
		for _, script := range append(files, tcp, abstract) {
			require.NoError(r, r.command(script).Run(), "unconfined, %s works", script)
		}

		for _, reach := range []sandbox.Reach{sandbox.Offline, sandbox.Proxied} {
			r.profile.Network = reach
			r.cannot(append(files, tcp, abstract)...)
		}
		r.profile.Network = sandbox.Open
		r.can(tcp)
		r.cannot(files...)
		_, _, denied := r.run(files[0])
		assert.True(r, denied, "a retry outside is offered")
	})
}

// A mount on a socket would have bwrap make its folders again, behind the back of a program that has just removed them.
func TestASupervisedCommandMountsNothingOnSockets(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	r.listen(r.dir + "/ws/run/socket")
	assert.NotContains(t, r.can("cat /proc/self/mountinfo"), "/ws/run")
}

// newUnsupervisedRig has bubblewrap as it works before Linux 5.19, where it hides the sockets.
func newUnsupervisedRig(t *testing.T) *rig {
	program, err := findProgram("bwrap")
	require.NoError(t, err)
	w := &bubblewrap{program: program}
	return newRig(t, &backend{SandboxSupport: machine.SandboxSupport{Backend: sandbox.Bubblewrap}, sockets: outsideSockets, wrap: w.wrap})
}

func TestASocketThatVanishesDuringSetupDoesNoHarm(t *testing.T) {
	r := newUnsupervisedRig(t)
	for _, name := range []string{"run/socket", "ws/socket", "ws/run/socket"} {
		path := filepath.Join(r.dir, name)
		listener := r.listen(path)
		cmd := r.command("touch ran")
		c := r.confine(cmd)
		require.NoError(t, listener.Close())
		_ = os.Remove(filepath.Dir(path)) // unless it is the workspace

		require.NoError(t, cmd.Start())
		assert.True(t, c.SetupFailed(testrig.Context(t)), name)
		require.Error(t, cmd.Wait())
		assert.NoFileExists(t, r.dir+"/ws/ran")
		assert.NoFileExists(t, path)
		assert.NoDirExists(t, r.dir+"/ws/run")
	}
}

func TestARetryHidesOnlyTheSocketsThatWereThereAtFirst(t *testing.T) {
	r := newUnsupervisedRig(t)
	r.listen(r.dir + "/old")
	first := r.confine(r.command(":"))
	r.listen(r.dir + "/new")
	r.failed = first
	r.can("test ! -S ../old && test -S ../new")
	r.cannot("$SELF socket unix ../old")
}

func TestOneCommandCannotUncoverASocketForTheNext(t *testing.T) {
	r := newUnsupervisedRig(t)
	r.listen(r.dir + "/ws/run/agent")
	r.cannot("mv run moved")
	r.can("chmod 0 run")
	r.cannot("chmod 700 run; $SELF socket unix run/agent")
	require.NoError(t, os.Chmod(r.dir+"/ws/run", 0o700))
}

func TestOneCommandCannotUncoverASecretForTheNext(t *testing.T) {
	onEach(t, func(r *rig) {
		testrig.WriteFile(r, r.dir+"/ws/app/config/.env", "secret")
		for _, pattern := range []string{"app/config/.env", "**/.env", "*/config/.env"} {
			for _, mode := range []string{"000", "400", "100"} {
				r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: r.profile.Cwd, DenyRead: []string{pattern}}, machine.Info{})
				r.can("chmod " + mode + " app")
				r.cannot("chmod 700 app; cat app/config/.env")
				require.NoError(r, os.Chmod(r.dir+"/ws/app", 0o700))
			}
		}
	})
}

func TestAFolderSwappedForALinkDuringSetupOpensNothing(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	testrig.WriteFile(t, r.dir+"/ws/deep/app/.env", "")
	testrig.WriteFile(t, r.dir+"/home/app/.env", "")
	r.profile.DenyRead = []string{r.dir + "/ws/**/.env"}
	cmd := r.command("touch ../home/new ../home/app/new")
	r.confine(cmd)
	require.NoError(t, os.Rename(r.dir+"/ws/deep", r.dir+"/ws/moved"))
	require.NoError(t, os.Symlink("../home", r.dir+"/ws/deep"))
	require.Error(t, cmd.Run())
	assert.NoFileExists(t, r.dir+"/home/new")
	assert.NoFileExists(t, r.dir+"/home/app/new")
}

// Root can see into these, and its commands cannot.
func TestOtherUsersPrivateFoldersDoNotStopACommand(t *testing.T) {
	onEach(t, func(r *rig) {
		r.listen(r.dir + "/theirs/bus")
		testrig.WriteFile(r, r.dir+"/theirs/key", "secret")
		if os.Geteuid() == 0 {
			require.NoError(r, os.Chown(r.dir+"/theirs", 12345, 12345))
		}
		r.profile.DenyRead = []string{r.dir + "/theirs/key"}
		r.cannot("cat ../theirs/key", "$SELF socket unix ../theirs/bus")
	})
}

func TestSecretsInTooManyFoldersAreRefusedByName(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	for i := range maxBinds {
		testrig.WriteFile(t, fmt.Sprintf("%s/ws/%d/.env", r.dir, i), "")
	}
	r.profile.DenyRead = []string{r.dir + "/ws/**/.env"}
	_, err := r.backend.confine(r.command(":"), r.profile, Options{})
	assert.ErrorContains(t, err, "more than 200 folders")
}

func TestDatagramsDoNotLeave(t *testing.T) {
	onEach(t, func(r *rig) {
		server, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(r, err)
		defer server.Close()
		r.run("$SELF socket udp " + server.LocalAddr().String())

		_, err = server.WriteTo([]byte("first"), server.LocalAddr())
		require.NoError(r, err)
		got := make([]byte, 16)
		n, _, err := server.ReadFrom(got)
		require.NoError(r, err)
		assert.Equal(r, "first", string(got[:n]))
	})
}

func TestADatagramSocketOfTheUsersIsOutOfReachHoweverNew(t *testing.T) {
	onEach(t, func(r *rig) {
		path := r.dir + "/ws/late"
		command := r.start(`echo started; until [ -S late ]; do sleep 0.01; done; $SELF socket unixgram late`, nil)
		require.Equal(r, "started", command.line(r.T))
		server, err := net.ListenPacket("unixgram", path)
		require.NoError(r, err)
		defer server.Close()
		assert.Error(r, command.Wait())
	})
}

func TestBubblewrapCommandsShareALocalhostOfTheirOwn(t *testing.T) {
	r := newRig(t, mustFind(t, sandbox.Bubblewrap))
	r.can("$SELF socket own-unix sock && $SELF socket own-tcp 127.0.0.1:0")

	server := r.start("$SELF socket serve-tcp 127.0.0.1:0", nil)
	r.can("$SELF socket tcp " + server.line(t))
	r.cannot("curl -sS http://0.0.0.0:1") // as servers print their address
	assert.Empty(t, r.dials)
	require.NoError(t, server.Wait())
}

func TestProxyCarriesOnlyWhatIsAllowed(t *testing.T) {
	for _, name := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
			defer server.Close()
			r := newRig(t, mustFind(t, name))
			for protocol, flag := range map[string]string{"http": "", "https": "--proxytunnel"} {
				fetch := "curl -fsS --noproxy '' " + flag + " " + server.URL
				want := machine.Dial{ID: "1", Protocol: protocol, Host: "127.0.0.1", Port: server.Listener.Addr().(*net.TCPAddr).Port}
				r.allow = false
				r.cannot(fetch)
				require.Len(t, r.dials, 1)
				assert.Equal(t, want, <-r.dials)
				r.allow = true
				assert.Equal(t, "hello", r.can(fetch))
				require.Len(t, r.dials, 1)
				<-r.dials
			}
		})
	}
}

func TestSignalsReachTheCommandsHandlers(t *testing.T) {
	onEach(t, func(r *rig) {
		if r.backend.Backend == sandbox.Bubblewrap {
			r.Skip("it has to be started shielded, which package local tests")
		}
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			p := r.start("trap 'exit 7' INT TERM; echo ready; while :; do sleep 0.05; done", nil)
			require.Equal(r, "ready", p.line(r))
			require.NoError(r, syscall.Kill(-p.Process.Pid, signal))
			p.finish(r)
			assert.Equal(r, 7, p.ProcessState.ExitCode())
		}
	})
}

func TestCommandKeepsItsNameAndVariables(t *testing.T) {
	onEach(t, func(r *rig) {
		r.profile.Network = sandbox.Offline
		output, _, _ := r.start("echo $0", func(cmd *exec.Cmd) { cmd.Args[0] = "custom" }).finish(r)
		assert.Equal(r, "custom\n", output)

		env := []string{"A=1", "LD_LIBRARY_PATH=lib"}
		output, _, _ = r.start("", func(cmd *exec.Cmd) { cmd.Path, cmd.Args, cmd.Env = "/usr/bin/env", []string{"env"}, env }).finish(r)
		assert.ElementsMatch(r, env, strings.Fields(output))
	})
}

func TestCommandsReadTheUsersCachesAndWriteTheirOwn(t *testing.T) {
	onEach(t, func(r *rig) {
		const entry = "/_cacache/content-v2/entry"
		testrig.WriteFile(r, r.dir+"/home/.npm"+entry, "theirs")
		assert.Equal(r, "theirs", r.can("env touch $npm_config_cache/new && cat $npm_config_cache"+entry))
		r.cannot("env touch ~/.npm/new", "env tee $npm_config_cache"+entry, "env touch $npm_config_cache/../../lock", "touch ~/.npmrc")
	})
}

func TestBrokenBubblewrapFallsBackAndSaysWhy(t *testing.T) {
	dir := testrig.Dir(t, nil)
	stub := "#!/bin/sh\necho 'bwrap: Creating new namespace failed: Operation not permitted' >&2\nexit 1\n"
	require.NoError(t, os.WriteFile(dir+"/bwrap", []byte(stub), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))

	b, err := bestOf(probeBubblewrap, probeLandlock)
	require.NoError(t, err)
	assert.Equal(t, sandbox.Landlock, b.Backend)
	assert.Contains(t, b.Caveat, "Operation not permitted")
	newRig(t, b).cannot("touch ../new")
}

func TestBubblewrapWithoutNsenterIsOffline(t *testing.T) {
	dir := testrig.Dir(t, nil)
	bwrap, err := findProgram("bwrap")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(bwrap, dir+"/bwrap"))
	t.Setenv("PATH", dir)

	b, err := probeBubblewrap()
	require.NoError(t, err)
	assert.Contains(t, b.Caveat, "nsenter is not installed")
	assert.Equal(t, "\n", newRig(t, b).can("echo $HTTPS_PROXY"))
}

func BenchmarkConfinedTrue(b *testing.B) {
	dir := testrig.Dir(b, map[string]string{".git/config": ""})
	for _, variant := range []string{sandbox.Bubblewrap, sandbox.Bubblewrap + " with credentials", sandbox.Landlock, sandbox.Landlock + " with credentials"} {
		name, _, hides := strings.Cut(variant, " ")
		info := machine.Info{TempDirs: []machine.Path{"/tmp"}}
		if hides {
			info.Home = machine.Path(testrig.UsedHome(b))
		}
		profile := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: machine.Path(dir), Backend: name}, info)
		Probe(name)
		b.Run(variant, func(b *testing.B) {
			for b.Loop() {
				cmd := exec.Command("/bin/true")
				c, err := Command(cmd, profile, Options{})
				require.NoError(b, err)
				require.NoError(b, cmd.Start())
				if vanished := c.SetupFailed(b.Context()); cmd.Wait() != nil && !vanished {
					b.Fatal(cmd.ProcessState)
				}
				c.Close()
			}
		})
	}
}
