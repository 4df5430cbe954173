package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
	"agent-sidecar/session/worktree"
)

// StartInWorktree is Start for a thread that works in a git checkout of its own.
func (h *Host) StartInWorktree(ctx context.Context, workspace machine.Path, update thread.Update) (*Session, error) {
	initial, err := h.initialSettings(workspace, update)
	if err != nil {
		return nil, err
	}
	id := thread.NewID()
	if initial, err = h.intoWorktree(ctx, id, initial); err != nil {
		return nil, refuse(err)
	}
	return h.create(id, initial)
}

// intoWorktree makes a worktree, and returns settings that work there in place of the local cwd.
func (h *Host) intoWorktree(ctx context.Context, name string, v settings.Version) (settings.Version, error) {
	selections := slices.Clone(v.Settings.Environments)
	if primary, err := v.PrimaryID(); err != nil {
		return v, err
	} else if primary != thread.LocalID {
		return v, fmt.Errorf("a worktree is made on local only, and this would work on %s; select local first, or use a folder of its own there", primary)
	} else if len(selections[0].Config.WorkspaceRoots) > 0 {
		return v, errors.New("a worktree would lie outside the workspace_roots of local")
	}
	info, err := h.own.Info(ctx)
	if err != nil {
		return v, err
	}
	before := v.Snapshot(func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem { return disk }).Place(selections[0], info)
	hidden := before.Profile.Resolve()
	w, cwd, err := h.worktrees.Create(ctx, name, before.Cwd, func(file machine.Path) bool { return hidden.CheckRead(file) != nil })
	if err != nil {
		return v, err
	}
	h.AddWorkspace(w.Top)
	selections[0] = selections[0].In(string(cwd))
	selections[0].WorkspaceRoots = []machine.Path{w.Top}
	// A mirror follows the user's own folder, and must not be given another's files.
	selections = slices.DeleteFunc(selections, func(s thread.Selection) bool { return s.Mirror })
	roots := slices.DeleteFunc(slices.Clone(v.Settings.ExtraRoots), func(root thread.FileRef) bool {
		return root.EnvironmentID == thread.LocalID && w.Origin.Contains(root.URI)
	})
	next, err := v.Apply(v.Setup, settings.Change{Update: thread.Update{Environments: &selections, ExtraRoots: &roots}})
	if err != nil {
		return v, errors.Join(err, w.Remove(ctx, h.readUnconfined))
	}
	return next, nil
}

// worktreeName returns the name of the worktree that these settings work in, if they do.
func (h *Host) worktreeName(v settings.Version) string {
	local, _ := settings.Find(v.Settings.Environments, thread.LocalID)
	return h.worktrees.NameOf(local.Cwd)
}

func (h *Host) readUnconfined(ctx context.Context, paths []machine.Path) ([]machine.File, error) {
	return h.own.Files().Read(ctx, paths, machine.MaxFileSize, sandbox.Unconfined())
}

// Worktrees describes all that there are.
func (h *Host) Worktrees(ctx context.Context) (all []thread.Worktree, err error) {
	for _, name := range h.worktrees.Names() {
		w, failure := h.worktrees.Open(name)
		if err = errors.Join(err, failure); failure != nil {
			continue
		}
		described := thread.Worktree{ThreadID: name, Path: w.Top, Origin: w.Origin}
		if described.Unmerged, failure = w.Unmerged(ctx, h.readUnconfined); failure != nil {
			described.Unmerged = "an unknown state: " + failure.Error()
		}
		all = append(all, described)
	}
	return all, err
}

// RemoveWorktree removes the worktree of a thread, unless it has unmerged work. It fails with fs.ErrNotExist if there is none.
func (h *Host) RemoveWorktree(ctx context.Context, threadID string) error {
	w, err := h.worktrees.Open(threadID)
	if err != nil {
		return err
	}
	return w.Remove(ctx, h.readUnconfined)
}

// dropWorktree is RemoveWorktree for a thread that has ended. It returns what to tell the user if that stays.
func (h *Host) dropWorktree(threadID string) (notice string) {
	if err := h.RemoveWorktree(context.Background(), threadID); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return termtext.Capitalised(err.Error()) + "."
	}
	return ""
}

// ApplyWorktree starts a turn that brings the worktree's changes into the folder that it was made from, and returns its id.
func (s *Session) ApplyWorktree(prompt Prompt) (string, error) {
	w, err := s.host.worktrees.Open(s.host.worktreeName(s.version()))
	if errors.Is(err, fs.ErrNotExist) {
		return "", thread.Errorf(thread.BadRequest, "this thread has no worktree")
	} else if err != nil {
		return "", refuse(err)
	}
	return s.start(request{Prompt: prompt, job: func(ctx context.Context, t *turnContext) error {
		step := t.captureStep(ctx)
		place, err := step.Place(ctx, thread.LocalID)
		if err != nil {
			return err
		}
		place = t.Environments.Opened(place, settings.Openings{Roots: []machine.Path{w.Origin}})
		apply := &tool.Tool{Prepare: func(ctx context.Context, call *tool.Call) (tool.Plan, error) {
			return planApply(ctx, call, place, w, true)
		}}
		if result, err := step.runCall(ctx, apply, step.newCall(&model.Entry{Name: "apply_worktree", Text: "{}"})); err != nil {
			return errors.New(result.Text)
		}
		return nil
	}})
}

// planApply brings all of a worktree's changed files back, or none.
func planApply(ctx context.Context, call *tool.Call, place *envs.Place, w *worktree.Worktree, byUser bool) (tool.Plan, error) {
	changes, err := w.Changes(ctx, func(ctx context.Context, paths []machine.Path) ([]machine.File, error) {
		return place.Files.Read(ctx, paths, machine.MaxFileSize, place.Profile)
	})
	switch {
	case err != nil:
		return tool.Plan{}, fmt.Errorf("nothing was brought back: %w", err)
	case len(changes.Conflicts) > 0:
		return tool.Plan{}, fmt.Errorf("nothing was brought back, because these have changed both in %s and in %s, and cannot be merged: %.2000s",
			w.Top, w.Origin, strings.Join(changes.Conflicts, ", "))
	case len(changes.Set) == 0 && changes.LeftBehind() != "":
		return tool.Plan{}, fmt.Errorf("nothing was brought back, because all that is left in %s is %s", w.Top, changes.LeftBehind())
	case len(changes.Set) == 0:
		return tool.Plan{}, fmt.Errorf("the worktree has no change that %s lacks", w.Origin)
	}
	plan := tool.PlanSet(call, place, sandbox.FollowLinks(w.Top), w.Origin, changes.Set, byUser)
	commit := plan.Run
	plan.Run = func(ctx context.Context, grant tool.Grant) (tool.Result, error) {
		result, err := commit(ctx, grant)
		if err == nil && grant.Hunks == nil {
			_ = changes.Applied() // without the note, a later change of the same lines is a conflict
		}
		if left := changes.LeftBehind(); err == nil && left != "" {
			notice := fmt.Sprintf("Not all was brought back: %s has %s.", w.Top, left)
			call.Warn(notice)
			result.Text += notice
		}
		return result, err
	}
	return plan, nil
}
