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

// Review returns all that a turn's edits changed or, for "", those of the latest turn that made any.
func (s *Session) Review(ctx context.Context, turnID string) (thread.Review, error) {
	s.edits.mu.Lock()
	turn, err := s.editedTurn(turnID, func(*review.Turn) bool { return true })
	s.edits.mu.Unlock()
	if err != nil {
		return thread.Review{}, err
	}
	return turn.Review(ctx, machines{s}), nil
}

// ResolveHunks keeps or reverts hunks of a turn that is over.
func (s *Session) ResolveHunks(ctx context.Context, turnID string, hunks []int, state thread.HunkState) (thread.Review, error) {
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	turn, err := s.editedTurn(turnID, func(*review.Turn) bool { return true })
	if err != nil {
		return thread.Review{}, err
	}
	if s.State().ActiveTurnID == turn.ID {
		return thread.Review{}, thread.Errorf(thread.Busy, "that turn is still editing; wait for it, or interrupt it first")
	}
	if err := turn.Resolve(ctx, machines{s}, hunks, state); err != nil {
		return thread.Review{}, err
	}
	return turn.Review(ctx, machines{s}), nil
}

// Undo reverts the edits of a turn or, for "", of the latest that has any left.
func (s *Session) Undo(ctx context.Context, turnID string) (thread.Undo, error) {
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	if s.State().ActiveTurnID != "" {
		return thread.Undo{}, thread.Errorf(thread.Busy, "a turn is running; wait for it, or interrupt it first")
	}
	turn, err := s.editedTurn(turnID, func(turn *review.Turn) bool { return !turn.Undone() })
	if err != nil {
		return thread.Undo{}, err
	}
	return turn.Undo(ctx, machines{s}), nil
}

// editedTurn returns the edits of the turn with that id or, for "", the latest that suit.
func (s *Session) editedTurn(turnID string, suits func(*review.Turn) bool) (*review.Turn, error) {
	ids, err := s.edits.ledger.Turns()
	if err != nil {
		return nil, err
	}
	if turnID != "" {
		if !slices.Contains(ids, turnID) {
			if _, err := s.report(turnID); err != nil {
				return nil, err
			}
		}
		return s.edits.ledger.Turn(turnID)
	}
	for _, id := range ids {
		if turn, err := s.edits.ledger.Turn(id); err != nil || suits(turn) {
			return turn, err
		}
	}
	if len(ids) > 0 {
		return nil, thread.Errorf(thread.NotFound, "all the edits of this thread have been undone")
	}
	return nil, thread.Errorf(thread.NotFound, "the agent has edited no file in this thread")
}

// machines reaches files on the user's own behalf, so under no profile: what is
// put back was allowed when it was changed, and a commit follows no link.
type machines struct{ session *Session }

func (m machines) environment(origin review.Origin) (envs.Environment, error) {
	manager, id := m.session.version().Manager, origin.EnvironmentID
	env, ok := manager.Environment(id)
	if !ok {
		return nil, fmt.Errorf("the environment %q is no longer configured", id)
	} else if origin.Fingerprint != "" && origin.Fingerprint != manager.Fingerprint(id) {
		return nil, fmt.Errorf("the environment %q is reached another way than when it was changed, so it may be another machine; restore its entry first", id)
	}
	return env, nil
}

func (m machines) Read(ctx context.Context, origin review.Origin, paths []machine.Path) ([]machine.File, error) {
	env, err := m.environment(origin)
	if err != nil {
		return nil, err
	}
	return m.session.files(env).Read(ctx, paths, machine.MaxFileSize, sandbox.Unconfined())
}

func (m machines) Commit(ctx context.Context, origin review.Origin, set patch.Set) error {
	env, err := m.environment(origin)
	if err != nil {
		return err
	}
	return m.session.commitEdits(ctx, env, sandbox.Unconfined(), origin, set)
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
		return "", "", "", thread.Errorf(thread.NotFound, "the environment %q is not selected and configured for this thread", environmentID)
	}
	environments := v.Snapshot(s.withBuffers)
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
