package session

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
	"agent-sidecar/session/terminal"
)

const forever = "tail -f /dev/null"

// onBothMachines runs a test once with local as the primary, and once with a remote.
func onBothMachines(t *testing.T, test func(t *testing.T, r *rig)) {
	for _, id := range []string{"local", "box"} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, unconfined, nil)
			if id != thread.LocalID {
				r.addRemote(id, "", "")
			}
			test(t, r.start(selecting(thread.Selection{EnvironmentID: id})))
		})
	}
}

// background is a reply that starts a command and leaves it running.
func background(cmd string, tty bool) scripted.Reply {
	return scripted.Use("exec_command", args{"cmd": cmd, "tty": tty, "yield_time_ms": 1})
}

// poll waits for the first terminal.
func poll() scripted.Reply {
	return scripted.Use("write_stdin", args{"session_id": 1, "yield_time_ms": 300_000})
}

// awaitPIDs waits for a command to print "LABEL: PID... ." and returns the numbers.
func (r *rig) awaitPIDs(label string) []int {
	pattern := regexp.MustCompile(label + `: ([\d ]+)\.`)
	streamed := map[string]string{}
	delta := awaitEvent(r, func(e thread.ItemDelta) bool {
		streamed[e.ItemID] += e.Text
		return pattern.MatchString(streamed[e.ItemID])
	})
	var pids []int
	for word := range strings.FieldsSeq(pattern.FindStringSubmatch(streamed[delta.ItemID])[1]) {
		pid, err := strconv.Atoi(word)
		require.NoError(r.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// Scenario pty/lost-output.
func TestOutputReachesStreamItemAndModelOnce(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		fifo := r.path("gate")
		require.NoError(t, syscall.Mkfifo(fifo, 0o600))
		id := r.prompt("go", shell("", "echo first; cat "+fifo+"; printf last >&2; exit 3"), done())
		r.awaitOutput("first\n") // while it still runs
		require.NoError(t, os.WriteFile(fifo, nil, 0))

		assert.Regexp(t, `^Chunk ID: [0-9a-f]{6}\nWall time: [\d.]+ seconds\nMachine: (local|box)\nProcess exited with code 3\nOriginal token count: 3\nOutput:\nfirst\nlast$`,
			r.complete(id).LastResult())
		item := r.items(thread.CommandRun)[0]
		assert.Equal(t, "first\nlast", item.Text)
		assert.Equal(t, new(3), item.Command.ExitCode)
		var streamed strings.Builder
		for _, delta := range eventsOf[thread.ItemDelta](r) {
			if delta.ItemID == item.ID {
				streamed.WriteString(delta.Text)
			}
		}
		assert.Equal(t, "first\nlast", streamed.String())
	})
}

func TestTheModelGetsPlainTextFromATerminal(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		cmd := `test -t 1 && printf '10%%\r\033[32m100%%\033[0m\n'; echo $PAGER $GIT_PAGER $GIT_EDITOR`
		request := r.turn("go", scripted.Use("exec_command", args{"cmd": cmd, "tty": true, "yield_time_ms": 30_000}), done())
		assert.Contains(t, request.LastResult(), "Output:\n100%\ncat cat true\n")
	})
}

func TestAFloodKeepsHeadTailAndExitCode(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		flood := scripted.Use("exec_command", args{"cmd": "seq 500000; exit 4", "max_output_tokens": 8, "yield_time_ms": 30_000})
		result := r.turn("go", flood, done()).LastResult()
		assert.Contains(t, result, "Process exited with code 4\n")
		assert.Contains(t, result, "Output:\n1\n2\n3\n4\n5\n6\n7\n8\n[… 3388865 bytes omitted …]\n499999\n500000\n")

		streamed := 0
		for _, delta := range eventsOf[thread.ItemDelta](r) {
			streamed += len(delta.Text)
		}
		assert.Less(t, streamed, 1<<20)
		r.awaitOutput("live output stops here")
	})
}

func TestAProcessOutlivesItsCallAndItsTurn(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		first := r.turn("start", background(`read name; echo "hello $name"`, true), done())
		assert.Contains(t, first.LastResult(), "Process running with session ID 1\n")
		require.Len(t, r.session.Terminals().List(), 1)

		last := r.turn("answer", scripted.Use("write_stdin", args{"session_id": 1, "chars": "you\n", "yield_time_ms": 30_000}), poll(), done())
		assert.Contains(t, r.awaitRequest(3).Text(), "- session ID 1 on ")
		assert.Regexp(t, `exited with code 0\n.*\nOutput:\nyou\nhello you\n$`, last.Results()[1])
		assert.Contains(t, last.Results()[2], "no command is running")
	})
}

func TestWithoutATerminalOnlyCtrlCCanBeTyped(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		r.turn("start", background("echo up; exec "+forever, false), done())
		r.awaitOutput("up")
		results := r.turn("stop",
			scripted.Use("write_stdin", args{"session_id": 1, "chars": "q"}),
			scripted.Use("write_stdin", args{"session_id": 1, "chars": "\x03", "yield_time_ms": 30_000}), done()).Results()
		assert.Contains(t, results[1], "without a terminal")
		assert.Contains(t, results[2], "exited with code 130\nKilled by: SIGINT")
	})
}

func TestAChildThatHoldsTheOutputDoesNotHoldTheCall(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		assert.Contains(t, r.turn("go", shell("", forever+" & echo child: $!."), done()).LastResult(), "exited with code 0")

		left, err := r.session.Terminals().Live(1)
		require.NoError(t, err, "the user can still see it, and stop it")
		require.NoError(t, left.Kill(r.ctx))
		testrig.AwaitDeath(t, r.awaitPIDs("child")...)
	})
}

func TestAServerThatLogsToAFileIsListedAndEndsWithItsThread(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		server := shell("", "nohup "+forever+" >log 2>&1 & echo server: $!.")
		assert.Contains(t, r.turn("go", server, shell("", "true"), done()).Results()[0], "exited with code 0")

		_, err := r.session.Terminals().Live(1)
		require.NoError(t, err)
		pids := r.awaitPIDs("server")
		r.session.Close()
		testrig.AwaitDeath(t, pids...)
	})
}

func TestInterruptEndsTheTurnsProcessesAndNoOthers(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		r.turn("serve", background("echo server: $$.; exec "+forever, false), done())
		server := r.awaitPIDs("server")[0]

		id := r.prompt("work", shell("", forever+" >/dev/null 2>&1 & echo left: $!."), calls(
			shell("", forever+" & echo tree: $$ $!.; wait").Calls[0], poll().Calls[0],
		))
		pids := append(r.awaitPIDs("left"), r.awaitPIDs("tree")...)
		r.session.Interrupt()

		assert.Equal(t, thread.Interrupted, r.awaitEnd(id).Status)
		testrig.AwaitDeath(t, pids...)
		assert.True(t, testrig.Alive(server))
		commands := r.items(thread.CommandRun)
		assert.Equal(t, thread.Interrupted, commands[len(commands)-1].Status)

		results := r.turn("what happened?", done()).Results()
		assert.Contains(t, results[2], "interrupted")
		assert.Contains(t, results[3], "not run")

		r.session.Close()
		testrig.AwaitDeath(t, server)
	})
}

// Scenario pty/input.
func TestWhatTheUserTypesStaysOutOfTheHistory(t *testing.T) {
	onBothMachines(t, func(t *testing.T, r *rig) {
		script := `printf 'name: '; read name; stty -echo; printf 'password: '; read word </dev/tty; echo; echo "${#name} ${#word} $(stty size)"`
		first, release := held(poll())
		id := r.prompt("go", background(script, true), first, done())
		r.awaitOutput("name: ")

		table := r.session.Terminals()
		require.NoError(t, table.Attach(1, r.attachment.Subscription))
		live, err := table.Live(1)
		require.NoError(t, err)
		require.NoError(t, live.Resize(r.ctx, machine.Size{Rows: 31, Cols: 101}))
		require.NoError(t, live.WriteAsUser(r.ctx, []byte("typed-name\r")))
		r.awaitOutput("password: ")
		require.NoError(t, live.WriteAsUser(r.ctx, []byte("dummy-word!\r")))
		release()

		seen := r.complete(id).Text() + r.items(thread.CommandRun)[0].Text
		assert.Contains(t, seen, "10 11 31 101")
		assert.NotContains(t, seen, "typed-name")
		assert.NotContains(t, seen, "dummy-word")

		assert.Equal(t, new(0), awaitEvent(r, func(thread.TerminalClosed) bool { return true }).ExitCode)
		var raw strings.Builder
		for _, output := range eventsOf[thread.TerminalOutput](r) {
			raw.Write(output.Data)
		}
		assert.Equal(t, "name: typed-name\r\npassword: \r\n10 11 31 101\r\n", raw.String())
	})
}

func TestTheLaunchersPathWinsOverTheProfile(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"user/.profile": "PATH=/usr/bin:/bin", "tools/mytool": "#!/bin/sh\necho project tool"})
	require.NoError(t, os.Chmod(r.path("tools/mytool"), 0o755))
	t.Setenv("HOME", r.path("user"))
	t.Setenv("PATH", r.path("tools")+":"+os.Getenv("PATH"))

	login := scripted.Use("exec_command", args{"cmd": "mytool", "login": true, "yield_time_ms": 30_000})
	results := r.turn("go", shell("", "mytool"), login, done()).Results()
	assert.Contains(t, results[0], "project tool")
	assert.Contains(t, results[1], "exited with code 127")
}

func TestTheLimitOfLiveProcessesCountsJobs(t *testing.T) {
	const refusal = "limit of 64 live processes"
	r := newRig(t, unconfined, nil).start(thread.Update{})
	t.Cleanup(func() { // a job would outlive the host
		for _, live := range r.session.Terminals().List() {
			if live.JobID != "" {
				assert.NoError(t, r.session.Terminals().Kill(context.WithoutCancel(r.ctx), live.TerminalID))
			}
		}
	})
	job := scripted.Use("exec_command", args{"cmd": "exec " + forever, "detach": true, "yield_time_ms": 1})
	many := scripted.Reply{Calls: slices.Repeat(background("exec "+forever, false).Calls, terminal.MaxLive-1)}
	assert.Contains(t, r.turn("go", many, job, done()).LastResult(), "session ID 64")
	assert.Contains(t, r.turn("go", shell("", "true"), done()).LastResult(), refusal)
	assert.Contains(t, r.turn("go", job, done()).LastResult(), refusal)
	assert.Len(t, r.session.Terminals().List(), terminal.MaxLive, "none is evicted")
}
