package e2e

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

const (
	askAlways = `approval_policy = "untrusted"`
	askNever  = `sandbox_mode = "danger-full-access"`
)

func lastRequest(t *testing.T, set *stage.Stage) scripted.Request {
	t.Helper()
	requests := set.Model.Requests()
	require.NotEmpty(t, requests)
	return requests[len(requests)-1]
}

func TestRunInATerminal(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askAlways, Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"a.txt": "old\n"}}}})
	midStream := make(chan struct{})
	set.Model.Play(
		editortest.Exec("devbox", "echo on $HARNESS_MACHINE | tee ran"),
		editortest.Patch("devbox", "*** Update File: a.txt\n-old\n+new\n"),
		editortest.Exec("local", "touch refused"),
		scripted.Reply{Text: []string{"All ", "done."}, Pause: midStream})
	user := sitAt(t, program(t, set, "run", "fix it"))

	user.see("[devbox] ")
	user.see("Your choice")
	user.press("yes, but carefully\n")
	user.see("Type one of")
	assert.NoFileExists(t, set.Path("devbox:ran"))
	user.press("y\n")
	user.see("on devbox")

	user.see("\x1b[31m  -old")
	user.see("\x1b[32m  +new")
	user.see("Your choice")
	user.press("Y\n")

	user.see("touch refused")
	user.see("Your choice")
	user.press("n leave this machine alone\n")

	user.see("done.") // while the reply is still open
	close(midStream)
	_, status := user.leave()
	assert.Equal(t, 0, status)
	assert.Equal(t, "new\n", testrig.ReadFile(t, set.Path("devbox:a.txt")))
	assert.NoFileExists(t, set.Path("refused"))
	assert.Contains(t, lastRequest(t, set).LastResult(), "leave this machine alone")
}

func TestRunTakesNeitherEarlyKeysNorEndOfInputForConsent(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askAlways})
	typed := make(chan struct{})
	reply := editortest.Exec("", "touch ran")
	reply.Hold = typed
	set.Model.Play(reply, scripted.Say("no?"))
	user := sitAt(t, program(t, set, "run", "go"))
	user.press("yes\n")
	user.see("yes") // the terminal's echo
	close(typed)

	user.see("Your choice")
	user.press("\x04")
	user.see("(no answer)")
	user.leave()
	assert.NoFileExists(t, set.Path("ran"))
}

func TestRunWithAPipedPromptAsksOnTheTerminal(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askAlways})
	set.Model.Play(editortest.Exec("", "touch ran"), scripted.Say("ok"))
	cmd := program(t, set, "run", "review this:", "-")
	cmd.Stdin = strings.NewReader("\ufeffone\r\ny\r\n")
	user := sitAt(t, cmd)
	user.see("Your choice")
	user.press("y\n")
	user.leave()
	assert.FileExists(t, set.Path("ran"))
	assert.Contains(t, lastRequest(t, set).Texts(model.User), "review this:\n\n<selection>\none\ny\n</selection>")
}

func TestWhatIsPipedInBesideAPromptArrivesWholeAndAttachesNothing(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{
		Config: "model_context_window = 1000000", Files: stage.Files{"private.txt": "not asked for", "rules.txt": "asked for by name"},
	})
	set.Model.Play(scripted.Say("ok"))
	diff := strings.Repeat("+ see @private.txt\n", 20_000)
	cmd := program(t, set, "run", "review", "-", "by @rules.txt")
	cmd.Stdin = strings.NewReader(diff)
	require.Equal(t, 0, finish(t, cmd).status)

	seen := lastRequest(t, set).Text()
	assert.Equal(t, 20_000, strings.Count(seen, "@private.txt"))
	assert.Contains(t, seen, "asked for by name")
	assert.NotContains(t, seen, "not asked for")
}

func TestCtrlCInterruptsTheTurn(t *testing.T) {
	t.Run("during a command", func(t *testing.T) {
		set := editortest.SetStage(t, stage.Plan{Config: askNever})
		require.NoError(t, syscall.Mkfifo(set.Path("alive"), 0o600))
		set.Model.Play(editortest.Exec("", "exec 3<>alive; echo wait$((1+1)); sleep 600"))
		user := sitAt(t, program(t, set, "run", "go"))
		user.see("wait2")
		user.press("\x03")
		screen, status := user.leave()
		assert.Equal(t, 130, status)
		assert.Contains(t, screen, "interrupted")
		_, err := os.OpenFile(set.Path("alive"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		assert.ErrorIs(t, err, syscall.ENXIO, "a process still holds the pipe")
	})
	t.Run("during a question", func(t *testing.T) {
		set := editortest.SetStage(t, stage.Plan{Config: askAlways})
		set.Model.Play(editortest.Exec("", "touch ran"))
		user := sitAt(t, program(t, set, "run", "go"))
		user.see("Your choice")
		user.press("\x03")
		screen, status := user.leave()
		assert.Equal(t, 130, status)
		assert.Contains(t, screen, "interrupted")
		assert.NoFileExists(t, set.Path("ran"))
	})
}

func TestRunNeverPassesEscapesOn(t *testing.T) {
	const hostile = "\x1b]0;title\a\x1b[2J\u009b31m\u202e"
	for _, mode := range []string{"--approve=all", "--json"} {
		set := editortest.SetStage(t, stage.Plan{Config: askAlways})
		set.Model.Play(
			scripted.Reply{Reasoning: []string{hostile}, Text: []string{"\x1b", "[2Jsaid", hostile}, Calls: []scripted.Call{
				scripted.NewCall("exec_command", map[string]any{"cmd": "printf '" + hostile + "' | tee out"}),
				scripted.NewCall("update_plan", map[string]any{"plan": []any{map[string]any{"step": hostile, "status": "pending"}}}),
			}},
			editortest.Patch("", "*** Add File: a\x1b[1m.txt\n+"+hostile+"\n"),
			scripted.Reply{Status: 400, Message: hostile})
		cmd := program(t, set, "run", "--approve=all", mode, "go")
		cmd.Env = append(cmd.Env, "NO_COLOR=1")
		screen, status := sitAt(t, cmd).leave()
		assert.Equal(t, 1, status)
		assert.Contains(t, screen, "[2Jsaid")
		assert.False(t, strings.ContainsAny(screen, "\x1b\a\u009b\u202e"), "%q", screen)
	}
}

func TestRunWithoutATerminal(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askAlways})
	script := func() {
		first := editortest.Exec("", "touch ran")
		first.Text = []string{"Let me try."}
		set.Model.Play(first, scripted.Say("The ", "answer."))
	}

	script()
	run := finish(t, program(t, set, "run", "go"))
	assert.Equal(t, finished{"The answer.\n", run.stderr, 3}, run)
	assert.Contains(t, run.stderr, "no terminal to ask on")
	assert.Contains(t, run.stderr, "Let me try.")
	assert.Contains(t, run.stderr, "Declined, by --approve none")
	assert.Contains(t, lastRequest(t, set).LastResult(), "unattended")
	assert.NoFileExists(t, set.Path("ran"))

	script()
	run = finish(t, program(t, set, "run", "--approve", "none", "go"))
	assert.Equal(t, finished{"The answer.\n", run.stderr, 0}, run)
	assert.NoFileExists(t, set.Path("ran"))

	script()
	run = finish(t, program(t, set, "run", "--json", "--approve", "all", "go"))
	assert.FileExists(t, set.Path("ran"))
	var methods []string
	for line := range strings.Lines(run.stdout) {
		var notification struct {
			Method string         `json:"method"`
			Params map[string]any `json:"params"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &notification, json.RejectUnknownMembers(true)))
		methods = append(methods, notification.Method)
	}
	assert.Subset(t, methods, []string{"agent/turn/started", "agent/item/completed", "agent/turn/completed"})

	set.Model.Play(scripted.Reply{Status: 400, Message: "no such model"})
	run = finish(t, program(t, set, "run", "go"))
	assert.Equal(t, finished{"", run.stderr, 1}, run)
	assert.Contains(t, run.stderr, "no such model")
}

func TestRunIsNoSuccessWhenNobodyCouldApproveARemoteEdit(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askAlways, Remotes: []stage.Remote{{ID: "devbox"}}})
	set.Model.Play(editortest.Patch("devbox", "*** Add File: a.txt\n+new\n"), scripted.Say("Done."))
	assert.Equal(t, 3, finish(t, program(t, set, "run", "--json", "go")).status)
	assert.NoFileExists(t, set.Path("devbox:a.txt"))
}

func TestRunShowsHowAFloodEnds(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever})
	set.Model.Play(editortest.Exec("", "seq 200000; echo error $((6*7)); exit 1"), scripted.Say("It failed."))
	log := finish(t, program(t, set, "run", "go")).stderr
	assert.Contains(t, log[len(log)-1000:], "│ 200000\n  │ error 42\n  ✗ exit 1\n")
}

func TestRunGivesTheCommandThatCarriesOutAPlan(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever})
	set.Model.Play(scripted.Say("1. Touch it."), editortest.Exec("", "touch ran"), scripted.Say("Done."))
	log := finish(t, program(t, set, "run", "--mode", "plan", "go")).stderr
	hint := regexp.MustCompile(`To carry it out: agent-sidecar (.*) "(.*)"`).FindStringSubmatch(log)
	require.NotNil(t, hint, log)

	log = finish(t, program(t, set, append(strings.Fields(hint[1]), hint[2])...)).stderr
	assert.FileExists(t, set.Path("ran"))
	assert.NotContains(t, log, "To carry it out")
}

func TestRunPassesItsFlagsOn(t *testing.T) {
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	set := editortest.SetStage(t, stage.Plan{
		Config:  askAlways,
		Files:   stage.Files{"shot.png": picture.String(), "schema.json": "\ufeff{\"type\": \"object\",\r\n\"required\": [\"n\"]}\r\n"},
		Remotes: []stage.Remote{{ID: "devbox"}},
	})
	set.Model.Play(editortest.Exec("", "touch ran"), scripted.Say(`{"n":1}`))
	run := finish(t, program(t, set, "run", "--env", "devbox", "--provider", "scripted", "--model", "other", "--effort", "high",
		"--sandbox", "danger-full-access", "--approval-policy", "never", "--image", "shot.png", "--output-schema", "schema.json", "count"))
	require.Equal(t, finished{`{"n":1}` + "\n", run.stderr, 0}, run)
	assert.FileExists(t, set.Path("devbox:ran"))
	request := lastRequest(t, set)
	assert.Equal(t, [2]string{"other", "high"}, [2]string{request.Model, request.Effort})
	assert.Contains(t, string(request.Body), "data:image/png")
	assert.Contains(t, string(request.Body), "required")

	id := regexp.MustCompile(`thread (\w+)`).FindStringSubmatch(run.stderr)[1]
	for _, which := range []string{id, "last"} {
		set.Model.Play(scripted.Say("a plan, and not JSON"))
		run = finish(t, program(t, set, "run", "--resume", which, "--mode", "plan", "again"))
		require.Equal(t, 0, run.status, run.stderr)
		assert.Contains(t, lastRequest(t, set).Text(), `{"n":1}`)
		assert.NotContains(t, lastRequest(t, set).ToolNames(), "apply_patch")
	}
}

func TestRunRefusesBadInputBeforeAskingTheModel(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"notes.txt": "hello", "comma.json": "{\r\n\"a\": 1,\r\n}", "null.json": "null"}})
	for cause, args := range map[string][]string{
		"there is no prompt":           {},
		"not text in UTF-8":            {"caf\xe9"},
		"one of ask, all, none":        {"--approve", "yes", "go"},
		"needs a terminal":             {"--approve", "ask", "go"},
		"cannot be empty":              {"--env", "", "go"},
		"mars":                         {"--env", "mars", "go"},
		"no thread to resume":          {"--resume", "last", "go"},
		"0123":                         {"--resume", "0123", "go"},
		"notes.txt is not a PNG":       {"--image", "notes.txt", "go"},
		"notes.txt is not JSON":        {"--output-schema", "notes.txt", "go"},
		"UTF-8: line 3":                {"--output-schema", "comma.json", "go"},
		"must hold a JSON object":      {"--output-schema", "null.json", "go"},
		"/dev/zero is over the limit":  {"--image", "/dev/zero", "go"},
		`no model provider "imagined"`: {"--provider", "imagined", "go"},
	} {
		run := finish(t, program(t, set, append([]string{"run"}, args...)...))
		assert.Equal(t, finished{"", run.stderr, 1}, run)
		assert.Contains(t, run.stderr, cause)
	}
	assert.Empty(t, set.Model.Requests())
}

func TestRunSaysWhenItsSidecarDies(t *testing.T) {
	// Not SetStage, which would hold a request that the kill cuts short against the sidecar.
	set, err := stage.New(testrig.Context(t), testrig.Binary(t), stage.Plan{Home: stage.Files{"environments.toml": `
[[environments]]
id = "box"
program = "sh"
args = ["-c", "kill -KILL $PPID"] # a launcher's parent is the sidecar
`}})
	require.NoError(t, err)
	defer set.Close()
	set.Model.Otherwise(scripted.Reply{Hold: make(chan struct{})})
	screen, status := sitAt(t, program(t, set, "run", "go")).leave()
	assert.Equal(t, 1, status)
	assert.Contains(t, screen, "the sidecar ended: signal: killed")
}

func TestRunStopsWhenNobodyReadsItsEvents(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Reply{Hold: make(chan struct{})})
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	cmd := program(t, set, "run", "--json", "go")
	cmd.Stdout = writer
	assert.EqualError(t, cmd.Run(), "exit status 1")
}
