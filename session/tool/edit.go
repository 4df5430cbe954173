package tool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/review"
)

const unsavedNote = "%s has unsaved changes in the user's editor, and %s. Commands still see the file on disk, until the user saves.\n"

// edit is the one path by which tools change files: read, plan, show, pass the
// gate, commit. It returns what to tell the model.
func edit(ctx context.Context, call *Call, place *Place, dir machine.Path, request patch.Request) (string, error) {
	item := call.Show(thread.Item{Type: thread.FileChanges, EnvironmentID: place.ID})
	files, err := place.Files.Read(ctx, append(request.Paths(dir), place.Cwd), machine.MaxFileSize, place.Profile)
	if err != nil {
		return "", unchanged(err)
	}
	origin := review.Origin{EnvironmentID: place.ID, Cwd: place.Cwd, ResolvedCwd: place.Cwd}
	if cwd := files[len(files)-1]; cwd.Err == nil {
		origin.ResolvedCwd = cwd.Resolved
	}
	set, err := planMasked(call, request, dir, files)
	if err != nil || len(set) == 0 {
		return set.Summary(origin.ResolvedCwd), unchanged(err)
	}
	proposal := review.Propose(origin, set)
	changes := proposal.Changes()
	item.Update(func(it *thread.Item) { it.Changes = review.Brief(changes) })

	var declined []string
	err = call.Gate(ctx, EditFiles{Place: place, Changes: changes, Paths: set.Paths()}, func(grant Grant) (err error) {
		if grant.Hunks != nil {
			if set, declined, err = proposal.Select(grant.Hunks); err != nil {
				return unchanged(err)
			} else if len(set) == 0 {
				return &Refusal{Reason: "The user declined every hunk of this edit."}
			}
			item.Update(func(it *thread.Item) { it.Changes = review.Brief(review.Propose(origin, set).Changes()) })
		}
		return unchanged(call.Commit(ctx, grant, origin, set))
	})
	if err != nil {
		return "", err
	}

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
	return termtext.Shorten(strings.Join(report, ""), MaxOutput), nil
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
