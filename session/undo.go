package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/review"
	"agent-sidecar/session/settings"
)

// Review returns all that a turn changed or, for "", the latest turn that changed anything.
func (s *Session) Review(ctx context.Context, turnID string) (thread.Review, error) {
	s.recoverLosses(ctx, nil)
	s.edits.mu.Lock()
	turn, err := s.editedTurn(turnID)
	s.edits.mu.Unlock()
	if err != nil {
		return thread.Review{}, err
	}
	return turn.Review(ctx, machines{s})
}

// ReviewThread returns what is left of the changes of all turns, as if one had made them.
// With undecided, it leaves out those that the user has kept.
func (s *Session) ReviewThread(ctx context.Context, undecided bool) (thread.Review, error) {
	s.recoverLosses(ctx, nil)
	s.edits.mu.Lock()
	whole, err := s.edits.ledger.WholeThread(ctx, machines{s}, undecided)
	s.edits.mu.Unlock()
	if err != nil {
		return thread.Review{}, err
	}
	return whole.Review(ctx, machines{s})
}

// ResolveHunks keeps or reverts hunks of a turn that is over.
func (s *Session) ResolveHunks(ctx context.Context, turnID string, hunks []int, state thread.HunkState) (thread.Review, error) {
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	turn, err := s.editedTurn(turnID)
	if err != nil {
		return thread.Review{}, err
	}
	if s.State().ActiveTurnID == turn.ID {
		return thread.Review{}, review.ErrStillEditing
	}
	if err := turn.Resolve(ctx, machines{s}, hunks, state); err != nil {
		return thread.Review{}, err
	}
	return turn.Review(ctx, machines{s})
}

// ResolveThreadHunks is ResolveHunks for those of ReviewThread.
func (s *Session) ResolveThreadHunks(ctx context.Context, undecided bool, hunks []int, state thread.HunkState) (thread.Review, error) {
	s.edits.mu.Lock()
	whole, err := s.edits.ledger.WholeThread(ctx, machines{s}, undecided)
	if err == nil {
		err = whole.Resolve(ctx, machines{s}, hunks, state, s.State().ActiveTurnID)
	}
	s.edits.mu.Unlock()
	if err != nil {
		return thread.Review{}, err
	}
	return s.ReviewThread(ctx, undecided)
}

// Undo reverts the changes of a turn or, for "", of the latest that has not been undone.
// The files in overwrite get their earlier version even if they conflict.
func (s *Session) Undo(ctx context.Context, turnID string, overwrite []thread.FileRef) (thread.Undo, error) {
	return s.takeBack(ctx, func() (*review.Turn, error) {
		if turnID != "" {
			return s.editedTurn(turnID)
		}
		ids, err := s.ownTurns()
		if err != nil {
			return nil, err
		}
		return s.edits.ledger.NextToUndo(ctx, machines{s}, ids)
	}, func(turn *review.Turn) thread.Undo { return turn.Undo(ctx, machines{s}, overwrite) })
}

// Redo brings back what the latest undo reverted.
func (s *Session) Redo(ctx context.Context) (thread.Undo, error) {
	return s.takeBack(ctx, s.edits.ledger.NextToRedo, func(turn *review.Turn) thread.Undo { return turn.Redo(ctx, machines{s}) })
}

func (s *Session) takeBack(ctx context.Context, find func() (*review.Turn, error), act func(*review.Turn) thread.Undo) (thread.Undo, error) {
	release, err := s.holdTurns(ctx)
	if err != nil {
		return thread.Undo{}, err
	}
	defer release()
	s.recoverLosses(ctx, nil)
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	turn, err := find()
	if err != nil {
		return thread.Undo{}, err
	}
	undo := act(turn)
	s.showUndo(undo.Summary)
	return undo, nil
}

// holdTurns waits for the last turn to be wholly over, and has new ones refused. It refuses while one runs.
func (s *Session) holdTurns(ctx context.Context) (release func(), _ error) {
	s.takingBack.Lock()
	s.changing.Lock() // so that no turn is starting
	s.mu.Lock()
	latest, idle := s.latest, s.active == nil
	s.held = idle
	s.mu.Unlock()
	s.changing.Unlock()
	release = func() {
		s.mu.Lock()
		s.held = false
		s.mu.Unlock()
		s.takingBack.Unlock()
	}
	if !idle {
		release()
		return nil, thread.Errorf(thread.Busy, "a turn is running; wait for it, or interrupt it first")
	}
	if latest != nil {
		select {
		case <-latest.done:
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	return release, nil
}

// showUndo puts a summary in the transcript. An item needs a running turn, so it gets one of its own, with no rules.
func (s *Session) showUndo(summary string) {
	ref, outcome := thread.TurnRef{ThreadID: s.id, TurnID: thread.NewID()}, thread.Outcome{Status: thread.Completed}
	s.prepareRollout()
	s.events.Publish(thread.TurnStarted{TurnRef: ref})
	s.events.Show(ref, thread.Item{Type: thread.Undone, Text: summary}).Finish(nil)
	_ = s.recordOutcome(ref.TurnID, outcome) // a failed write waits, as in record
	s.events.Publish(thread.TurnCompleted{TurnRef: ref, Outcome: outcome})
}

// ownTurns returns the turns that ran in this thread, oldest first.
func (s *Session) ownTurns() ([]string, error) {
	if !s.rollout.Begun() {
		return nil, nil
	}
	ids, err := s.host.store.OwnTurns(s.id)
	if err != nil && !isNotFound(err) {
		return nil, err
	}
	// The log may lack some, as on a full disk.
	edited, err := s.edits.ledger.Turns()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil && !slices.Contains(ids, s.latest.Ref.TurnID) {
		ids = append(ids, s.latest.Ref.TurnID)
	}
	return withMissing(ids, edited), err
}

// withMissing adds to ids, each in its place, those of latestFirst that it lacks.
func withMissing(ids, latestFirst []string) []string {
	next := len(ids)
	for _, id := range latestFirst {
		if i := slices.Index(ids, id); i >= 0 {
			next = i
		} else {
			ids = slices.Insert(ids, next, id)
		}
	}
	return ids
}

// editedTurn returns the edits of the turn with that id or, for "", of the latest that has any.
func (s *Session) editedTurn(turnID string) (*review.Turn, error) {
	ids, err := s.edits.ledger.Turns()
	switch {
	case err != nil:
		return nil, err
	case turnID == "" && len(ids) == 0:
		return nil, thread.Errorf(thread.NotFound, "the agent has edited no file in this thread")
	case turnID == "":
		turnID = ids[0]
	case !slices.Contains(ids, turnID):
		if _, err := s.report(turnID); err != nil {
			return nil, err
		}
		if own, err := s.ownTurns(); err == nil && !slices.Contains(own, turnID) {
			return nil, thread.Errorf(thread.NotFound, "that turn ran in the thread that this one is a fork of, which alone has its changes")
		}
	}
	return s.edits.ledger.Turn(turnID)
}

// machines reaches files on the user's own behalf, so under no profile: what is
// put back was allowed when it was changed, and a commit follows no link.
type machines struct{ session *Session }

func (m machines) environment(origin review.Origin) (envs.Environment, error) {
	manager, id := m.session.version().Manager, origin.EnvironmentID
	env, ok := manager.Environment(id)
	if !ok {
		return nil, fmt.Errorf("the machine %q is no longer configured", id)
	} else if origin.Fingerprint != "" && origin.Fingerprint != manager.Fingerprint(id) {
		return nil, fmt.Errorf("the machine %q is reached another way than when it was changed, so its id may now lead to a different machine; restore its entry first", id)
	}
	return env, nil
}

func (m machines) Read(ctx context.Context, origin review.Origin, paths []machine.Path) ([]machine.File, error) {
	env, err := m.environment(origin)
	if err != nil {
		return nil, err
	}
	var files []machine.File
	err = unlessSilent(ctx, env, func(ctx context.Context) (err error) {
		files, err = m.session.files(env).Read(ctx, paths, machine.MaxFileSize, sandbox.Unconfined())
		return err
	})
	return files, err
}

func (m machines) Commit(ctx context.Context, origin review.Origin, set patch.Set) error {
	env, err := m.environment(origin)
	if err != nil {
		return err
	}
	err = m.session.commitEdits(ctx, env, sandbox.Unconfined(), origin, set)
	if err == nil && env.ID() == thread.LocalID {
		m.session.syncMirrors(ctx)
	}
	return err
}

func (m machines) Rearrange(ctx context.Context, origin review.Origin, changes []machine.LayoutChange) ([]error, error) {
	env, err := m.environment(origin)
	if err != nil {
		return nil, err
	}
	if err := answers(ctx, env); err != nil {
		return nil, err
	}
	return env.Files().Rearrange(ctx, changes, sandbox.Unconfined())
}

// ReadFile returns the text of a file on a selected machine or, for "", on the
// primary. name is a file URI, or a path from that machine's cwd.
func (s *Session) ReadFile(ctx context.Context, environmentID, name string) (id string, path machine.Path, text string, err error) {
	v := s.version()
	if environmentID == "" {
		environmentID, _ = v.PrimaryID()
	}
	selection, selected := settings.Find(v.Settings.Environments, environmentID)
	if !selected || !settings.HasRules(selection) {
		return "", "", "", thread.Errorf(thread.NotFound, "the machine %q is not selected and configured for this thread", environmentID)
	}
	environments := s.mirrored(v, v.Snapshot(s.withBuffers), nil)
	info, err := environments.Environment(selection.EnvironmentID).Info(ctx)
	if err != nil {
		return "", "", "", err
	}
	place := environments.Place(selection, info)
	if path = place.Resolve(name); strings.HasPrefix(name, "file:") {
		if path, err = machine.ParseURI(name); err != nil {
			return "", "", "", thread.Errorf(thread.BadRequest, "%w", err)
		}
	}
	data, err := place.ReadFile(ctx, path, review.MaxText)
	if err != nil {
		return "", "", "", thread.Errorf(thread.NotFound, "%w", err)
	}
	return place.ID, path, review.Text(data), nil
}
