package session

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/review"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/tool"
)

// edits is what a Session keeps about changes to files.
type edits struct {
	// mu is held through an edit, a review or an undo, each of which must see the others whole.
	mu     sync.Mutex
	ledger *review.Ledger
}

func newLedger(store rollout.Store, threadID string) *review.Ledger {
	dir, _ := store.Dir(threadID) // the id of an open thread is valid
	return review.NewLedger(filepath.Join(dir, "edits"))
}

// files returns an environment's files as the user sees them. The editor's
// buffers belong to this machine: the same path on another is another file.
func (s *Session) files(env envs.Environment) envs.ExecutorFileSystem {
	if env.ID() == thread.LocalID {
		return s.withBuffers(env.Files())
	}
	return env.Files()
}

// commitEdit is tool.Call.Commit.
func (t *turnContext) commitEdit(ctx context.Context, grant tool.Grant, origin review.Origin, set patch.Set) error {
	t.expectDiagnostics(ctx, origin, set)
	t = t.owner
	s := t.session
	watched := s.watchedMachine(grant.Env)
	s.recoverLosses(ctx, grant.Env)
	watched.catchUp(ctx) // what running commands have done comes before this edit
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	err := s.edits.ledger.Record(t.Ref.TurnID, origin, set, func() error {
		return s.commitEdits(ctx, grant.Env, grant.Profile, origin, set)
	})
	if err == nil {
		watched.order.note(t.Ref.TurnID, set)
	}
	return err
}

func (s *Session) commitEdits(ctx context.Context, env envs.Environment, profile sandbox.Profile, origin review.Origin, set patch.Set) error {
	err := s.files(env).Commit(ctx, set.Changes(), profile)
	if err != nil && !errors.Is(err, machine.ErrUncertain) {
		return err
	}
	var uris []machine.Path
	for _, path := range set.Paths() {
		uris = append(uris, origin.Known(path))
	}
	s.events.Publish(thread.FilesChanged{ThreadID: s.id, EnvironmentID: env.ID(), URIs: uris})
	return err
}

// noteEffects puts on record an action whose effects undo cannot take back.
func (t *turnContext) noteEffects(action tool.Action) {
	var what string
	switch a := action.(type) {
	case tool.RunCommand:
		what = a.Script
	case tool.TypeInput:
		what = strings.TrimSpace(a.Text)
	case tool.CallMCP:
		if !a.ReadOnly {
			what = a.Server + ": " + a.Tool
		}
	case tool.CallEditor:
		if !a.ReadOnly {
			what = a.Tool
		}
	}
	if what != "" {
		t.session.edits.ledger.Ran(t.Ref.TurnID, what)
	}
}

// fileNews returns what has happened to files that the model could not see from its calls.
func (st *stepContext) fileNews(ctx context.Context) (entries []*model.Entry) {
	s := st.turn.session
	tell := func(topic string, lines []string) {
		if len(lines) > 0 {
			entries = append(entries, &model.Entry{Kind: model.Context, Text: history.Element(topic, strings.Join(lines, "\n"))})
		}
	}
	var repairs []string
	for _, selected := range st.environments {
		found := selected.env.Files().Repairs()
		if selected.EnvironmentID == thread.LocalID {
			found = slices.Concat(found, s.host.own.Files().Repairs())
		}
		for _, repair := range found {
			repairs = append(repairs, selected.EnvironmentID+": "+repair)
			s.warn(repairs[len(repairs)-1])
		}
	}
	tell("interrupted_edits", repairs)
	tell("taken_back", s.checkpoints.takebacks.take())
	tell("user_review", s.edits.ledger.Untold())
	tell("new_diagnostics", st.turn.newDiagnostics(ctx))
	return entries
}
