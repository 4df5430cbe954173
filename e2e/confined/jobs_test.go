//go:build sandbox

package confined

import (
	"fmt"
	"os/exec"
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
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// jobs runs that subcommand, and returns all that it printed.
func (p project) jobs(args ...string) string {
	cmd := exec.Command(testrig.Binary(p.T), append([]string{"jobs"}, args...)...)
	cmd.Env = p.Environ()
	output, _ := cmd.CombinedOutput() // its status is the job's
	return string(output)
}

// detach starts a job that runs first, and then second once the user has made the file "go".
func (p project) detach(first, second string, decision thread.Decision) (name string) {
	p.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: decision} })
	p.Turn("go", scripted.Use("exec_command", map[string]any{
		"cmd": first + "; touch up; until [ -e go ]; do sleep .02; done; " + second, "environment_id": p.id, "detach": true, "yield_time_ms": 250,
	}), editortest.Exec(p.id, "until [ -e up ]; do sleep .02; done"), scripted.Say("done"))
	terminals := editortest.Call(p.Editor, wire.TerminalList, p.Thread()).Terminals
	terminals = slices.DeleteFunc(terminals, func(t thread.Terminal) bool { return t.JobID == "" })
	require.NotEmpty(p.T, terminals, p.LastRequest().Text())
	name = p.id + ":" + terminals[0].JobID
	p.Cleanup(func() { p.jobs("stop", name) })
	return name
}

func TestAJobStaysConfinedAndGuardedOnceTheSidecarIsKilled(t *testing.T) {
	inProjects(t, func(p project) {
		fetch, visits := serve(p.T)
		name := p.detach(fetch, `touch inside ../outside; `+fetch+`; `+strings.Replace(fetch, "127.0.0.1", "localhost", 1)+`
			cat `+p.Home+`/jobs/*/job.json ~/.local/state/agent-sidecar/jobs/*/job.json; echo x >.nvim.lua`, thread.AcceptForThread)
		require.EqualValues(p, 1, visits.Load())
		p.Kill()
		p.user("touch go")

		output := p.jobs("attach", name)
		assert.True(p, p.has("inside"), output)
		assert.False(p, p.has("../outside"))
		assert.EqualValues(p, 2, visits.Load(), "the allowed host, and not the other")
		assert.Contains(p, output, `a connection to "localhost" was refused`)
		assert.NotContains(p, output, `"format"`)
		assert.False(p, p.has(".nvim.lua"))

		p.Restart()
		editortest.Call(p.Editor, wire.ThreadResume, p.Thread())
		p.awaitTakeback(".nvim.lua")
	})
}

func TestAJobsGuardLeavesAnApprovedPatch(t *testing.T) {
	inProjects(t, func(p project) {
		name := p.detach("true", "true", thread.Accept)
		asked, _ := play(p.Editor, editortest.Patch(p.id, "*** Add File: .vscode/tasks.json\n+{}\n"), thread.Accept)
		require.Len(p, asked, 1)
		p.user("touch go")
		p.jobs("attach", name)
		assert.True(p, p.has(".vscode/tasks.json"))
	})
}

func TestNoConfinedCommandReachesAJobsSocket(t *testing.T) {
	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run(backend, func(t *testing.T) {
			p := project{t, editortest.Start(t, stage.Plan{}), "local"} // so the state folder is in /tmp, which commands may write
			p.StartThread(thread.Update{})
			editortest.Call(p.Editor, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
				ThreadID: p.ThreadID, EnvironmentID: p.id,
				Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.WorkspaceWrite, SandboxBackend: backend},
			})
			name := p.detach("true", "source ./knock", thread.Decline)
			knock := "curl -s -m 5 --noproxy '*' --unix-socket " + p.Home + "/jobs/" + strings.TrimPrefix(name, "local:") + "/socket http://job/; echo status $?"
			const notConnected = "status 7\n"
			assert.NotContains(t, p.user("set +e; "+knock), notConnected, "the user can")
			_, result := play(p.Editor, editortest.Exec(p.id, knock), thread.Decline)
			assert.Contains(t, result, notConnected)
			p.Write("knock", knock)
			p.user("touch go")
			assert.Contains(t, p.jobs("attach", name), notConnected)
		})
	}
}

func TestAJobSharesTheLocalhostOfItsThread(t *testing.T) {
	inProjects(t, func(p project) {
		users, database := testrig.Serve(p.T, "127.0.0.1", "users"), testrig.Serve(p.T, "127.0.0.1", "database")
		fetch, visits := serve(p.T)
		earlier, jobs, later := startServer(p.T, p.Editor, p.id, "127.0.0.1"), testrig.FreePort(), testrig.FreePort()
		get := func(port int) string { return fmt.Sprintf("curl -s localhost:%d || echo no %[1]d; ", port) }
		name := p.detach(get(earlier)+testrig.ServerScript(p.T, fmt.Sprint("127.0.0.1:", jobs), "job"),
			get(later)+get(database)+get(users)+"kill $!", thread.Accept)
		assert.Contains(p, curl(p.Editor, p.id, jobs), testrig.Page+"job")

		p.Kill()
		if p.id != "local" {
			require.NoError(p, p.StopRemote(p.id, syscall.SIGKILL))
			require.NoError(p, p.StartRemote(testrig.Context(p.T), p.id))
		}
		p.Restart()
		editortest.Call(p.Editor, wire.ThreadResume, p.Thread())
		assert.Contains(p, curl(p.Editor, p.id, jobs), testrig.Page+"job", "under another executor")
		assert.Contains(p, curl(p.Editor, p.id, users), "unreachable")
		play(p.Editor, editortest.Exec(p.id, fetch), thread.Accept)
		assert.EqualValues(p, 1, visits.Load(), "the proxy works there")
		_, result := play(p.Editor, forwardCall(p.id, jobs, false), thread.Accept)
		assert.Equal(p, testrig.Page+"job", testrig.Fetch(p.T, firstLine(result)))

		play(p.Editor, editortest.Exec(p.id, testrig.ServerScript(p.T, fmt.Sprint("127.0.0.1:", later), "later")), thread.Decline)
		play(p.Editor, forwardCall(p.id, database, true), thread.Accept)
		p.user("touch go")
		output := p.jobs("attach", name)
		for _, want := range []string{testrig.Page + "sandbox", testrig.Page + "later", testrig.Page + "database", fmt.Sprint("no ", users)} {
			assert.Contains(p, output, want)
		}
		assert.Contains(p, curl(p.Editor, p.id, later), testrig.Page+"later", "once the job has ended")
	})
}
