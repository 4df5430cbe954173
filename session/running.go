package session

// This file holds what the model is told of commands that may still be running.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/terminal"
)

// describeTerminals lists what earlier turns left running. This turn's are in its results.
func (st *stepContext) describeTerminals() string {
	var lines []string
	terminals := st.turn.session.terminals
	own := terminals.StartedIn(st.turn.Ref.TurnID)
	for _, live := range terminals.List() {
		if t, untold := terminals.Untold(live.TerminalID); untold && !slices.Contains(own, t) {
			where := live.EnvironmentID
			if t.Detached() {
				where += ", detached"
			}
			lines = append(lines, fmt.Sprintf("- session ID %d on %s: %.200s", live.TerminalID, where, history.Escape(live.Command)))
		}
	}
	return strings.Join(lines, "\n")
}

// How much of an ended command's output the model gets unasked.
const (
	endingLines = 30
	endingBytes = 3 << 10
)

// commandNews tells of the commands that have ended since the last step, so that the model need not poll.
func (st *stepContext) commandNews(ctx context.Context) (entries []*model.Entry) {
	s := st.turn.session
	s.awaitResumedJobs(ctx)
	st.turn.fetchJobResults(ctx)
	for _, ending := range s.terminals.Endings() {
		lines := slices.Collect(strings.Lines(s.secrets.Mask(ending.Text))) // a cut secret could not be masked
		last := termtext.Shorten(strings.Join(lines[max(len(lines)-endingLines, 0):], ""), endingBytes)
		text := fmt.Sprintf("Session ID %d on %s %s: %.200s\n%sLast output (write_stdin returns what you have not read):\n%s",
			ending.TerminalID, ending.EnvironmentID, describeEnd(ending.End), s.secrets.Mask(ending.Command), ending.Changed, last)
		entries = append(entries, &model.Entry{Kind: model.Context, Text: history.Element("command_ended", text)})
	}
	return entries
}

func describeEnd(end terminal.End) string {
	switch {
	case end.Err != nil:
		return fmt.Sprintf("has an unknown outcome (%v)", end.Err)
	case end.Exit.Signal != "":
		return "was killed by " + end.Exit.Signal
	case end.Outlived:
		return fmt.Sprintf("exited with code %d, and left a process in the background", end.Exit.Code)
	}
	return fmt.Sprintf("exited with code %d", end.Exit.Code)
}

func (t *turnContext) describeLifetime() string {
	if !t.last {
		return ""
	}
	return "The conversation closes after this turn. When you give your final answer, every command that is still running is ended, " +
		"with all that it started, and forwarded ports close. Wait for work that must finish, and do not say that a server has been left running. " +
		"Only a command that was started with detach runs on."
}

// interruptedNote follows a turn whose terminals have been told to stop.
func (s *Session) interruptedNote(stopped []*terminal.Terminal) string {
	lines := []string{"The user stopped this turn, and with it the commands that it had started. Their work may be half done."}
	for _, t := range stopped {
		if _, err := s.terminals.Live(t.TerminalID); err == nil && t.Detached() {
			lines = append(lines, fmt.Sprintf("Session ID %d on %s is detached, and was not stopped: %.200s", t.TerminalID, t.EnvironmentID, history.Escape(t.Command)))
		} else if err == nil {
			lines = append(lines, fmt.Sprintf("Session ID %d may run on until %s answers again: %.200s", t.TerminalID, t.EnvironmentID, history.Escape(t.Command)))
		}
	}
	return "<turn_interrupted>" + strings.Join(lines, "\n") + "</turn_interrupted>"
}

// reopenedNote says what has become of a stored thread's commands, or nothing if it had none.
// Local ones end with their sidecar, however that ends. An executor waits for it to come back.
func reopenedNote(header rollout.Header, restored rollout.Restored, hasJobs bool) string {
	forked := header.ForkedFrom != ""
	var unended []string
	for _, record := range restored.Unended[:min(len(restored.Unended), terminal.MaxLive)] {
		item := record.Item
		line := fmt.Sprintf("\n- on %s, at %s: %.200s", item.EnvironmentID, record.At.Format(time.RFC3339), history.Escape(item.Command.Line))
		told := slices.ContainsFunc(restored.History, func(e *model.Entry) bool { return e.Kind == model.Context && strings.Contains(e.Text, line) })
		if !told && (forked || item.EnvironmentID != thread.LocalID && !item.Command.Detached) {
			unended = append(unended, line)
		}
	}
	if len(unended) == 0 && !hasJobs && !slices.ContainsFunc(restored.History, func(e *model.Entry) bool { return e.Kind == model.Call || history.IsSummary(e) }) {
		return ""
	}

	note := "This conversation was closed and has been opened again. No earlier session ID is valid. "
	if forked {
		note += "It is a copy of another, whose commands run on for as long as that is open."
	} else {
		note += "The earlier commands on local have ended. After a crash or a lost link, those on other machines run on for a while, " +
			"and so does what they left in the background."
	}
	if hasJobs {
		note += " Detached commands are the exception: they have run on, and keep their session IDs. Their output is read again from the oldest that was kept."
	}
	if len(unended) > 0 {
		note += "\nThese were not seen to end, and may still be running. Check, with ps for example, before you start one again:" + strings.Join(unended, "")
	}
	return history.Element("thread_reopened", note)
}
