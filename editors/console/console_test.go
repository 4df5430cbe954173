package console

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/thread"
)

func command(id, machine, line string) thread.Item {
	return thread.Item{ID: id, Type: thread.CommandRun, EnvironmentID: machine, Command: &thread.Command{Line: line}}
}

func show(c *Console, events ...thread.Event) {
	for _, event := range events {
		c.Show("", nil, event)
	}
}

func ended(item thread.Item, code int) thread.Event {
	item.Status, item.Command = thread.Completed, &thread.Command{Line: item.Command.Line, ExitCode: &code}
	return thread.ItemCompleted{Item: item}
}

func TestParallelCommandsAppearOneAfterAnother(t *testing.T) {
	var log strings.Builder
	a, b := command("a", "local", "curl x"), command("b", "devbox", "make\ntest")
	show(New(&log),
		thread.ItemStarted{Item: a},
		thread.ItemStarted{Item: b},
		thread.ItemDelta{ItemID: "a", Text: "10%\r50%"},
		thread.ItemDelta{ItemID: "b", Text: "? Run this?\n"},
		ended(b, 2),
		thread.ItemDelta{ItemID: "a", Text: "\r100%\r\n\nhalf"},
		ended(a, 0))
	assert.Equal(t, `[local] $ curl x
  │ 100%
  │ `+`
  │ half
  ✓ exit 0

[devbox] $ make
    test
  │ ? Run this?
  ✗ exit 2
`, log.String())
}

func TestALongCommandHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c := New(&log)
		shown := func() string {
			defer c.lock()()
			return log.String()
		}
		show(c, thread.ItemStarted{Item: command("a", "local", "serve")}, thread.ItemStarted{Item: command("b", "devbox", "watch")})
		time.Sleep(floorTime)
		synctest.Wait()
		assert.Equal(t, "[local] $ serve\n\n[devbox] $ watch\n", shown())

		show(c, thread.ItemDelta{ItemID: "a", Text: "up\n"}, thread.ItemStarted{Item: thread.Item{ID: "c", Type: thread.AgentMessage, Text: "Both run."}})
		assert.Equal(t, "[local] $ serve\n\n[devbox] $ watch\n\n[local] $ serve\n  │ up\n\nBoth run.", shown())
	})
}

func TestTheEndOfATurn(t *testing.T) {
	var log strings.Builder
	stopped := command("a", "local", "serve")
	stopped.Status, stopped.Command.ExitCode = thread.Interrupted, new(143)
	timing := thread.Timing{TotalMs: 64_321, ModelMs: 40, WaitingMs: 62_000, RetryMs: 2_260, Steps: 3}
	show(New(&log),
		thread.ItemCompleted{Item: stopped},
		thread.StateChanged{State: thread.State{PlanReady: true}},
		thread.TurnCompleted{TurnRef: thread.TurnRef{ThreadID: "1f"}, Outcome: thread.Outcome{Status: thread.Completed, Timing: timing}})
	assert.Equal(t, `[local] $ serve
  ✗ stopped

completed in 1m4.3s: model 40ms, waiting for you 1m2s, retries 2.3s
steps: 3 · tokens: 0 in, 0 out · thread 1f
To carry it out: agent-sidecar run --resume 1f --mode default "Carry out the plan."
`, log.String())
}

func TestATerminalRedrawsALine(t *testing.T) {
	var out strings.Builder
	s := screen{w: &out, terminal: true}
	s.output("10%\r")
	s.output("99%\n")
	s.flush()
	assert.Equal(t, gutter+"10%\r\x1b[K"+gutter+"99%\n", out.String())
}

func TestOutputDuringAQuestionIsHeldAndBounded(t *testing.T) {
	var out strings.Builder
	s := newScreen(&out)
	s.hold()
	for range 3 << 10 {
		s.output(strings.Repeat("x", 1<<10))
		s.flush()
	}
	assert.Empty(t, out.String())
	s.resume()
	s.flush()
	assert.Less(t, out.Len(), 2*maxHeld)
	assert.Contains(t, out.String(), "are not shown")
}

func TestACutReplyIsNotTheAnswer(t *testing.T) {
	var log, answer strings.Builder
	c := New(&log)
	c.Answer = &answer
	show(c,
		thread.ItemCompleted{Item: thread.Item{ID: "a", Type: thread.AgentMessage, Status: thread.Discarded, Text: "half"}},
		thread.ItemCompleted{Item: thread.Item{ID: "b", Type: thread.AgentMessage, Status: thread.Completed, Text: "whole"}},
		thread.TurnCompleted{Outcome: thread.Outcome{Status: thread.Completed}},
		thread.ItemCompleted{Item: thread.Item{ID: "c", Type: thread.AgentMessage, Status: thread.Completed, Text: "unfinished"}},
		thread.TurnCompleted{Outcome: thread.Outcome{Status: thread.Failed}})
	assert.Equal(t, "whole\n", answer.String())
	assert.Contains(t, log.String(), "unfinished")
}

func TestParseAnswer(t *testing.T) {
	choices := ChoicesOf(thread.Approval{Choices: []thread.Decision{thread.Accept, thread.Cancel}})
	for line, want := range map[string]thread.Answer{
		" Yes \r\n":      {Decision: thread.Accept},
		"s\n":            {Decision: thread.Cancel},
		"no, use make\n": {Decision: thread.Decline, Feedback: "use make"},
		"\n":             {},
		"a\n":            {}, // not on offer
		"yes but\n":      {},
		"yeah\n":         {},
	} {
		answer, ok := parseAnswer(line, choices)
		assert.Equal(t, want, answer, line)
		assert.Equal(t, want.Decision != "", ok, line)
	}
}
