package console

import (
	"strings"
	"testing"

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

func TestParallelCommandsStayLabelled(t *testing.T) {
	var log strings.Builder
	failed := command("b", "devbox", "make\ntest")
	failed.Status, failed.Command.ExitCode = thread.Failed, new(2)
	show(New(&log),
		thread.ItemStarted{Item: command("a", "local", "curl x")},
		thread.ItemDelta{ItemID: "a", Text: "10%\r50%"},
		thread.ItemDelta{ItemID: "a", Text: "\r100%\r\n\nhalf"},
		thread.ItemStarted{Item: failed},
		thread.ItemDelta{ItemID: "a", Text: "? Run this?\n"},
		thread.ItemCompleted{Item: failed})
	assert.Equal(t, `[local] $ curl x
  │ 100%
  │ `+`
  │ half

[devbox] $ make
    test

[local] $ curl x
  │ ? Run this?

[devbox] $ make
    test
  ✗ exit 2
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
	choices := choicesOf(thread.Approval{Choices: []thread.Decision{thread.Accept, thread.Cancel}})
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
