//go:build faults

package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const (
	ran      = "exited with code 0"
	askNever = "approval_policy = 'never'\n"
)

func shell(script string) scripted.Reply { return editortest.Exec("", script) }

// printing is a command that prints size bytes of x.
func printing(size int) scripted.Reply {
	return shell(fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x`, size))
}

func TestLimitsOfCommands(t *testing.T) {
	// A script that cannot be checked needs an approval, which this policy refuses.
	checked := func(t *testing.T, script string) string {
		ed := setup{config: askNever}.editor(t)
		ed.Turn("go", shell(script))
		return ed.LastRequest().LastResult()
	}
	comment := func(t *testing.T, n int) string { return checked(t, padded("true #", "", n)) }
	removing := func(t *testing.T, name string, n int) string {
		ed := setup{config: askNever, confined: true}.editor(t)
		ed.Turn("go", shell("false && rm"+strings.Repeat(name, n)+"; true"))
		return ed.LastRequest().LastResult()
	}
	const tooLongForLinux = "argument list too long"
	tryLimits(t, []limit{
		{name: "a script to run", edge: 32*os.Getpagesize() - 1, accepted: ran, refusal: tooLongForLinux, try: comment},
		{name: "a script to check", edge: miB, accepted: tooLongForLinux, refusal: "1 MiB", try: comment},
		{name: "a script of brackets", past: 300_000, refusal: "nest", try: func(t *testing.T, n int) string {
			return checked(t, nested("$(", ")", n))
		}},
		{name: "wrappers", edge: 16, accepted: ran, refusal: "more than 16 wrappers", try: func(t *testing.T, n int) string {
			return checked(t, strings.Repeat("env ", n)+"true")
		}},
		{name: "files that a script removes", edge: 10_000, accepted: ran, refusal: "over 10000 files", try: func(t *testing.T, n int) string {
			return removing(t, " f", n)
		}},
		{name: "wildcards that a script removes", edge: 64, accepted: ran, refusal: "over 64 wildcards", try: func(t *testing.T, n int) string {
			return removing(t, " f*", n)
		}},
		{name: "changed files for the model", edge: 10, accepted: "\"f10\"\n", refusal: "and 1 more", try: func(t *testing.T, n int) string {
			return setup{}.play(t, shell(fmt.Sprintf("seq -f f%%02g %d | xargs touch", n)))
		}},
		{name: "changed files for the item", edge: 100, accepted: "100 listed, the last too", refusal: "100 listed.", try: func(t *testing.T, n int) string {
			turn := setup{}.editor(t).Turn("go", shell(fmt.Sprintf("seq -f f%%03g %d | xargs touch", n)))
			listed := editortest.Items(turn, thread.CommandRun)[0].Changes
			if listed[len(listed)-1].Path == fmt.Sprint("f", n) {
				return fmt.Sprint(len(listed), " listed, the last too")
			}
			return fmt.Sprint(len(listed), " listed.")
		}},
		{name: "live processes", edge: 64, accepted: "session ID 64", refusal: "64 live processes", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			idle := scripted.Use("exec_command", object{"cmd": "exec sleep infinity", "yield_time_ms": 1})
			ed.Turn("go", scripted.Reply{Calls: slices.Repeat(idle.Calls, n-1)}, idle)
			return ed.LastRequest().LastResult()
		}},

		{name: "output for the model", edge: 40_000, accepted: filled(40_000), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return setup{}.play(t, printing(n))
		}},
		{name: "output for the item", edge: 32 * kiB, accepted: filled(32 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return editortest.Items(setup{}.editor(t).Turn("go", printing(n)), thread.CommandRun)[0].Text
		}},
		{name: "live output", edge: 256 * kiB, endless: true, accepted: "262144 bytes.", refusal: "262144 bytes, and a notice", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			command := editortest.Items(ed.Turn("go", printing(n)), thread.CommandRun)[0]
			var live strings.Builder
			for _, delta := range editortest.Events[thread.ItemDelta](ed) {
				if delta.ItemID == command.ID {
					live.WriteString(delta.Text)
				}
			}
			if text, stopped := strings.CutSuffix(live.String(), thread.LiveOutputStops); stopped {
				return fmt.Sprint(len(text), " bytes, and a notice")
			}
			return fmt.Sprint(live.Len(), " bytes.")
		}},
		{name: "the last lines that run shows", edge: 40, accepted: "from line 1.", refusal: "from line 2.", try: func(t *testing.T, n int) string {
			s := setup{files: stage.Files{"log": prose(256*kiB) + numbered("line %d.\n", n)}}
			set := s.stage(t)
			set.Model.Play(shell("cat log"))
			_, last, _ := strings.Cut(finish(t, s.command(t, set, "run go")), "line ")
			return "from line " + last[:2]
		}},
	})
}

func TestLimitsOfTheSandbox(t *testing.T) {
	hiding := func(globs string, files stage.Files) setup {
		return setup{confined: true, config: askNever + "deny_read = [" + globs + "]", files: files}
	}
	// Every host is refused, so nothing is ever dialled.
	const curl = "curl --silent --show-error --noproxy '' "
	tryLimits(t, []limit{
		{name: "hidden paths", edge: 1000, accepted: ran, refusal: "more than 1000 paths", try: func(t *testing.T, n int) string {
			ed := hiding("'many/f*'", nil).editor(t)
			crowd(t, ed.Path("many"), n)
			ed.Turn("go", shell("true"))
			return ed.LastRequest().LastResult()
		}},
		{name: "searched files", edge: 1_000_000, accepted: ran, refusal: "more than 1000000 files", try: func(t *testing.T, n int) string {
			const globs, each = 99, 10_000
			ed := hiding(numbered("'many/**/*.%d',", globs)+"'rest/**/.env'", nil).editor(t)
			crowd(t, ed.Path("many"), each)
			crowd(t, ed.Path("rest"), n-globs*each)
			ed.Turn("go", shell("true"))
			return ed.LastRequest().LastResult()
		}},
		{name: "folders that lead to a hidden path", edge: 190, past: 201, accepted: ran, refusal: "more than 200 folders", try: func(t *testing.T, n int) string {
			files := stage.Files{}
			for i := range n {
				files[fmt.Sprint(i, "/.env")] = ""
			}
			return hiding("'*/.env'", files).play(t, shell("true"))
		}},
		{name: "a command's idle sockets under Landlock", edge: 1024, accepted: ran, refusal: "Too many open files", try: func(t *testing.T, n int) string {
			landlock := setup{confined: true, config: askNever, home: stage.Files{
				"environments.toml": "[local]\nsandbox_backend = 'landlock'",
			}}
			return landlock.play(t, shell(fmt.Sprintf(`ulimit -n 2048; perl -e 'socket($s[$_], 2, 1, 0) or die $! for 1..%d'`, n)))
		}},
		{name: "a command's hosts", edge: 256, accepted: "host256.invalid.\nthe turn", refusal: "limit of 256", try: func(t *testing.T, n int) string {
			told := hiding("", nil).play(t, shell(fmt.Sprintf(curl+"'http://host[1-%d].invalid'", n)))
			require.Equal(t, 256, strings.Count(told, "was blocked"))
			return told
		}},
		{name: "a command's waiting connections", past: 257, refusal: "limit of 256", try: func(t *testing.T, n int) string {
			ed := setup{confined: true}.editor(t)
			ed.Model.Play(shell(fmt.Sprintf(curl+"--no-buffer --parallel --parallel-immediate --parallel-max %d 'http://host.invalid/[1-%[1]d]'", n)))
			ed.Prompt("go")
			approval := ed.NextApproval()
			ed.Await(editortest.Output("sandbox"))
			approval.Decline()
			ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Decline} })
			ed.End()
			output := ed.LastRequest().LastResult()
			require.Equal(t, 256, strings.Count(output, "does not allow"))
			return output
		}},
	})
}
