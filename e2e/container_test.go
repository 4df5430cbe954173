//go:build containers && ssh && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// workConfined runs a sandboxed command and a patch in the container, and undoes both.
func (e *engine) workConfined(ed *editortest.Editor, uid, outside string) {
	t := e.t
	ed.Turn("work",
		editortest.Exec("far", "echo on $HARNESS_MACHINE as $(id -u); echo made >made.txt; echo x >"+outside+" || echo refused"),
		editortest.Patch("far", "*** Update File: file.txt\n-far\n+patched\n"),
		scripted.Say("done"))
	results := ed.LastRequest().Results()
	require.Contains(t, results[0], "on far as "+uid+"\n")
	assert.Contains(t, results[0], "refused\n")
	assert.Equal(t, "made\n", testrig.ReadFile(t, e.app+"/made.txt"))
	assert.Equal(t, "patched\n", testrig.ReadFile(t, e.app+"/file.txt"), results[1])
	assert.Equal(t, "near\n", ed.Read("file.txt"))

	editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
	assert.Equal(t, "far\n", testrig.ReadFile(t, e.app+"/file.txt"))
	assert.NoFileExists(t, e.app+"/made.txt")
}

func TestContainerRunsSandboxedWorkAsAnOrdinaryUser(t *testing.T) {
	e := startEngine(t)
	e.run("web", "")
	e.workConfined(e.editor("container = 'web'\nuser = 'dev'"), "1000", "/home/dev/outside")
	assert.DirExists(t, e.dir+"/root/home/dev/.cache/agent-sidecar/bin")
}

func TestContainerBehindSSHSurvivesCuts(t *testing.T) {
	e := startEngine(t)
	e.run("web", "--user dev")
	host := startSSHHost(t, "bash")
	testrig.WriteFile(t, host.home+"/.bashrc", testrig.ReadFile(t, host.home+"/.bashrc")+"PATH="+e.path+"\n")
	ed := e.editor(fmt.Sprintf("container = 'web'\nssh = 'devbox'\nssh_args = ['-F', '%s/ssh_config']", host.dir))
	e.workConfined(ed, "1000", "/home/dev/outside")
	countThrough(t, ed, e.app, 2, host.link.cut)
	assert.NoDirExists(t, host.home+"/.cache/agent-sidecar", "the host itself gets nothing")
}

func TestContainerWithoutAHomeGetsAPrivateFolder(t *testing.T) {
	for name, c := range map[string]struct{ options, uid, folder string }{
		"missing home":   {"--user nobody", "65534", "/tmp/agent-sidecar-65534"},
		"read-only root": {"--user dev --read-only --cap-drop all --security-opt no-new-privileges", "1000", "/tmp/agent-sidecar-1000"},
		"only shm":       {"--user dev --read-only --read-only-tmpfs=false --tmpfs /tmp:noexec --tmpfs /dev/shm:exec,mode=1777", "1000", "/dev/shm/agent-sidecar-1000"},
	} {
		t.Run(name, func(t *testing.T) {
			e := startEngine(t)
			e.run("web", c.options)
			ed := e.editor("container = 'web'")
			e.workConfined(ed, c.uid, c.folder+"/agent-sidecar/bin/planted")
			assert.Equal(t, "700", e.sh("podman exec web stat -c %a "+c.folder))

			ed.Turn("move it", editortest.Exec("far", "mv "+c.folder+" "+c.folder+".old || echo refused"), scripted.Say("done"))
			assert.Contains(t, ed.LastRequest().LastResult(), "refused\n", "or the next connection would run what took its place")

			assert.Contains(t, e.ours(0, "env add web --container web"), "gets a mirror of this project, in "+c.folder+"/mirrors/app-")
			e.passesDoctor()
		})
	}
}

// passesDoctor tries the sandbox of web, under the engine's own seccomp profile.
func (e *engine) passesDoctor() {
	assert.Equal(e.t, "Seccomp:\t2", e.sh("podman exec web grep Seccomp: /proc/self/status"))
	report := e.ours(1, "doctor") // no model is set up
	assert.Contains(e.t, report, "sandbox on web: landlock")
	assert.Contains(e.t, report, "ok a command on web cannot write outside it")
	assert.Equal(e.t, strings.Count(report, "a command on web"), strings.Count(report, "ok a command on web"), report)
}

func TestContainerAddFindsTheEngineAndAFolder(t *testing.T) {
	e := startEngine(t)
	e.run("web", "")
	assert.Contains(t, e.ours(0, "env add web --container web --user dev"), "gets a mirror of this project, in ~/mirrors/app-")
	assert.Contains(t, e.entries(), "engine = 'podman'")

	testrig.WriteFile(t, e.app+"/.git/config", origin)
	testrig.WriteFile(t, e.dir+"/laptop/app/.git/config", origin)
	e.ours(0, "env remove web")
	added := e.ours(0, "env add web --container web")
	assert.Contains(t, added, "already has a checkout of this project, in /app")
	assert.Contains(t, added, "route podman web")
	e.passesDoctor() // as root
}

func TestContainerFailuresNameTheCauseAndTheFix(t *testing.T) {
	e := startEngine(t)
	refused := func(flags, cause, fix string) {
		t.Helper()
		output := e.ours(1, "env add x --everywhere "+flags)
		assert.Regexp(t, "(?is)"+cause+".*fix.*"+fix, output)
		require.NoError(t, os.RemoveAll(e.dir+"/config"))
	}
	e.run("web", "")
	refused("--container wbe", "no container wbe in podman", "podman ps --all")
	refused("--container "+e.sh("podman inspect --format '{{.Id}}' web")[:2], "no container", "whole name")
	refused("--container web --user stranger", "unable to find user", "give a number")
	for _, plant := range []string{"mkdir -m 700 $0", "mkdir -m 777 $0 && chown 65534 $0", "mkdir -m 700 $0.real && chown 65534 $0.real && ln -s $0.real $0"} {
		e.sh("podman exec web sh -c 'rm -rf $0*; " + plant + "' /tmp/agent-sidecar-65534")
		refused("--container web --user nobody", "/tmp/agent-sidecar-65534 is not this user's private folder", "who made it")
	}

	e.run("sealed", "--read-only --read-only-tmpfs=false --user dev")
	refused("--container sealed", "no folder takes a program", "--tmpfs /tmp:exec")
	require.NoError(t, os.Remove(e.dir+"/root/bin/sh"))
	refused("--container web", "sh.*not found", "the container has no sh")
	e.sh("podman stop --time 0 web")
	refused("--container web", "web is not running", "podman start web")
}

// Docker's own client talks to the API of a second Podman, which stands in for its engine.
func TestContainerOfDockerIsNotConfusedWithPodmans(t *testing.T) {
	e := startEngine(t)
	client, err := exec.LookPath("docker")
	require.NoError(t, err)
	dockers := newEngine(t)
	socket := "unix://" + dockers.dir + "/api.sock"
	startDaemon(t, dockers.command(dockers.dir+"/bin/podman", "system", "service", "--time", "0", socket))
	e.install("docker", "exec "+client+` "$@"`)
	e.sh("docker context create first --docker host=" + socket + " && docker context create second --docker host=unix://$PWD/none.sock && docker context use first")
	testrig.Eventually(t, "the API", func() bool { return e.command("sh", "-c", "docker version").Run() == nil })
	dockers.run("web", "")
	dockers.run("db", "")
	e.run("web", "")
	e.run("cache", "")

	assert.Contains(t, e.ours(1, "env add web --container web"), "both docker and podman have a container web")
	assert.Contains(t, e.ours(0, "env add cache --container cache"), "route podman cache")
	assert.Contains(t, e.ours(0, "env add db --container db --user dev"), "route docker db")
	assert.DirExists(t, dockers.dir+"/root/home/dev/mirrors")

	added := e.entries()
	testrig.WriteFile(t, e.dir+"/config/environments.toml", "[[environments]]\nid = 'db'\ncontainer = 'db'\nuser = 'dev'\nworkdir = '/app'\n")
	assert.Contains(t, e.ours(0, "env check db"), "db: ready")
	e.sh("docker context use second")
	assert.Contains(t, e.ours(0, "env check db"), "db: ready", "an entry that was written by hand keeps its context")
	dockers.sh("podman rename db old")
	e.sh("podman rename cache db")
	assert.Contains(t, e.ours(1, "env check db"), "there is no container db in docker, where this entry first found it")
	dockers.sh("podman rename old db")

	testrig.WriteFile(t, e.dir+"/config/environments.toml", added)
	assert.Contains(t, e.ours(0, "env check db", "DOCKER_HOST=unix://"+e.dir+"/none.sock"), "db: ready")
	down := e.ours(1, "env add web --container web")
	assert.Contains(t, down, "docker cannot say whether it has a container web")
	assert.Contains(t, down, `engine = "podman"`)
	assert.Equal(t, 2, strings.Count(e.entries(), "[[environments]]"))
}

// Podman gives a user whom the image does not know the workdir as a home, where the sandbox would allow no write.
func TestContainerKeepsItsFilesOutOfACheckoutThatPodmanCallsHome(t *testing.T) {
	e := startEngine(t)
	testrig.WriteFile(t, e.app+"/.git/config", origin)
	e.sh("chown -R 1234 app")
	e.run("web", "--user 1234 --workdir /app")
	require.Equal(t, "/app", e.sh(`podman exec web sh -c 'echo $HOME'`))
	e.editor("container = 'web'").Turn("work", editortest.Exec("far", "echo made >made.txt"), scripted.Say("done"))
	assert.FileExists(t, e.app+"/made.txt")
	assert.NoDirExists(t, e.app+"/.cache")
}

func TestContainerWithAReadOnlyRootTakesAMirror(t *testing.T) {
	e := startEngine(t)
	e.run("web", "--user nobody --read-only")
	ed := e.editor("container = 'web'")
	mirror := thread.Selection{EnvironmentID: "far", Cwd: "/tmp/agent-sidecar-65534/mirrors/app", Mirror: true}
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: thread.LocalID}, mirror}})
	ed.Turn("work", editortest.Exec("far", "echo $(cat file.txt) on $HARNESS_MACHINE"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "near on far")

	e.sh("podman exec web mkdir /tmp/agent-sidecar-65534/mirrors/other")
	ed.Turn("stray", editortest.Exec("far", "for f in made /tmp/made.log ../other/made ../../made; do touch $f 2>/dev/null && echo wrote $f; done; true"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "wrote made\nwrote /tmp/made.log\n")
	assert.NotContains(t, ed.LastRequest().LastResult(), "wrote ..")
}
