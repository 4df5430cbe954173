package tool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/review"
)

const unsavedNote = "%s has unsaved changes in the user's editor, and %s. Commands still see the file on disk, until the user saves.\n"

// planEdit is the one path by which tools change files: read, plan, show and, once
// that is allowed, commit. frame puts the report into the form that its tool has.
func planEdit(ctx context.Context, call *Call, place *envs.Place, dir machine.Path, request patch.Request, frame func(report string) string) (Plan, error) {
	item := call.Card.Show(thread.Item{Type: thread.FileChanges, EnvironmentID: place.ID})
	files, err := place.Files.Read(ctx, append(request.Paths(dir), place.Cwd), machine.MaxFileSize, place.Profile)
	if err != nil {
		return Plan{}, unchanged(err)
	}
	origin := review.Origin{EnvironmentID: place.ID, Fingerprint: place.Fingerprint, Cwd: place.Cwd, ResolvedCwd: place.Cwd}
	if cwd := files[len(files)-1]; cwd.Err == nil {
		origin.ResolvedCwd = cwd.Resolved
	}
	set, err := planMasked(call, request, dir, files)
	if missing, ok := errors.AsType[patch.MissingError](err); ok {
		err = withNearestName(ctx, place, missing.Path, err)
	}
	if err != nil {
		return Plan{}, unchanged(err)
	} else if len(set) == 0 {
		return Plan{Result: Result{Text: frame(set.Summary(origin.ResolvedCwd))}}, nil
	}
	return propose(call, item, place, origin, set, func(made patch.Set, declined []string) string {
		return frame(reportEdit(origin, made, files, declined))
	}), nil
}

// PlanSet is planEdit for the edits that bring a worktree's changes back into the folder top.
func PlanSet(call *Call, place *envs.Place, worktree, top machine.Path, set patch.Set, byUser bool) Plan {
	item := call.Card.Show(thread.Item{Type: thread.FileChanges, EnvironmentID: place.ID})
	origin := review.Origin{EnvironmentID: place.ID, Fingerprint: place.Fingerprint, Cwd: top, ResolvedCwd: top, Worktree: worktree}
	plan := propose(call, item, place, origin, set, func(made patch.Set, declined []string) string { return reportEdit(origin, made, nil, declined) })
	action := plan.Action.(EditFiles)
	action.ByUser = byUser
	return Plan{Action: action, Run: plan.Run}
}

func propose(call *Call, item *feed.Item, place *envs.Place, origin review.Origin, set patch.Set, report func(made patch.Set, declined []string) string) Plan {
	proposal := review.Propose(origin, set)
	changes := proposal.Changes()
	item.Update(func(it *thread.Item) { it.Changes = review.Brief(changes) })

	return Plan{Action: EditFiles{Place: place, Changes: changes, Paths: set.Paths()}, Run: func(ctx context.Context, grant Grant) (_ Result, err error) {
		var declined []string
		if grant.Hunks != nil {
			if set, declined, err = proposal.Select(grant.Hunks); err != nil {
				return Result{}, unchanged(err)
			} else if len(set) == 0 {
				return Result{}, &Refusal{Reason: "The user declined every hunk of this edit."}
			}
			item.Update(func(it *thread.Item) { it.Changes = review.Brief(review.Propose(origin, set).Changes()) })
		}
		if err := call.Commit(ctx, grant, origin, set); err != nil {
			return Result{}, unchanged(err)
		}
		return Result{Text: report(set, declined)}, nil
	}}
}

func reportEdit(origin review.Origin, set patch.Set, files []machine.File, declined []string) string {
	report := []string{set.Summary(origin.ResolvedCwd)}
	for _, file := range files {
		if file.Unsaved && slices.Contains(set.Paths(), file.Resolved) {
			report = append(report, fmt.Sprintf(unsavedNote, origin.Name(file.Resolved), "was edited there"))
		}
	}
	if len(declined) > 0 {
		report = append(report, "The user accepted only part of this edit. These hunks were declined and NOT applied:\n")
		report = append(report, declined...)
	}
	return termtext.Shorten(strings.Join(report, ""), MaxOutput)
}

// unchanged adds to an edit's failure how the files stand.
func unchanged(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, machine.ErrUncertain):
		return fmt.Errorf("%w\nRead those files before you edit them again", err)
	case errors.Is(err, machine.ErrConflict):
		return fmt.Errorf("%w\nNo file was changed. Read it again, and redo the edit if it is still wanted", err)
	default:
		return fmt.Errorf("%w\nNo file was changed", err)
	}
}
