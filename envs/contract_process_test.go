package envs_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestContractInfo(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		info, err := env.Info(testrig.Context(t))
		require.NoError(t, err)
		assert.Equal(t, runtime.GOOS, info.OS)
		assert.FileExists(t, info.Shell.Path)
		assert.DirExists(t, string(info.Cwd))
		assert.NotEmpty(t, info.TempDirs)
		assert.Equal(t, envs.Status{State: thread.Ready}, env.Status())
	})
}

func TestContractStreamsAndExitCode(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, script(t, `cat; printf '\377\000out'; printf err >&2; exit 42`))
		output, code := w.finish()
		assert.Equal(t, "\xff\x00out", strings.Replace(output, "err", "", 1))
		assert.Equal(t, "err", w.stderr)
		assert.Equal(t, 42, code)
	})
}

func TestContractArgumentsStayText(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := script(t, "")
		cmd.Argv = []string{"printf", "%s|", "a b", "$HOME", "", "*", "é\n'"}
		startWatched(t, env, cmd).requireResult("a b|$HOME||*|é\n'|", 0)

		cmd = script(t, "echo $0; pwd -P")
		cmd.Arg0, cmd.Cwd = "renamed", cmd.Cwd.Resolve("a b%20#?é")
		require.NoError(t, os.Mkdir(string(cmd.Cwd), 0o755))
		startWatched(t, env, cmd).requireResult("renamed\n"+string(cmd.Cwd)+"\n", 0)
	})
}

func TestContractProgramIsFoundByTheChildsPath(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := script(t, "")
		require.NoError(t, os.Mkdir(string(cmd.Cwd)+"/tools", 0o755))
		require.NoError(t, os.Symlink("/bin/echo", string(cmd.Cwd)+"/tools/echo-tool"))
		cmd.Argv, cmd.Env["PATH"] = []string{"echo-tool", "found"}, "./tools:/usr/bin"
		startWatched(t, env, cmd).requireResult("found\n", 0)
	})
}

func TestContractRefusedStarts(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		for cause, change := range map[*error]func(*machine.Command){
			new(machine.ErrInvalidCommand): func(c *machine.Command) { c.Argv = nil },
			new(fs.ErrNotExist):            func(c *machine.Command) { c.Argv = []string{"no-such-program"} },
			new(fs.ErrNotExist):            func(c *machine.Command) { c.Cwd += "/absent" },
		} {
			cmd := script(t, "true")
			change(&cmd)
			_, err := env.Start(testrig.Context(t), cmd, sandbox.Unconfined())
			assert.ErrorIs(t, err, *cause)
		}
	})
}

func TestContractRefusalsNameTheCause(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		for cause, change := range map[string]func(*machine.Command){
			`"no-such-program" in PATH`: func(c *machine.Command) { c.Argv = []string{"no-such-program"} },
			"/absent: no such file":     func(c *machine.Command) { c.Cwd += "/absent" },
			"not a directory":           func(c *machine.Command) { c.Cwd = "/dev/null" },
			"permission denied":         func(c *machine.Command) { c.Argv = []string{"/etc/passwd"} },
			"NUL byte":                  func(c *machine.Command) { c.Argv[2] = "a\x00b" },
			"argument list too long":    func(c *machine.Command) { c.Argv[2] = strings.Repeat("x", 8<<20) },
			`"A=B" cannot name`:         func(c *machine.Command) { c.Env["A=B"] = "" },
			`inherit is "some"`:         func(c *machine.Command) { c.EnvPolicy = &machine.EnvPolicy{Inherit: "some"} },
			`"[KEY"`:                    func(c *machine.Command) { c.EnvPolicy = &machine.EnvPolicy{Exclude: []string{"[KEY"}} },
		} {
			cmd := script(t, "true")
			change(&cmd)
			_, err := env.Start(testrig.Context(t), cmd, sandbox.Unconfined())
			assert.ErrorContains(t, err, cause)
		}
		startWatched(t, env, script(t, "echo still fine")).requireResult("still fine\n", 0)
	})
}

// inheritedVariables are in the environment of every executor that these tests start.
var inheritedVariables = map[string]string{
	"CONTRACT_PLAIN": "plain", "CONTRACT_MODEL": "hidden", "CONTRACT_API_KEY": "secret",
	"AGENT_SIDECAR_CONTRACT_TOKEN": "ours",
}

func TestContractVariables(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		for want, policy := range map[string]*machine.EnvPolicy{
			"CONTRACT_OVER=env": nil,
			"CONTRACT_MODEL=hidden CONTRACT_OVER=env CONTRACT_PLAIN=plain":   {},
			"CONTRACT_API_KEY=secret CONTRACT_OVER=env CONTRACT_PLAIN=plain": {IgnoreDefaultExcludes: true, Exclude: []string{"contract_mod*"}},
			"CONTRACT_OVER=env CONTRACT_SET=set":                             {Inherit: "core", Set: map[string]string{"CONTRACT_SET": "set", "CONTRACT_OVER": "set"}},
			"CONTRACT_OVER=env CONTRACT_PLAIN=plain":                         {IncludeOnly: []string{"*_PLAIN"}},
		} {
			cmd := script(t, "echo $(env | grep ^[A-Z_]*CONTRACT_ | sort)")
			cmd.EnvPolicy, cmd.Env["CONTRACT_OVER"] = policy, "env"
			startWatched(t, env, cmd).requireResult(want+"\n", 0)
		}
	})
}

func TestContractLargeOutputLosesNothing(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		startWatched(t, env, script(t, "seq 400000")).requireResult(counted(400000, "\n"), 0)
		startWatched(t, env, onTerminal(script(t, "seq 30000"))).requireResult(counted(30000, "\r\n"), 0)
	})
}

func TestContractOutputComesOnceAndBeforeTheExit(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		for i := range 40 {
			cmd := script(t, "printf first; printf last >&2")
			cmd.TTY = i%2 == 0
			w := startWatched(t, env, cmd)
			w.awaitExit()
			require.Contains(t, []string{"firstlast", "lastfirst"}, w.output.String())
			w.requireResult(w.output.String(), 0)
		}
	})
}

func TestContractShortCommandsAtOnce(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := script(t, "")
		var started []*watched
		for code := range 64 {
			cmd.Argv = []string{"/bin/sh", "-c", fmt.Sprintf("printf %d; exit %[1]d", code)}
			started = append(started, startWatched(t, env, cmd))
		}
		for code, w := range started {
			w.requireResult(strconv.Itoa(code), code)
		}
	})
}

func TestContractChildMayWriteAfterTheExit(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := script(t, "mkfifo go; (cat go) &")
		w := startWatched(t, env, cmd)
		w.awaitExit()
		require.NoError(t, os.WriteFile(string(cmd.Cwd)+"/go", []byte("late"), 0))
		w.requireResult("late", 0)
	})
}

func TestContractCancelledNextLosesNothing(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, withStdin(script(t, "head -n 1")))
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := w.Next(cancelled)
		require.ErrorIs(t, err, context.Canceled)
		w.send("line\n")
		w.requireResult("line\n", 0)
	})
}

func TestContractStdin(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		var input []byte
		for value := range 256 {
			input = append(input, byte(value))
		}
		input = bytes.Repeat(input, 10<<10) // more than one request carries
		ctx := testrig.Context(t)
		w := startWatched(t, env, withStdin(script(t, "cat")))
		go func() {
			assert.NoError(t, w.Write(ctx, input))
			assert.NoError(t, w.CloseStdin(ctx))
		}()
		w.requireResult(string(input), 0)
		assert.ErrorIs(t, w.Write(ctx, []byte("x")), machine.ErrStdinClosed)
	})
}

func TestContractNoStdinAndNoTerminal(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, script(t, "exec sleep 1000"))
		assert.ErrorIs(t, w.Write(testrig.Context(t), []byte("x")), machine.ErrStdinClosed)
		assert.ErrorIs(t, w.Resize(testrig.Context(t), machine.Size{Rows: 1, Cols: 1}), machine.ErrNoTerminal)
	})
}

func TestContractTerminal(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := onTerminal(script(t, "stty size </dev/tty"))
		startWatched(t, env, cmd).requireResult("24 80\r\n", 0)
		cmd.Size = machine.Size{Rows: 50, Cols: 132}
		startWatched(t, env, cmd).requireResult("50 132\r\n", 0)

		w := startWatched(t, env, onTerminal(script(t, "cat; echo eof")))
		require.NoError(t, w.CloseStdin(testrig.Context(t)))
		w.requireResult("eof\r\n", 0)
	})
}

func TestContractPasswordPrompt(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		prompt := onTerminal(script(t, `trap 'exit 9' INT; stty -echo; printf 'Password:' >/dev/tty; read -r word </dev/tty; test "$word" = dummy`))
		answered := startWatched(t, env, prompt)
		answered.expect("Password:")
		answered.send("dummy\r")
		answered.requireResult("Password:", 0)

		prompt.Argv[2] = "stty -echo; printf 'Password:' >/dev/tty; exec cat /dev/tty"
		cancelled := startWatched(t, env, prompt)
		cancelled.expect("Password:")
		cancelled.send("dum\x03")
		output, code := cancelled.finish()
		assert.Equal(t, "Password:", output)
		assert.NotZero(t, code)
	})
}

func TestContractBackspaceErasesAWholeCharacter(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, onTerminal(script(t, `stty -echo; printf '? '; read word; printf '[%s]' "$word"`)))
		w.expect("? ")
		w.send("aé\x7fb\r")
		w.requireResult("? [ab]", 0)
	})
}

func TestContractResize(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, onTerminal(script(t, "trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.01; done")))
		w.expect("ready")
		require.NoError(t, w.Resize(testrig.Context(t), machine.Size{Rows: 30, Cols: 100}))
		w.requireResult("ready\r\n30 100\r\n", 0)
	})
}

func TestContractOverlongLineIsRefusedNotCut(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		long := strings.Repeat("x", 5000) + "\n"
		w := startWatched(t, env, onTerminal(script(t, "stty -echo; echo ready; head -n 1; stty raw; echo raw; head -n 1 | wc -c")))
		w.expect("ready")
		require.ErrorContains(t, w.Write(testrig.Context(t), []byte("short\n"+long)), "nothing was written")
		w.send("other\n")
		w.expect("raw")
		w.send(long)
		output, _ := w.finish()
		assert.Equal(t, []string{"ready", "other", "raw", "5001"}, strings.Fields(output))
	})
}

func TestContractInterruptCanBeCaught(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := script(t, "trap 'exit 9' INT; echo ready; while :; do sleep 0.01; done")
		for _, cmd := range []machine.Command{cmd, onTerminal(cmd)} {
			w := startWatched(t, env, cmd)
			w.expect("ready")
			require.NoError(t, w.Interrupt(testrig.Context(t)))
			_, code := w.finish()
			assert.Equal(t, 9, code)
		}
	})
}

func TestContractTerminateEndsTheGroup(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, script(t, "sleep 1000 & echo $$ $! ready; wait"))
		pids := w.pids()
		require.NoError(t, w.Terminate(testrig.Context(t)))
		_, code := w.finish()
		assert.Greater(t, code, 128)
		testrig.AwaitDeath(t, pids...)
	})
}

func TestContractTerminateIsTermThenKill(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		polite := startWatched(t, env, onTerminal(script(t, "echo ready; exec sleep 1000")))
		stubborn := startWatched(t, env, script(t, "trap '' TERM; echo ready; sleep 1000"))
		for _, w := range []*watched{polite, stubborn} {
			w.expect("ready")
			require.NoError(t, w.Terminate(testrig.Context(t)))
			w.finish()
		}
		assert.Equal(t, &machine.Exit{Code: 143, Signal: "SIGTERM"}, polite.exit)
		assert.Equal(t, &machine.Exit{Code: 137, Signal: "SIGKILL"}, stubborn.exit)
	})
}

func TestContractTerminateAfterTheOutputHasClosed(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		daemon := "sleep 1000 >/dev/null 2>&1 & echo $! ready"
		w, bystander := startWatched(t, env, script(t, daemon)), startWatched(t, env, script(t, daemon))
		w.finish()
		bystander.finish()
		pids := w.pids()
		require.NoError(t, w.Terminate(testrig.Context(t)))
		testrig.AwaitDeath(t, pids...)
		assert.True(t, testrig.Alive(bystander.pids()[0]))
	})
}

func TestContractBlockedWriteDoesNotDelayTerminate(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		ctx := testrig.Context(t)
		w := startWatched(t, env, withStdin(script(t, "head -c 1; exec sleep 1000")))
		written := make(chan error)
		go func() { written <- w.Write(ctx, slices.Repeat([]byte("x"), 1<<20)) }()
		w.expect("x")
		require.NoError(t, w.Terminate(ctx))
		w.requireResult("x", 143)
		assert.ErrorIs(t, <-written, machine.ErrStdinClosed)
	})
}

func TestContractSlowReaderSlowsOnlyItsOwnProcess(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		// By the time that the second has been read, the first would have finished, if it could.
		cmd := script(t, "head -c 3000000 /dev/zero; touch finished")
		unread := startWatched(t, env, cmd)
		startWatched(t, env, script(t, "head -c 9000000 /dev/zero")).requireResult(string(make([]byte, 9000000)), 0)
		assert.NoFileExists(t, string(cmd.Cwd)+"/finished")
		unread.requireResult(string(make([]byte, 3000000)), 0)
	})
}

func TestContractCloseEndsEverything(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		w := startWatched(t, env, script(t, "sleep 1000 & echo $$ $! ready; wait"))
		pids := w.pids()
		require.NoError(t, env.(interface{ Close() error }).Close())
		testrig.AwaitDeath(t, pids...)
		assert.NotErrorIs(t, w.readAll(), context.DeadlineExceeded)
		_, err := env.Start(testrig.Context(t), script(t, "true"), sandbox.Unconfined())
		assert.Error(t, err)
	})
}
