package session

import (
	"fmt"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

const (
	// maxNamedTakebacks is how many files one message names.
	maxNamedTakebacks = 10
	// maxUntoldTakebacks bounds the messages that wait for the model's next step.
	maxUntoldTakebacks = 20
	takebackAdvice     = "A command in the sandbox may not leave anything that the user's tools run by themselves. Do not try another way round. " +
		"If the task needs it, write the file with a file tool or run the command with sandbox_permissions set to require_escalated. Both ask the user."
)

// takebacks holds what the model has yet to hear of files that a machine has taken back.
type takebacks struct {
	mu     sync.Mutex
	untold []string
}

func (t *takebacks) add(message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.untold) < maxUntoldTakebacks {
		t.untold = append(t.untold, message)
	}
}

func (t *takebacks) take() (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.untold) == 0 {
		return nil
	}
	lines, t.untold = t.untold, nil
	return append(lines, takebackAdvice)
}

func (c *watchedCommand) TakenBack(files []machine.Takeback) {
	c.machine.session.tellTakebacks(c.machine.env.ID(), c.place.Cwd, files)
}

func (s *Session) tellTakebacks(id string, cwd machine.Path, files []machine.Takeback) {
	var text strings.Builder
	var uris []machine.Path
	for i, file := range files {
		if uris = append(uris, file.Path); i < maxNamedTakebacks {
			text.WriteString(describeTakeback(file, id, cwd))
		}
	}
	if more := len(files) - maxNamedTakebacks; more > 0 {
		fmt.Fprintf(&text, "So were at least %d more files, which are kept beside those. ", more)
	}
	s.checkpoints.takebacks.add(strings.TrimSpace(text.String()))
	s.warn(text.String() + "If you want it, move it back, or have the agent write it with your approval.")
	s.events.Publish(thread.FilesChanged{ThreadID: s.id, EnvironmentID: id, URIs: uris})
}

func describeTakeback(file machine.Takeback, environmentID string, cwd machine.Path) string {
	what := fmt.Sprintf("%q on %s was written while a sandboxed command ran, and %s", file.Path.RelativeTo(cwd), environmentID, file.Reason)
	text := fmt.Sprintf("%s. It was taken back, and is kept as %q. ", what, file.KeptAt)
	if file.KeptAt == "" {
		text = what + ". It could NOT be taken back, so check it now. "
	}
	if file.Failure != "" {
		text += fmt.Sprintf("There was an error: %s. ", file.Failure)
	}
	if file.Stopped {
		text += "It kept coming back, so the command was stopped. "
	}
	return text
}
