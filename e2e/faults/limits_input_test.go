//go:build faults

package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// A request of this shape is answered with its id only once it has been read and parsed.
const (
	requestHead = `{"jsonrpc":"2.0","method":"initialize","params":{"protocolVersion":1,"capabilities":{},"padding":"`
	requestTail = `"},"id":7}`
	requestRead = `"id":7,"result"`
)

func TestLimitsOfMessages(t *testing.T) {
	line := func(args string) func(*testing.T, int) string {
		return func(t *testing.T, n int) string {
			return setup{}.run(t, args, streamed(requestHead, requestTail, n), strings.NewReader("\n"))
		}
	}
	tryLimits(t, []limit{
		{name: "an editor's", edge: 64 * miB, endless: true, accepted: requestRead, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return setup{}.run(t, "serve", strings.NewReader(fmt.Sprintf("Content-Length: %d\r\n\r\n", n)), streamed(requestHead, requestTail, n))
		}},
		{name: "a header", past: endless, refusal: "expected a Content-Length", try: func(t *testing.T, n int) string {
			return setup{}.run(t, "serve", streamed("X: ", "\r\n\r\n", n))
		}},
		{name: "an ACP client's", edge: 64 * miB, accepted: requestRead, refusal: "64 MiB", try: line("acp")},
		{name: "an executor's", edge: 64 * miB, endless: true, accepted: requestRead, refusal: "64 MiB", try: line("exec-server")},
	})
}

func TestLimitsOfConfiguration(t *testing.T) {
	list := func(t *testing.T, text string) string {
		return setup{home: stage.Files{"environments.toml": text}}.run(t, "env list")
	}
	setting := func(format string) func(*testing.T, int) string {
		return func(t *testing.T, n int) string { return setup{config: fmt.Sprintf(format, n)}.run(t, "run go") }
	}
	brackets := func(t *testing.T, n int) string { return list(t, "a = "+nested("[", "]", n)) }
	tryLimits(t, []limit{
		{name: "environments.toml", edge: miB, accepted: succeeded, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return list(t, padded("#", "", n))
		}},
		{name: "config.toml", edge: miB, accepted: "no model", refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return setup{home: stage.Files{"config.toml": padded("#", "", n)}}.run(t, "run go")
		}},
		{name: "projects.toml", edge: miB, accepted: succeeded, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return setup{home: stage.Files{"projects.toml": padded("#", "", n)}}.run(t, "run go")
		}},
		{name: "a device as config.toml", refusal: "1 MiB", try: func(t *testing.T, _ int) string {
			return setup{devices: []string{"config.toml"}}.run(t, "run go")
		}},
		{name: "keys", edge: 10_000, accepted: succeeded, refusal: "more keys than the limit of 10000", try: func(t *testing.T, n int) string {
			return list(t, "[local.shell_environment_policy.set]\n"+numbered("k%d = ''\n", n-3))
		}},
		{name: "nesting", edge: 64, accepted: "unknown key", refusal: "limit of 64", try: brackets},
		{name: "a file of brackets", past: 500_000, refusal: "nest", try: brackets},
		{name: "an environment's id", edge: 64, accepted: "failed", refusal: "1 to 64 letters", try: func(t *testing.T, n int) string {
			return list(t, fmt.Sprintf("[[environments]]\nid = %q\nprogram = 'false'", filled(n)))
		}},
		{name: "request_max_retries", edge: 100, accepted: succeeded, refusal: "0 to 100", try: setting("model_providers.ollama.request_max_retries = %d")},
		{name: "stream_max_retries", edge: 100, accepted: succeeded, refusal: "0 to 100", try: setting("model_providers.ollama.stream_max_retries = %d")},
		{name: "a context window", edge: 1e9, accepted: succeeded, refusal: "0 to 1000000000", try: setting("model_context_window = %d")},
	})
}

func TestLimitsOfRules(t *testing.T) {
	check := func(t *testing.T, rules string) string {
		return setup{files: stage.Files{"a.rules": rules}}.run(t, "execpolicy check --rules a.rules -- true")
	}
	tryLimits(t, []limit{
		{name: "a file", edge: miB, accepted: succeeded, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return check(t, padded("#", "", n))
		}},
		{name: "steps", edge: 1_000_000, accepted: succeeded, refusal: "1000000 steps", try: func(t *testing.T, n int) string {
			return check(t, programOf(t, n))
		}},
		{name: "memory", edge: 240 * miB, past: 257 * miB, accepted: succeeded, refusal: "256 MiB", try: func(t *testing.T, n int) string {
			return check(t, fmt.Sprintf("a = 'x' * %d", n))
		}},
		{name: "a list that doubles", past: 100, refusal: "256 MiB", try: func(t *testing.T, n int) string {
			return check(t, fmt.Sprintf("a = [0]\nfor i in range(%d): a = a + a", n))
		}},
		{name: "one allocation", past: 1 << 29, refusal: "256 MiB", try: func(t *testing.T, n int) string {
			return check(t, fmt.Sprintf("a = [0] * %d", n))
		}},
		{name: "brackets", past: 500_000, refusal: "nesting", try: func(t *testing.T, n int) string {
			return check(t, "a = "+nested("[", "]", n))
		}},
		{name: "saved rules", edge: miB, accepted: succeeded, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return setup{home: stage.Files{"saved-rules.jsonl": padded("#", "\n", n)}}.run(t, "run go")
		}},
		{name: "a rule to save", past: miB, refusal: "outgrow its limit of 1 MiB", try: func(t *testing.T, n int) string {
			ed := setup{config: "approval_policy = 'untrusted'", home: stage.Files{"saved-rules.jsonl": padded("#", "\n", n)}}.editor(t)
			ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.AcceptAlways} })
			ed.Model.Play(shell("touch a"))
			return send(ed, thread.Update{}, editortest.Text("go")...)
		}},
		{name: "rules in one answer", edge: 3, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			ed := setup{config: "approval_policy = 'untrusted'"}.editor(t)
			ed.Model.Play(shell(numbered("touch f%d;", n)))
			ed.Prompt("go")
			return outcome(slices.Contains(ed.NextApproval().Choices, thread.AcceptAlways), nil)
		}},
	})
}

// programOf returns Starlark that takes exactly that many steps.
func programOf(t *testing.T, steps int) string {
	program := func(rounds, signs int) string {
		return fmt.Sprintf("x = 1\nfor i in range(%d): pass\nx = %sx\n", rounds, strings.Repeat("-", signs))
	}
	cost := func(source string) int {
		var thread starlark.Thread
		_, err := starlark.ExecFileOptions(&syntax.FileOptions{TopLevelControl: true, GlobalReassign: true}, &thread, "", source, nil)
		require.NoError(t, err)
		return int(thread.Steps)
	}
	base := cost(program(0, 0))
	round := cost(program(1, 0)) - base
	source := program((steps-base)/round, (steps-base)%round)
	require.Equal(t, steps, cost(source))
	return source
}

func TestLimitsOfTheCommandLine(t *testing.T) {
	const edit = "*** Begin Patch\n*** Update File: big\n-first\n+final\n*** End Patch\n"
	scenario := func(t *testing.T, text string) string {
		return setup{files: stage.Files{"a.toml": text}}.run(t, "harness a.toml")
	}
	const (
		turn     = "[[turns]]\nprompt = 'go'\nreplies = [{ say = 'hi' }]\n"
		unplayed = turn + "[otherwise]\n"
	)
	tryLimits(t, []limit{
		{name: "a prompt", edge: 20 * miB, endless: true, accepted: succeeded, refusal: "20 MiB", try: func(t *testing.T, n int) string {
			return setup{}.run(t, "run", repeated("x", n))
		}},
		{name: "an image", edge: imageEdge, endless: true, accepted: succeeded, refusal: "20 MiB", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"big": testrig.Pixel}, sizes: map[string]int{"big": n}}.run(t, "run --image big go")
		}},
		{name: "a schema", edge: miB, accepted: "is not JSON", refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"big": padded(`{"title":"`, `"}`, n)}}.run(t, "run --output-schema big go")
		}},
		{name: "a device as a schema", refusal: "1 MiB", try: func(t *testing.T, _ int) string {
			return setup{devices: []string{"big"}}.run(t, "run --output-schema big go")
		}},

		{name: "a patch", edge: 64 * miB, endless: true, accepted: succeeded, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return setup{}.run(t, "apply-patch", streamed("*** Begin Patch\n*** Add File: big\n+", "\n*** End Patch\n", n))
		}},
		{name: "a patched file", edge: 64 * miB, accepted: succeeded, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return setup{memory: roomy, files: stage.Files{"big": prose(n)}}.run(t, "apply-patch", strings.NewReader(edit))
		}},
		{name: "a patched file that is not held", past: endless, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return setup{sizes: map[string]int{"big": n}}.run(t, "apply-patch", strings.NewReader(edit))
		}},
		{name: "a file that a patch grows", past: 64 * miB, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return setup{memory: roomy, files: stage.Files{"big": prose(n)}}.run(t, "apply-patch", strings.NewReader(strings.Replace(edit, "final", "finale", 1)))
		}},
		{name: "a patch's lines", edge: 2_000_000, accepted: succeeded, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			return setup{}.run(t, "apply-patch", strings.NewReader("*** Begin Patch\n*** Add File: big\n"+strings.Repeat("+\n", n-3)+"*** End Patch\n"))
		}},
		{name: "a patched file's lines", edge: 2_000_000, accepted: succeeded, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"big": "first" + strings.Repeat("\n", n)}}.run(t, "apply-patch", strings.NewReader(edit))
		}},
		{name: "lines that a patch adds", past: 2_000_000, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			longer := strings.Replace(edit, "+final", "+final\n+and", 1)
			return setup{files: stage.Files{"big": "first" + strings.Repeat("\n", n)}}.run(t, "apply-patch", strings.NewReader(longer))
		}},
		{name: "a patched device", refusal: "regular file", try: func(t *testing.T, _ int) string {
			return setup{devices: []string{"big"}}.run(t, "apply-patch", strings.NewReader(edit))
		}},

		{name: "a scenario", edge: miB, accepted: succeeded, refusal: "1 MiB", try: func(t *testing.T, n int) string {
			return scenario(t, padded(turn+"#", "", n))
		}},
		{name: "a scenario's repeat", edge: 1_000_000, accepted: succeeded, refusal: "1 to 1000000", try: func(t *testing.T, n int) string {
			return scenario(t, fmt.Sprintf(unplayed+"say = 'x'\nrepeat = %d", n))
		}},
		{name: "a scenario's KiB of text", edge: 64 * kiB, accepted: succeeded, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return scenario(t, fmt.Sprintf(unplayed+"say = %q\nrepeat = %d", filled(kiB), n))
		}},
		{name: "a gate's releases", edge: 1024, accepted: answered, refusal: "1024 releases", try: func(t *testing.T, n int) string {
			harness := setup{files: stage.Files{"a.toml": turn}}.start(t, "harness --serve a.toml")
			return lastOf(t, n, func(int) string { return harness.call("release", object{"gate": "g"}) })
		}},
	})
}
