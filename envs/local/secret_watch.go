package local

import (
	"context"
	"errors"
	"slices"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// searchDelay is how long after a process's output the search for secrets follows.
const searchDelay = 100 * time.Millisecond

// A watchedProcess also reports the secrets in files, since it may have written one and
// then printed it. It searches after output: soon, and in any case before it reports the exit.
type watchedProcess struct {
	*process
	machine *Machine
	search  envs.SecretSearch
	profile sandbox.Profile

	reported map[secret.Value]bool
	due      time.Time     // of the next search; zero if no output awaits one
	exit     *machine.Exit // held back until the last search has been reported
}

func (l *Machine) watchSecrets(p *process, roots []machine.Path, profile sandbox.Profile) envs.Process {
	if len(roots) == 0 {
		return p
	}
	search := envs.SecretSearch{Roots: roots, Folders: envs.QuickSearch}
	return &watchedProcess{process: p, machine: l, search: search, profile: profile, reported: map[secret.Value]bool{}}
}

func (w *watchedProcess) Next(ctx context.Context) (machine.Event, error) {
	for {
		if !w.due.IsZero() && (w.exit != nil || !time.Now().Before(w.due)) {
			if found := w.newSecrets(ctx); len(found) > 0 {
				return machine.Event{Secrets: found}, nil
			}
		}
		if exit := w.exit; exit != nil {
			w.exit = nil
			return machine.Event{Exit: exit}, nil
		}
		switch event, err := w.nextUntilDue(ctx); {
		case event.Exit != nil:
			w.exit = event.Exit
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		default:
			if len(event.Data) > 0 && w.due.IsZero() {
				w.due = time.Now().Add(searchDelay)
			}
			return event, err
		}
	}
}

func (w *watchedProcess) nextUntilDue(ctx context.Context) (machine.Event, error) {
	if w.due.IsZero() {
		return w.process.Next(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, w.due)
	defer cancel()
	return w.process.Next(ctx)
}

func (w *watchedProcess) newSecrets(ctx context.Context) []secret.Value {
	w.due = time.Time{}
	found, _ := w.machine.Secrets(ctx, w.search, w.profile) // the turn's full search reports a failure
	found = slices.DeleteFunc(found, func(value secret.Value) bool { return w.reported[value] })
	for _, value := range found {
		w.reported[value] = true
	}
	return found
}
