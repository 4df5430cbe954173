//go:build faults

package faults

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// A setup is where the binary runs, under caps that stop a program that would take an input whole.
type setup struct {
	config      string
	home, files stage.Files
	sizes       map[string]int // extends files of the workspace with zeros
	devices     []string       // are links to /dev/zero, in the workspace and in the home
	confined    bool
	memory      int // in place of the usual cap
}

// roomy is the cap for accepted work on hundreds of MiB, where the usual one leaves the collector too little slack.
const roomy = 1024 * miB

// caps are prlimit's options: bytes of memory, and seconds of CPU.
func (s setup) caps() []string {
	return []string{fmt.Sprint("--data=", cmp.Or(s.memory, 768*miB)), "--cpu=60"}
}

func (s setup) stage(t *testing.T) *stage.Stage {
	// The window is so large that nothing is compacted.
	plan := stage.Plan{Home: s.home, Files: s.files, Config: "models.scripted.context_window = 100_000_000\n" + s.config}
	if !s.confined {
		plan.Config = "sandbox_mode = 'danger-full-access'\n" + plan.Config
	}
	set := editortest.SetStage(t, plan)
	set.Model.Otherwise(scripted.Say("done"))
	for name, size := range s.sizes {
		testrig.WriteFile(t, set.Path(name), s.files[name])
		require.NoError(t, os.Truncate(set.Path(name), int64(size)))
	}
	for _, name := range s.devices {
		for _, path := range []string{set.Path(name), filepath.Join(set.Home, name)} {
			require.NoError(t, os.RemoveAll(path))
			testrig.Symlink(t, "/dev/zero", path)
		}
	}
	return set
}

func (s setup) command(t *testing.T, set *stage.Stage, args string) *exec.Cmd {
	cmd := exec.CommandContext(testrig.Context(t), "prlimit", slices.Concat(s.caps(), []string{testrig.Binary(t)}, strings.Fields(args))...)
	cmd.Dir, cmd.Env = set.Dir(thread.LocalID), set.Environ()
	return cmd
}

// run returns what a command printed, and last its exit status.
func (s setup) run(t *testing.T, args string, stdin ...io.Reader) string {
	cmd := s.command(t, s.stage(t), args)
	cmd.Stdin = io.MultiReader(stdin...)
	return finish(t, cmd)
}

const succeeded = "exit status 0"

func finish(t *testing.T, cmd *exec.Cmd) string {
	said, _ := cmd.CombinedOutput()
	require.Contains(t, []int{0, 1}, cmd.ProcessState.ExitCode(), "%v: %.1500s", cmd.ProcessState, said)
	require.False(t, bytes.Contains(said, []byte("goroutine ")), "the sidecar crashed: %.1500s", said)
	return fmt.Sprintf("%s%v", said, cmd.ProcessState)
}

// editor starts a sidecar, which has read no file by the time that it is capped.
func (s setup) editor(t *testing.T, routes ...func(*rpc.Routes)) *editortest.Editor {
	ed := editortest.Join(t, s.stage(t), append(routes, nil)[0])
	said, err := exec.Command("prlimit", append(s.caps(), fmt.Sprint("--pid=", ed.Client.Pid()))...).CombinedOutput()
	require.NoError(t, err, "%s", said)
	return ed
}

// play returns what a turn of these replies told the model and the user.
func (s setup) play(t *testing.T, replies ...scripted.Reply) string {
	ed := s.editor(t)
	ed.Model.Play(replies...)
	return send(ed, thread.Update{}, editortest.Text("go")...)
}

// send runs a turn, and returns why it was refused or else what it told the model and the user.
func send(ed *editortest.Editor, settings thread.Update, input ...thread.Input) string {
	started, err := editortest.Try(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.Thread().ThreadID, Input: input, Settings: settings})
	if err != nil {
		return err.Error()
	}
	ed.Follow(started)
	var told strings.Builder
	turn := ed.End()
	if requests := ed.Model.Requests(); len(requests) > 0 {
		told.WriteString(requests[len(requests)-1].Text())
	}
	for _, warning := range editortest.Events[thread.Warning](ed) {
		told.WriteString("\n" + warning.Message)
	}
	return fmt.Sprintf("%s\nthe turn %s %s", &told, turn.Status, turn.Error)
}

const completed = "the turn completed"

// outcome describes the answer to a request.
func outcome[R any](result R, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("ok %+v", result)
}

// A peer is a command that runs until the test ends, and speaks in lines.
type peer struct {
	*stage.Stage
	t      *testing.T
	in     io.Writer
	out    *bufio.Reader
	heard  strings.Builder
	lastID int
}

func (s setup) start(t *testing.T, args string) *peer {
	p := &peer{Stage: s.stage(t), t: t}
	cmd := s.command(t, p.Stage, args)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr, p.in, p.out = cmd.Stdout, in, bufio.NewReader(out)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = io.Copy(&p.heard, p.out)
		_ = cmd.Wait() // it was signalled
		assert.NotEqual(t, 2, cmd.ProcessState.ExitCode(), "it crashed: %s", p.crash())
	})
	return p
}

func (p *peer) crash() string {
	_, report, _ := strings.Cut(p.heard.String(), "fatal error: ")
	return fmt.Sprintf("%.1500s", cmp.Or(report, end(p.heard.String())))
}

// await returns the next line that holds the text.
func (p *peer) await(text string) string {
	for {
		line, err := p.out.ReadString('\n')
		if p.heard.WriteString(line); strings.Contains(line, text) {
			return strings.TrimSpace(line)
		} else if err != nil {
			require.FailNow(p.t, "it ended before it said "+text, p.crash())
		}
	}
}

// request sends one, and returns what its answer will hold.
func (p *peer) request(method string, params object) (mark string) {
	p.lastID++
	p.write(object{"jsonrpc": "2.0", "id": p.lastID, "method": method, "params": params})
	return fmt.Sprintf(`"id":%d,`, p.lastID)
}

func (p *peer) write(message object) {
	line, err := json.Marshal(message)
	require.NoError(p.t, err)
	_, _ = p.in.Write(append(line, '\n')) // await reports an early end, with its cause
}

func (p *peer) call(method string, params object) string { return p.await(p.request(method, params)) }

const answered = `"result"`

// must is a call that has to succeed.
func (p *peer) must(method string, params object) string {
	answer := p.call(method, params)
	require.Contains(p.t, answer, answered)
	return answer
}
