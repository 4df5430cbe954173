package console

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
)

// In a session, a command shows its first and its last few lines.
const (
	foldHead = 10
	foldTail = 6
)

// NewSession returns a Console for a conversation in a terminal that is so wide. w gets
// text with colours, and with a carriage return and an erasure where a line starts afresh.
func NewSession(w io.Writer, width func() int) *Console {
	c := New(w)
	c.session, c.finished = true, map[string]bool{}
	c.screen.terminal, c.screen.colour, c.screen.width = true, os.Getenv("NO_COLOR") == "", width
	return c
}

// Replay shows the turns of a snapshot, less the items that it has shown. The events after the snapshot carry on from there.
func (c *Console) Replay(turns []thread.Turn) {
	defer c.lock()()
	for _, turn := range turns {
		for _, item := range turn.Items {
			switch {
			case c.finished[item.ID]:
			case item.Status != thread.Running:
				c.complete(item)
			case c.running[item.ID] == nil:
				if c.start(item); item.Type == thread.CommandRun {
					c.stream(c.running[item.ID], item.Text)
				}
			}
		}
		if c.session && turn.Error != "" && !c.finished[turn.TurnID] {
			c.note(red, string(turn.Status)+": "+turn.Error)
		}
	}
}

// Error shows why something that the user asked for has failed.
func (c *Console) Error(err error) {
	defer c.lock()()
	c.note(red, err.Error())
}

// Text shows the client's answer to the user.
func (c *Console) Text(text string) {
	defer c.lock()()
	c.note(plain, text)
}

// Output shows all that a command has printed.
func (c *Console) Output(item thread.Item) {
	defer c.lock()()
	c.turnTo("")
	c.heading(item)
	c.screen.endLine()
	c.screen.output(item.Text)
	c.screen.endLine()
}

// fold returns what is to be shown now of a command's further output.
func (c *Console) fold(s *shown, text string) string {
	if !c.session {
		return text
	}
	shown := 0
	for line := range strings.Lines(text) {
		if s.lines >= foldHead {
			s.folded = true
			break
		}
		shown, s.lines = shown+len(line), s.lines+strings.Count(line, "\n")
	}
	return text[:shown]
}

// unfold shows how the output of a folded command ends.
func (c *Console) unfold(item thread.Item) {
	lines := slices.Collect(strings.Lines(item.Text))
	lines = lines[min(foldHead, len(lines)):]
	c.heading(item)
	if hidden := len(lines) - foldTail; hidden > 1 {
		c.screen.lines(dim, "  ┆ ", fmt.Sprintf("%d more lines; /output shows them", hidden))
		lines = lines[hidden:]
	}
	c.screen.endLine()
	c.screen.output(strings.Join(lines, ""))
}

// finishInSession says less than a run does, since a status line has the rest.
func (c *Console) finishInSession(turn thread.TurnCompleted) {
	c.finished[turn.TurnID] = true
	if turn.Status == thread.Failed {
		c.note(red, "failed: "+turn.Error+"\n/retry takes it up again.")
	} else if turn.Timing.Steps > 0 || turn.Status != thread.Completed { // an undo is a turn too
		c.note(dim, fmt.Sprintf("%s in %s%s", turn.Status, duration(turn.Timing.TotalMs), describeCost(turn.Usage.CostUSD, c.threadCost)))
	}
}
