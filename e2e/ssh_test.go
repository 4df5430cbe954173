//go:build ssh && linux

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// An sshHost is a private sshd on loopback. It has its own home folder and
// login shell, and its own files at the very path of the local workspace.
type sshHost struct {
	*stage.Stage
	dir, home, disk string
	link            *cable
}

func startSSHHost(t *testing.T, loginShell string) *sshHost {
	const noise = "echo 'Welcome {\"id\":1}'\necho warning >/dev/stderr\nprintf 'no newline'\n"
	dir := testrig.Dir(t, map[string]string{
		"disk/file.txt":                    "far\n",
		"my home/.bashrc":                  noise + "read answer\n",
		"my home/.cshrc":                   noise,
		"my home/.config/fish/config.fish": noise,
	})
	h := &sshHost{dir: dir, home: dir + "/my home", disk: dir + "/disk"}
	for _, key := range []string{"host", "user", "stranger"} {
		require.NoError(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/"+key).Run())
	}
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := spare.Addr().String()
	h.link = layCable(t, address)
	_, port, _ := net.SplitHostPort(h.link.address)
	shell, err := exec.LookPath(loginShell)
	require.NoError(t, err)

	for name, text := range map[string]string{
		"passwd":      fmt.Sprintf("tester:*:%d:%d::%s:%s\nsshd:*:65534:65534::/run/sshd:/bin/false\n", os.Getuid(), os.Getgid(), h.home, shell),
		"known_hosts": "devbox " + testrig.ReadFile(t, dir+"/host.pub"),
		"sshd_config": fmt.Sprintf(`ListenAddress %s
			HostKey %s/host
			AuthorizedKeysFile %[2]s/user.pub
			PidFile none
			StrictModes no
			UsePAM no
			PermitRootLogin yes
			LogLevel ERROR
			SetEnv HARNESS_MACHINE=far`, address, dir),
		"ssh_config": fmt.Sprintf(`HostName 127.0.0.1
			Port %s
			User tester
			IdentitiesOnly yes
			IdentityAgent none
			GlobalKnownHostsFile /dev/null
			UserKnownHostsFile %s/known_hosts
			RequestTTY force
			RemoteCommand tmux
			Host devbox unknown-host
				IdentityFile %[2]s/user
			Host wrong-key
				IdentityFile %[2]s/stranger
			Host devbox wrong-key
				HostKeyAlias devbox`, port, dir),
	} {
		testrig.WriteFile(t, dir+"/"+name, text+"\n")
	}

	plan := farEntry("ssh = 'devbox'\nssh_args = ['-F', '%s/ssh_config']\nworkdir = '{{dir:local}}'", dir)
	plan.Config, plan.Files = "", stage.Files{"file.txt": "near\n"}
	h.Stage = editortest.SetStage(t, plan)

	require.NoError(t, spare.Close())
	startDaemon(t, exec.Command("bwrap", "--dev-bind", "/", "/", "--die-with-parent",
		"--tmpfs", "/run", "--perms", "0755", "--dir", "/run/sshd", "--bind", dir+"/passwd", "/etc/passwd", "--bind", h.disk, h.Dir("local"),
		"/usr/sbin/sshd", "-D", "-e", "-f", dir+"/sshd_config"))
	testrig.Eventually(t, "sshd", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	t.Cleanup(func() { h.stopExecutors(t) })
	return h
}

// stopExecutors ends the detached servers, which would otherwise wait a minute for a client.
func (h *sshHost) stopExecutors(t *testing.T) {
	sockets, _ := filepath.Glob(h.home + "/.cache/agent-sidecar/run/*.sock")
	for _, socket := range sockets {
		conn, err := transport.DialUnix(socket)
		require.NoError(t, err)
		file, err := conn.File()
		require.NoError(t, err)
		peer, err := syscall.GetsockoptUcred(int(file.Fd()), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		require.NoError(t, errors.Join(err, file.Close(), conn.Close()))
		require.NoError(t, syscall.Kill(int(peer.Pid), syscall.SIGTERM))
		testrig.AwaitDeath(t, int(peer.Pid))
	}
}

func (h *sshHost) uploaded(t *testing.T) os.FileInfo {
	files, err := filepath.Glob(h.home + "/.cache/agent-sidecar/bin/*/*")
	require.NoError(t, err)
	require.Len(t, files, 1)
	info, err := os.Stat(files[0])
	require.NoError(t, err)
	return info
}

func TestSSHBootstrapsAndPatchesTheFarDiskOnly(t *testing.T) {
	for _, shell := range []string{"bash", "tcsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			host := startSSHHost(t, shell)
			ed := editortest.Join(t, host.Stage, nil)
			workOn(t, ed, "far", host.disk)
			first := host.uploaded(t)

			ed.Restart()
			ed.ThreadID = ""
			ed.Turn("again",
				editortest.Patch("far", "*** Update File: file.txt\n-far\n+patched\n"),
				editortest.Exec("far", "cd ~/.cache/agent-sidecar && ls run; echo x >~/.cache/agent-sidecar/bin/planted; echo looked"),
				scripted.Say("done"))
			assert.Equal(t, "patched\n", testrig.ReadFile(t, host.disk+"/file.txt"))
			assert.Equal(t, "near\n", ed.Read("file.txt"))
			assert.True(t, os.SameFile(first, host.uploaded(t)), "it is uploaded once")

			assert.Contains(t, ed.LastRequest().LastResult(), "looked")
			assert.NotContains(t, ed.LastRequest().LastResult(), ".sock", "the sandbox hides the executor's socket")
			assert.NotContains(t, ed.LastRequest().LastResult(), "Welcome", "commands do not read start-up files")
			assert.NoFileExists(t, host.home+"/.cache/agent-sidecar/bin/planted")
		})
	}
}

// Scenario remote/path-confusion.
func TestSSHPathsMeanWhatTheyMeanOnTheirOwnMachine(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "sh")
	testrig.WriteFile(t, host.disk+"/only far/AGENTS.md", "a rule from afar\n")
	testrig.WriteFile(t, host.home+"/note", "from the far home\n")
	ed := editortest.Join(t, host.Stage, nil)
	ed.Write("only near/file.txt", "")
	cwd := ed.Path("only far")
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "far", Cwd: machine.Path(cwd)}, {EnvironmentID: "local"}}})
	ed.Await(editortest.EnvironmentIs("far", thread.Ready)) // a command that came before its AGENTS.md would be held back

	pwd := func(id, workdir string) scripted.Reply {
		return scripted.Use("exec_command", map[string]any{"cmd": "pwd", "environment_id": id, "workdir": workdir, "yield_time_ms": 30_000})
	}
	ed.Turn("go", pwd("far", "."), pwd("local", cwd), pwd("far", ed.Path("only near")),
		scripted.Use("read_file", map[string]any{"path": "~/note"}), editortest.Patch("far", "*** Add File: made.txt\n+there\n"), scripted.Say("done"))
	for i, want := range []string{"Output:\n" + cwd + "\n", "on local: cannot work in", "on far: cannot work in", "from the far home"} {
		assert.Contains(t, ed.LastRequest().Results()[i], want)
	}
	assert.Contains(t, ed.LastRequest().Text(), "a rule from afar")
	assert.FileExists(t, host.disk+"/only far/made.txt")
	assert.NoDirExists(t, cwd)
}

func TestSSHCounterSurvivesTwentyCuts(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "sh")
	countThrough(t, editortest.Join(t, host.Stage, nil), host.disk, 20, host.link.cut)
}

func TestSSHNeverWaitsAtAPrompt(t *testing.T) {
	t.Parallel()
	host := startSSHHost(t, "sh")
	for destination, fix := range map[string]string{"wrong-key": "ssh-add", "unknown-host": "accept the host's key"} {
		output, status := runOurs(t, testrig.Dir(t, nil), "env", "add", destination, "--ssh-arg=-F"+host.dir+"/ssh_config")
		assert.Equal(t, 1, status)
		assert.Contains(t, output, fix)
	}
}
