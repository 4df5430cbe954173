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
	"agent-sidecar/session/model"
	"agent-sidecar/session/review"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/tool"
)

// A bufferHost is an Editor that may hold unsaved text for this machine's files.
type bufferHost interface {
	// OverlayBuffers returns disk with that text in place of what is saved.
	OverlayBuffers(threadID string, disk envs.ExecutorFileSystem) envs.ExecutorFileSystem
}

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

func (s *Session) withBuffers(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem {
	if editor, ok := s.host.editor.(bufferHost); ok {
		return editor.OverlayBuffers(s.id, disk)
	}
	return disk
}

// Commit is tool.Scope.Commit.
func (c *callScope) Commit(ctx context.Context, grant tool.Grant, origin review.Origin, set patch.Set) error {
	t, s := c.step.turn, c.step.turn.session
	t.expectDiagnostics(ctx, origin, set)
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	return s.edits.ledger.Record(t.id, origin, set, func() error {
		return s.commitEdits(ctx, grant.Env, grant.Profile, origin, set)
	})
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
	s.out.send(thread.FilesChanged{ThreadID: s.id, EnvironmentID: env.ID(), URIs: uris})
	return err
}

// noteEffects makes run put on record an action whose effects undo cannot take back.
func (t *turnContext) noteEffects(action tool.Action, run func(tool.Grant) error) func(tool.Grant) error {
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
	}
	return func(grant tool.Grant) error {
		if what != "" {
			t.session.edits.ledger.Ran(t.id, what)
			what = "" // a retry outside the sandbox is the same command
		}
		return run(grant)
	}
}

// fileNews returns what has happened to files that the model could not see from its calls.
func (st *stepContext) fileNews(ctx context.Context) (entries []*model.Entry) {
	s := st.turn.session
	tell := func(topic string, lines []string) {
		if len(lines) > 0 {
			entries = append(entries, &model.Entry{Kind: model.Context, Text: element(topic, strings.Join(lines, "\n"))})
		}
	}
	var repairs []string
	for _, site := range st.sites {
		found := site.env.Files().Repairs()
		if site.EnvironmentID == thread.LocalID {
			found = slices.Concat(found, s.host.ownFiles.Repairs())
		}
		for _, repair := range found {
			repairs = append(repairs, site.EnvironmentID+": "+repair)
			s.warn(repairs[len(repairs)-1])
		}
	}
	tell("interrupted_edits", repairs)
	tell("user_review", s.edits.ledger.Untold())
	tell("new_diagnostics", st.turn.newDiagnostics(ctx))
	return entries
}
