package console

import (
	"fmt"
	"strings"
	"time"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

func (c *Console) finish(turn thread.TurnCompleted) {
	if c.session {
		c.finishInSession(turn)
		return
	}
	if turn.Status == thread.Completed && c.withheld != "" {
		c.screen.endLine()
		c.screen.flush()
		fmt.Fprintln(c.Answer, termtext.Visible(strings.TrimRight(c.withheld, "\n")))
		c.withheld = ""
	}
	c.release()
	c.note(dim, fmt.Sprintf("%s in %s\nsteps: %d · tokens: %d in, %d out%s · thread %s",
		turn.Status, describeTiming(turn.Timing), turn.Timing.Steps, turn.Usage.Input, turn.Usage.Output,
		describeCost(turn.Usage.CostUSD, c.threadCost), turn.ThreadID))
	for _, f := range c.forwards {
		if c.closing && !c.shared {
			c.note(yellow, "This forward ends with the run: "+f.Describe())
		}
	}
	if turn.Status == thread.Failed && c.retries && c.hasMessage {
		c.screen.lines(plain, "To retry: ", "agent-sidecar run --retry --resume "+turn.ThreadID)
	}
	if c.inWorktree && c.retries {
		c.screen.lines(plain, "To bring its worktree's changes back: ", "agent-sidecar worktree apply --thread "+turn.ThreadID)
	}
	if c.planReady {
		c.screen.lines(plain, "To carry it out: ", "agent-sidecar run --resume "+turn.ThreadID+` --mode default "Carry out the plan."`)
	}
}

func describeCost(ofTurn, ofThread float64) string {
	switch {
	case ofTurn == 0:
		return ""
	case thread.Dollars(ofTurn) == thread.Dollars(ofThread):
		return " · " + thread.Dollars(ofTurn)
	}
	return " · " + thread.Dollars(ofTurn) + " (" + thread.Dollars(ofThread) + " in all)"
}

func describeTiming(timing thread.Timing) string {
	text := duration(timing.TotalMs) + ": model " + duration(timing.ModelMs)
	add := func(name string, ms int64) {
		if ms > 0 {
			text += ", " + name + " " + duration(ms)
		}
	}
	add("tools", timing.ToolsMs)
	add("waiting for you", timing.WaitingMs)
	add("retries", timing.RetryMs)
	return text
}

func duration(ms int64) string {
	exact := time.Duration(ms) * time.Millisecond
	if exact < time.Second {
		return exact.String()
	}
	return exact.Round(100 * time.Millisecond).String()
}

// Quitting says which of a thread's commands end with the sidecar, and which stay.
func (c *Console) Quitting(terminals []thread.Terminal) {
	defer c.lock()()
	for _, t := range terminals {
		command, _, _ := strings.Cut(t.Command, "\n")
		if t.JobID == "" {
			c.note(yellow, fmt.Sprintf("Ending on %s, since it is not detached: %.100s", t.EnvironmentID, command))
		} else {
			c.note(plain, fmt.Sprintf("Still running on %s: %.100s\nTo follow it: agent-sidecar jobs attach %s", t.EnvironmentID, command, t.JobID))
		}
	}
}
