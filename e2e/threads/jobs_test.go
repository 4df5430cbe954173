package threads

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/pty"
	"agent-sidecar/session/model/scripted"
)

// A jobRig is a thread whose jobs run on one machine.
type jobRig struct {
	*editortest.Editor
	t  *testing.T
	id string
}

// onEachRoute runs a test on local, on an executor that listens, and on one that dies with its link.
func onEachRoute(t *testing.T, config string, test func(t *testing.T, r jobRig)) {
	for _, route := range []string{"local", "socket", "stdio"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			plan, id := stage.Plan{Config: config}, "local"
			if route != "local" {
				plan.Remotes, id = []stage.Remote{{ID: "box", Down: route == "stdio"}}, "box"
			}
			if route == "stdio" {
				plan.Home = stage.Files{"environments.toml": "default = 'local'\n[[environments]]\nid = 'box'\nworkdir = '{{dir:box}}'\n" +
					"initialize_timeout_sec = 60\nargs = ['exec-server']\nprogram = " + strconv.Quote(testrig.Binary(t))}
			}
			test(t, jobRig{editortest.Start(t, plan), t, id})
		})
	}
}

func (r jobRig) path(name string) string { return r.Path(r.id + ":" + name) }

// untilGo is a script that waits for the user to make the file "go".
const untilGo = "until [ -e go ]; do sleep .02; done; "

// detached is a call that starts a job. It notes its own process and its keeper, the host's child.
func (r jobRig) detached(script string, more map[string]any) scripted.Reply {
	arguments := map[string]any{"cmd": "echo $$ $PPID >new; mv new pids; " + script, "environment_id": r.id, "detach": true, "yield_time_ms": 250}
	maps.Copy(arguments, more)
	return scripted.Use("exec_command", arguments)
}

// started waits for the job, and sees to it that it does not outlive the test.
func (r jobRig) started() (pids []int) {
	testrig.Eventually(r.t, "the job runs", func() bool { _, err := os.Stat(r.path("pids")); return err == nil })
	for word := range strings.FieldsSeq(testrig.ReadFile(r.t, r.path("pids"))) {
		pid, err := strconv.Atoi(word)
		require.NoError(r.t, err)
		pids = append(pids, pid)
	}
	require.NoError(r.t, os.Remove(r.path("pids")))
	r.t.Cleanup(func() {
		if testrig.Alive(pids[0]) {
			_ = syscall.Kill(-pids[0], syscall.SIGKILL)
		}
		testrig.AwaitDeath(r.t, pids...)
	})
	return pids
}

func (r jobRig) start(script string) (jobID string, pids []int) {
	r.Turn("start", r.detached(script, nil), done())
	pids = r.started()
	found := regexp.MustCompile(`Detached as job (\w+)`).FindStringSubmatch(r.LastRequest().LastResult())
	require.NotNil(r.t, found, r.LastRequest().LastResult())
	return found[1], pids
}

func (r jobRig) run(args ...string) string {
	output, err := command(r.t, r.Editor, args...)
	require.NoError(r.t, err, output)
	return output
}

func (r jobRig) terminals() []thread.Terminal {
	return editortest.Call(r.Editor, wire.TerminalList, r.Thread()).Terminals
}

func waitFor(sessionID int) scripted.Reply {
	return scripted.Use("write_stdin", map[string]any{"session_id": sessionID, "yield_time_ms": 60_000})
}

func TestAJobOutlivesAKilledSidecarAndKeepsItsSessionID(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		r.Turn("ordinary", scripted.Use("exec_command", map[string]any{"cmd": "echo $$ >new; mv new pids; sleep 600", "yield_time_ms": 250}), done())
		ordinary := jobRig{r.Editor, t, "local"}.started()
		jobID, pids := r.start("echo before; " + untilGo + "echo after; exit 3")
		r.Kill()
		testrig.AwaitDeath(t, ordinary...)
		assert.Regexp(t, r.id+":"+jobID[:8]+` +running .*echo before`, r.run("jobs"))

		reopen(r.Editor)
		require.Len(t, r.terminals(), 1)
		assert.Equal(t, jobID, r.terminals()[0].JobID)
		r.Turn("how is it?", editortest.Exec(r.id, "touch go"), waitFor(2), done())
		assert.Contains(t, r.LastRequest().Text(), "session ID 2 on "+r.id+", detached")
		assert.Regexp(t, `(?s)Machine: `+r.id+`\nProcess exited with code 3\n.*Output:\nbefore\nafter\n$`, r.LastRequest().LastResult())
		awaitWarning(r.Editor, "A detached command on "+r.id+" exited with code 3")
		testrig.AwaitDeath(t, pids...)
	})
}

func TestAResumedThreadLearnsOnceHowAJobEnded(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		jobID, pids := r.start(untilGo + "seq 1000000; exit 4")
		r.Quit()
		testrig.WriteFile(t, r.path("go"), "")
		testrig.AwaitDeath(t, pids...)
		assert.Contains(t, r.run("jobs"), "exit 4")
		output, err := command(t, r.Editor, "jobs", "attach", jobID[:4])
		require.EqualError(t, err, "exit status 4")
		assert.Regexp(t, `^\n\[\d+ bytes of output were not kept\]\n\n\d{6}\n`, output[:100], "no word is cut")
		assert.True(t, strings.HasSuffix(output, "\n999999\n1000000\n"))
		assert.InDelta(t, 1<<20, len(output), 128<<10)

		reopen(r.Editor)
		testrig.Eventually(t, "the job has been read", func() bool { return len(r.terminals()) == 0 })
		awaitWarning(r.Editor, "exited with code 4")
		r.Turn("and?", done())
		ended := "Session ID 1 on " + r.id + " exited with code 4"
		assert.Contains(t, r.LastRequest().Text(), ended)
		assert.Contains(t, r.LastRequest().Text(), "999999\n1000000")

		card := editortest.Items(reopen(r.Editor).Turns[0], thread.CommandRun)[0]
		assert.Equal(t, new(4), card.Command.ExitCode)
		assert.True(t, card.Command.Detached)
		r.Turn("and?", done())
		assert.Equal(t, 1, strings.Count(r.LastRequest().Text(), ended))
	})
}

func TestTheSecretsInAnEndedJobsOutputStayMasked(t *testing.T) {
	const coloured, deep, variable = "c0l0ured8Kq3Zr7Xw", "d33pP4nV9sLm2Tq", "v4riable7Hd5Yb1Jn"
	onEachRoute(t, unasked+"[shell_environment_policy.set]\nBUILD_TOKEN = '"+variable+"'\n", func(t *testing.T, r jobRig) {
		folder := strings.Repeat("d/", envs.QuickSearch+1)
		testrig.WriteFile(t, r.path(".env"), "API_TOKEN="+coloured)
		testrig.WriteFile(t, r.path(folder+".env"), "API_TOKEN="+deep)
		_, pids := r.start(untilGo + "cut -d= -f2 .env | grep --color=always Kq; cut -d= -f2 " + folder + ".env; echo $BUILD_TOKEN")
		r.Quit()
		testrig.WriteFile(t, r.path("go"), "")
		testrig.AwaitDeath(t, pids...)
		require.NoError(t, errors.Join(os.Remove(r.path(".env")), os.RemoveAll(r.path("d"))))

		reopen(r.Editor)
		testrig.Eventually(t, "the job has been read", func() bool { return len(r.terminals()) == 0 })
		r.Turn("and?", waitFor(1), done())
		assert.Equal(t, 3, strings.Count(r.LastRequest().LastResult(), "[secret:"), r.LastRequest().LastResult())
		r.Quit()
		stored := testrig.ReadFile(t, filepath.Join(r.Home, "threads", r.ThreadID, "log.jsonl"))
		for _, value := range []string{coloured, deep, variable} {
			assert.NotContains(t, stored, value)
		}
	})
}

func TestAJobEndsOnlyWhenItIsStoppedOrItsThreadDeleted(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		r.Model.Play(r.detached("sleep 600", map[string]any{"yield_time_ms": 60_000}))
		r.Prompt("start")
		pids := r.started()
		testrig.Eventually(t, "it is listed", func() bool { return len(r.terminals()) == 1 })
		r.Interrupt()
		awaitWarning(r.Editor, "was not stopped")
		assert.True(t, testrig.Alive(pids[0]))
		editortest.Call(r.Editor, wire.TerminalKill, wire.TerminalParams{ThreadID: r.ThreadID, TerminalID: 1})
		testrig.AwaitDeath(t, pids...)

		jobID, pids := r.start("trap 'exit 0' TERM; sleep 600 & wait")
		for _, unset := range []string{"", r.id + ":"} {
			output, err := command(t, r.Editor, "jobs", "stop", unset)
			require.Error(t, err)
			assert.Contains(t, output, "names no job")
		}
		assert.Contains(t, r.run("jobs", "stop", r.id+":"+jobID), "Stopped")
		assert.False(t, testrig.Alive(pids[0]))
		assert.Regexp(t, jobID[:8]+" +stopped ", r.run("jobs"))
		testrig.Eventually(t, "the job has been read", func() bool { return len(r.terminals()) == 0 })
		r.Turn("and?", done())
		assert.Contains(t, r.LastRequest().Text(), "[the job was stopped]")
		assert.NotContains(t, r.LastRequest().Text(), "exited with code 0")

		_, pids = r.start("sleep 600")
		r.Quit()
		r.run("threads", "delete", r.ThreadID)
		assert.False(t, testrig.Alive(pids[0]))
		assert.Equal(t, "There are no jobs.\n", r.run("jobs"))
	})
}

func TestAJobIsFollowedAgainAfterItsExecutorIsKilled(t *testing.T) {
	t.Parallel()
	r := jobRig{editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "box"}}}), t, "box"}
	r.start("echo before; " + untilGo + "echo after")
	require.NoError(t, r.StopRemote("box", syscall.SIGKILL))
	output, err := command(t, r.Editor, "jobs")
	require.Error(t, err)
	assert.Contains(t, output, "the jobs of box are unknown")

	require.NoError(t, r.StartRemote(testrig.Context(t), "box"))
	testrig.WriteFile(t, r.path("go"), "")
	r.Turn("wait", waitFor(1), done())
	assert.Contains(t, r.LastRequest().LastResult(), "exited with code 0")
	r.Await(editortest.Heard(func(e thread.ItemCompleted) bool { return e.Item.Command != nil && e.Item.Text == "before\nafter\n" }))
}

func TestAJobOutOfReachSeemsNeitherStoppedNorSurelyRunning(t *testing.T) {
	t.Parallel()
	r := jobRig{editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "box"}}}), t, "box"}
	jobID, pids := r.start("sleep 600")
	require.NoError(t, r.StopRemote("box", syscall.SIGKILL))
	r.Await(editortest.EnvironmentIs("box", thread.Reconnecting))
	_, err := editortest.Try(r.Editor, wire.TerminalKill, wire.TerminalParams{ThreadID: r.ThreadID, TerminalID: 1})
	require.ErrorContains(t, err, "agent-sidecar jobs stop box:"+jobID)

	r.Model.Play(waitFor(1), done())
	r.Prompt("wait")
	r.Await(editortest.Heard(func(e thread.ItemStarted) bool { return e.Item.Tool != nil }))
	editortest.Call(r.Editor, wire.TurnSteer, wire.TurnSteerParams{ThreadID: r.ThreadID, Input: editortest.Text("well?")})
	r.End()
	assert.Contains(t, r.LastRequest().Text(), "box is not connected")

	require.NoError(t, r.StartRemote(testrig.Context(t), "box"))
	testrig.AwaitDeath(t, pids...)
}

func TestAJobEndsWithItsHostAndIsThenLost(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		_, pids := r.start("sleep 600")
		parent, err := exec.Command("ps", "-o", "ppid=", "-p", strconv.Itoa(pids[1])).Output()
		require.NoError(t, err)
		host, err := strconv.Atoi(strings.TrimSpace(string(parent)))
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(host, syscall.SIGKILL))
		testrig.AwaitDeath(t, pids...)
		r.Turn("and?", waitFor(1), done())
		assert.Contains(t, r.LastRequest().LastResult(), "Outcome unknown: the process that hosted the job was killed")
		assert.Contains(t, r.run("jobs"), " lost ")
	})
}

func TestAJobIsAskedAboutAsSuchAndItsChangesCanBeUndone(t *testing.T) {
	onEachRoute(t, asked, func(t *testing.T, r jobRig) {
		r.AcceptAll()
		turn := r.Turn("go", scripted.Use("exec_command", map[string]any{
			"cmd": "echo made >made", "environment_id": r.id, "detach": true, "yield_time_ms": 60_000,
		}), done())
		assert.Contains(t, r.State().Approvals[0].Title, "detached")
		require.Len(t, editortest.Items(turn, thread.CommandRun)[0].Changes, 1)
		r.Quit()
		r.run("undo")
		assert.NoFileExists(t, r.path("made"))
	})
}

func TestWhatAJobChangesLaterIsNamedAsNotCovered(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		r.start("sleep 600")
		r.Quit()
		assert.Contains(t, r.run("diff"), "still running when the turn ended")
	})
}

func TestWhatTheUserTypesIntoAJobIsNotKept(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		r.Turn("start", r.detached(`read word; echo "got ${#word}"`, map[string]any{"tty": true}), done())
		pids, jobID := r.started(), r.terminals()[0].JobID
		target := wire.TerminalParams{ThreadID: r.ThreadID, TerminalID: 1}
		editortest.Call(r.Editor, wire.TerminalAttach, target)
		editortest.Call(r.Editor, wire.TerminalWrite, wire.TerminalWriteParams{TerminalParams: target, Data: []byte("xyzzy\r")})
		r.Await(editortest.Heard(func(e thread.TerminalOutput) bool { return strings.Contains(string(e.Data), "xyzzy") }))
		testrig.AwaitDeath(t, pids...)
		assert.Equal(t, "[typed by the user]\r\ngot 5\r\n", r.run("jobs", "attach", jobID))
	})
}

func TestJobsAttachTypesIntoAJobAndLeavesItRunning(t *testing.T) {
	onEachRoute(t, unasked, func(t *testing.T, r jobRig) {
		r.Turn("start", r.detached(`echo ready; while read word; do echo "got ${#word} at $(stty size)"; done`, map[string]any{"tty": true}), done())
		pids := r.started()
		var terminals pty.Supervisor
		defer terminals.Close()
		viewer, err := terminals.Start(pty.Command{
			Program: testrig.Binary(t), Argv: []string{"agent-sidecar", "jobs", "attach"}, Env: r.Environ(), Dir: "/",
			TTY: true, Size: machine.Size{Rows: 31, Cols: 99},
		})
		require.NoError(t, err)
		screen := ""
		typeAfter := func(shown, keys string) {
			for !strings.Contains(screen, shown) {
				event, open := <-viewer.Events()
				require.True(t, open, screen)
				screen += string(event.Data)
			}
			_ = viewer.Write(t.Context(), []byte(keys)) // it may have exited, and then the next wait fails
		}
		typeAfter("ready", "xyzzy\r")
		typeAfter("xyzzy\r\ngot 5 at", "\r")
		typeAfter("got 0 at 31 99", "\x1d")
		typeAfter("runs on", "")
		assert.True(t, testrig.Alive(pids[0]))

		r.Turn("end it", scripted.Use("write_stdin", map[string]any{"session_id": 1, "chars": "\x04", "yield_time_ms": 60_000}), done())
		assert.Contains(t, r.LastRequest().LastResult(), "got 5")
		assert.NotContains(t, r.LastRequest().Text(), "xyzzy")
	})
}

func TestRunSaysWhatEndsAndWhatStays(t *testing.T) {
	t.Parallel()
	r := jobRig{editortest.Start(t, stage.Plan{Config: unasked}), t, "local"}
	r.Model.Play(r.detached("sleep 600", nil), shell("nohup sleep 601 >/dev/null 2>&1 &"), done())
	output := r.run("run", "start both")
	pids := r.started()
	assert.Contains(t, output, "Ending on local, since it is not detached: nohup sleep 601")
	assert.Regexp(t, `Still running on local: .*sleep 600\nTo follow it: agent-sidecar jobs attach \w+`, output)
	assert.True(t, testrig.Alive(pids[0]))

	folders, err := filepath.Glob(filepath.Join(r.Home, "jobs", "*"))
	require.NoError(t, err)
	require.Len(t, folders, 1)
	info, err := os.Stat(folders[0])
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}
