package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"agent-sidecar/envs/job"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/terminal"
)

const (
	bytesPerToken   = 4
	maxOutputTokens = 10_000
	// MaxOutput is the most text that one result gives the model.
	MaxOutput = maxOutputTokens * bytesPerToken

	minYield = 250 * time.Millisecond
	maxYield = 30 * time.Minute
)

func (c *Call) room() int { return cmp.Or(c.Room, MaxOutput) }

// Fit cuts the middle out of a result that a small window has no room for. Tools
// that can do better, such as by offering the next page, stay within the room themselves.
func (c *Call) Fit(text string) string {
	const remarks = 1 << 10 // what such a tool says beside its output
	if c.room() == MaxOutput || len(text) <= c.room()+remarks {
		return text
	}
	// Only a whole secret can be recognised.
	return termtext.Shorten(c.Secrets.Mask(text), c.room()) + "\n[Cut to fit the context window. Ask for less at a time.]"
}

// daemonizers match the programs with which people keep a command alive after they log out.
var daemonizers = lazy.Regexp(`\b(nohup|setsid|disown|tmux|screen)\s`)

const mortalNote = "This ends when the conversation closes: nohup, setsid and tmux do not change that. To keep it, run it in the foreground with detach.\n"

// awaitOutput waits for a command to end, for at most yield or maxYield, and reports on it
// in the form that models are trained on.
func awaitOutput(ctx context.Context, call *Call, t *terminal.Terminal, yield time.Duration, tokens float64) (string, *terminal.End) {
	began := time.Now()
	timer := time.NewTimer(min(yield, maxYield))
	defer timer.Stop()
	select {
	case <-t.Ended():
	case <-timer.C:
	case <-call.Steered:
	case <-ctx.Done():
	}
	t.Changes.EndWait(ctx)
	limit := call.room()
	if tokens >= 1 && tokens < maxOutputTokens {
		limit = min(limit, int(tokens)*bytesPerToken)
	}
	reading := call.Terminals.Read(t, limit)

	var report strings.Builder
	fmt.Fprintf(&report, "Chunk ID: %06x\nWall time: %.4f seconds\nMachine: %s\n", rand.N(1<<24), time.Since(began).Seconds(), t.EnvironmentID)
	switch end := reading.End; {
	case end == nil && ctx.Err() != nil:
		fmt.Fprintf(&report, "The user interrupted the turn while session ID %d was running\n", t.TerminalID)
	case end == nil:
		fmt.Fprintf(&report, "Process running with session ID %d\n", t.TerminalID)
		if doubt := t.OutOfTouch(); doubt != "" {
			report.WriteString(doubt + "\n")
		}
	case errors.Is(end.Err, terminal.ErrStopped):
		report.WriteString("Process was stopped when the user interrupted its turn\n")
	case errors.Is(end.Err, job.ErrReleased):
		fmt.Fprintf(&report, "%v, until the conversation is opened again\n", end.Err)
	case end.Err != nil:
		fmt.Fprintf(&report, "Outcome unknown: %v. Check what it did before you run it again\n", end.Err)
	default:
		fmt.Fprintf(&report, "Process exited with code %d\n", end.Exit.Code)
		if end.Exit.Signal != "" {
			fmt.Fprintf(&report, "Killed by: %s\n", end.Exit.Signal)
		}
	}
	if yield > maxYield {
		report.WriteString("yield_time_ms was cut to its limit of 1800000 (30 minutes)\n")
	}
	report.WriteString(describeLifetime(t, reading.End))
	report.WriteString(t.Changes.News())
	report.WriteString(reportBlockedGit(call, t, reading))
	if reading.Lost {
		report.WriteString(terminal.LostOutput + "\n")
	}
	fmt.Fprintf(&report, "Original token count: %d\nOutput:\n%s", (reading.RawSize+bytesPerToken-1)/bytesPerToken, reading.Text)
	return report.String(), reading.End
}

// reportBlockedGit tells the user, and returns for the model, what the sandbox has kept git from writing.
func reportBlockedGit(call *Call, t *terminal.Terminal, reading terminal.Reading) string {
	if _, onlyReads := t.Changes.(terminal.Unwatched); onlyReads || !t.Profile.Confines() {
		return ""
	}
	line := sandbox.BlockedGitWrite(reading.Text)
	if line == "" {
		return ""
	}
	call.Warn(fmt.Sprintf("On %s, the sandbox kept git from writing a file, so a step of a command was not done: %.300q", t.EnvironmentID, line))
	return fmt.Sprintf("The sandbox kept git from writing a file, so that step was not done, whatever the exit code: %.300q. "+
		"If the task needs it, run just that step with require_escalated\n", line)
}

// describeLifetime corrects what the model may believe of a process that runs on.
func describeLifetime(t *terminal.Terminal, end *terminal.End) string {
	switch {
	case t.Detached() && (end == nil || end.Outlived):
		return fmt.Sprintf("Detached as job %s: it runs on after this conversation closes, and the user finds it with `agent-sidecar jobs`\n", t.JobID)
	case end != nil && end.Outlived:
		return "It left a process running in the background. " + mortalNote
	case end == nil && daemonizers().MatchString(t.Command):
		return mortalNote
	}
	return ""
}

// yieldOf returns the wait that the model has asked for, which may be over maxYield.
func yieldOf(ms float64, unset time.Duration) time.Duration {
	if ms == 0 {
		return unset
	}
	const noOverflow = 1e12
	return max(time.Duration(min(max(ms, 0), noOverflow))*time.Millisecond, minYield)
}
