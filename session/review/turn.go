package review

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// maxReview is the most that one message to an editor holds.
const maxReview = 64 << 20

// A Turn is all that one turn changed, and what the user had made of it when it was read.
// It serves for one action: read it again for the next.
type Turn struct {
	ID       string
	ledger   *Ledger
	trails   []*trail
	commands []string
	gaps     []thread.Gap
	madeDirs map[location]bool
	layout   layout
	// rearranged is what a review shows of the layout.
	rearranged []thread.LayoutChange
	// expired means that its versions have been removed, so that it has no trails.
	expired bool

	standing standing
	marks    map[int]mark // by the id of a part
	// writers has, once it is needed, the turns that changed each file, in order.
	writers map[location][]string
}

// Machines reaches the files of an environment as the user sees them.
type Machines interface {
	Read(ctx context.Context, origin Origin, paths []machine.Path) ([]machine.File, error)
	Commit(ctx context.Context, origin Origin, set patch.Set) error
	Rearrange(ctx context.Context, origin Origin, changes []machine.LayoutChange) ([]error, error)
}

// Turns returns the ids of the turns that have something to review, the latest first.
func (l *Ledger) Turns() ([]string, error) {
	records, err := l.records()
	turns, rewound := byTurn(records), rewoundIn(records)
	var ids []string
	for _, r := range records {
		if r.edited() || len(r.Gaps) > 0 || r.Lost != "" {
			ids = append(ids, r.TurnID)
		}
	}
	ids = slices.DeleteFunc(distinct(ids), func(id string) bool {
		return rewound[id] && (standingOf(turns[id]).passed || !slices.ContainsFunc(turns[id], record.edited))
	})
	slices.Reverse(ids)
	return ids, err
}

// Turn returns the edits of a turn, which may be none.
func (l *Ledger) Turn(id string) (*Turn, error) {
	records, err := l.records()
	if err != nil {
		return nil, err
	}
	return l.turn(id, byTurn(records)[id])
}

func (l *Ledger) turn(id string, records []record) (*Turn, error) {
	t := &Turn{ID: id, ledger: l, madeDirs: map[location]bool{}, standing: standingOf(records), marks: map[int]mark{}}
	t.layout.folders = map[location]*folder{}
	var files tracker
	for _, r := range records {
		steps := make([]step, len(r.Edits))
		for i, e := range r.Edits {
			steps[i] = step{storedEdit: e, read: l.versions.read, byCommand: r.ByCommand}
			for n, dir := 0, e.NewPath.Dir(); n < e.NewDirs; n, dir = n+1, dir.Dir() {
				t.madeDirs[location{r.Origin.EnvironmentID, dir}] = true
			}
			t.madeDirs[location{r.Origin.EnvironmentID, e.OldPath}] = true // should a folder have taken the file's place
		}
		t.commands, t.gaps = append(t.commands, r.Commands...), append(append(t.gaps, r.Gaps...), t.layout.follow(r, files.trails)...)
		files.follow(r.Origin, steps)
	}
	t.gaps = distinct(t.gaps)
	var err error
	t.trails, err = files.numbered()
	if t.expired = errors.Is(err, errExpired); t.expired {
		for _, tr := range files.trails {
			t.gaps = append(t.gaps, tr.gap(tr.path(), errExpired.Error()))
		}
		t.layout = layout{} // without the files, that would be half an undo
	} else if err != nil {
		return nil, fmt.Errorf("reading the edits of turn %s: %w", id, err)
	}
	t.layout.markImplied(t.trails)
	t.gaps, t.rearranged = append(t.gaps, t.layout.doubts()...), t.layout.describe(t.standing)
	for _, tr := range t.trails {
		for i, hunk := range tr.hunks {
			t.marks[tr.firstID+i] = t.standing.mark(hunk)
		}
	}
	return t, nil
}

func distinct[T comparable](all []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(all, func(one T) bool {
		defer func() { seen[one] = true }()
		return seen[one]
	})
}

func (t *Turn) applied(id int) bool { return t.marks[id].state != thread.Reverted }

// Undone reports whether none of the turn's edits is left.
func (t *Turn) Undone() bool {
	return !slices.ContainsFunc(t.trails, func(tr *trail) bool { return tr.any(t.applied) }) && (t.standing.passed || !t.layout.standsAlone())
}

// empty reports whether the turn changed nothing that undo covers.
func (t *Turn) empty() bool { return len(t.trails) == 0 && !t.layout.standsAlone() }

// Review describes the turn's edits where they are in the files as they are now.
// A machine that cannot be read is shown as the turn left it.
func (t *Turn) Review(ctx context.Context, machines Machines) (review thread.Review, err error) {
	t.noticeDiscards(ctx, machines)
	review = thread.Review{TurnID: t.ID, Layout: t.rearranged, Gaps: slices.Concat(t.gaps, t.doubts())}
	hunkBytes, textBytes := 0, 0
	review.Unreached, err = t.eachAsItIs(ctx, machines, t.trails, func(f *file, now *machine.Content) error {
		change := t.describe(f, now)
		// Whole texts get half of the room. The hunks say all that matters.
		if textBytes += len(change.Before) + len(change.After); textBytes > maxReview/2 {
			change.Before, change.After = "", ""
		}
		for _, hunk := range change.Hunks {
			hunkBytes += len(hunk.Diff)
		}
		if hunkBytes > maxReview {
			return thread.Errorf(thread.BadRequest, "these changes are past the limit of 64 MiB for a review; they can still be undone")
		}
		review.Changes = append(review.Changes, change)
		return nil
	})
	if err != nil {
		return thread.Review{}, err
	}
	return review, nil
}

// doubts names the files that a review shows, but that undo would leave.
func (t *Turn) doubts() (gaps []thread.Gap) {
	for _, tr := range t.trails {
		if doubt := tr.doubt(); doubt != "" && tr.any(t.applied) {
			gaps = append(gaps, tr.gap(tr.path(), doubt))
		}
	}
	return gaps
}
