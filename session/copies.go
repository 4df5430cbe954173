package session

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/tool"
)

const (
	gapCopyLost   = "the record of what a copy changed never arrived"
	gapNotShelved = "the version that a copy replaced could not be kept"
	// settleWait allows for reading all that was copied once more.
	settleWait = 10 * time.Minute
	// maxCopyGaps is how many uncovered files of a copy are named, before its destination stands for them.
	maxCopyGaps = 20
)

// streams is tool.Call.Streams.
func (t *turnContext) streams(environmentID string) transfer.Opener {
	return readingStreams{t.upToDateStreams(environmentID)}
}

// readingStreams opens only what changes nothing, since a tool has it before the gate has decided.
type readingStreams struct{ transfer.Opener }

func (r readingStreams) OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error) {
	if kind != transfer.ListStream && kind != transfer.SendStream && kind != ports.LocateStream {
		return nil, fmt.Errorf("a %s stream needs a grant", kind)
	}
	return r.Opener.OpenStream(ctx, kind, params, profile)
}

// watchCopy is tool.Call.WatchCopy. The machine's index follows a copy as it does a command, and its shelf covers the rest.
func (t *turnContext) watchCopy(ctx context.Context, grant tool.Grant, action tool.CopyFiles, run func(*transfer.Plan) error) (news string, _ error) {
	changes, err := t.watchCommand(ctx, grant, tool.RunCommand{Place: action.Place, Cwd: action.Place.Cwd})
	if err != nil {
		return "", err
	}
	c := changes.(*watchedCommand)
	defer c.Forget()
	plan := *action.Plan
	plan.To.Machine, plan.To.Profile, plan.Watch, plan.Shelf = grant.Env, grant.Profile, c.Watch(), rand.Text()
	err = run(&plan)
	if err != nil && !errors.Is(err, machine.ErrUncertain) {
		return "", err
	}
	if gaps := c.collectCopy(ctx, t.Ref.TurnID, &plan); len(gaps) > 0 {
		news = fmt.Sprintf("Undo does not cover %q, because %s.\n", gaps[0].Path.RelativeTo(action.Place.Cwd), gaps[0].Reason)
	}
	return c.News() + news, err
}

// collectCopy records what became of the paths that a copy has written, and returns those that undo does not cover.
func (c *watchedCommand) collectCopy(ctx context.Context, turnID string, plan *transfer.Plan) []machine.Gap {
	m := c.machine
	m.awaitSaves()
	ctx = context.WithoutCancel(ctx)
	brief, cancel := envs.UntilStall(ctx, m.env, checkpointWait, checkpointSlack)
	defer cancel()
	checkpoint, _ := m.env.Tree().Checkpoint(brief, m.session.id, false) // without it, the shelf covers everything
	alone := len(m.watched()) == 1                                       // no command of ours can have changed anything else
	if alone {
		keepWritten(&checkpoint, plan.Written())
	}
	patient, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	swaps, gaps := settleCopy(patient, plan, uncoveredBy(checkpoint, plan))
	withoutSwapped(&checkpoint, swaps)
	if alone { // what the index could not follow is either swapped, or among the gaps
		checkpoint.Gaps = nil
		if len(swaps) > 0 && len(gaps) == 0 { // so nothing has vanished
			for i := range checkpoint.Changes {
				checkpoint.Changes[i].Doubt = ""
			}
		}
	}
	checkpoint.Gaps = append(checkpoint.Gaps, gaps...)
	for _, dir := range plan.NewDirs {
		if !slices.ContainsFunc(checkpoint.Layout, func(c machine.LayoutChange) bool { return c.Path == dir }) {
			checkpoint.Layout = append(checkpoint.Layout, machine.LayoutChange{Path: dir, After: machine.AnyFolder})
		}
	}
	c.record(checkpoint)
	if len(swaps) > 0 {
		edits := &m.session.edits
		edits.mu.Lock()
		defer edits.mu.Unlock()
		edits.ledger.RecordSwaps(turnID, c.origin(machine.Checkpoint{Layout: swaps}), plan.To.Path, swaps)
	}
	return gaps
}

// uncoveredBy returns the uppermost names that a copy has written and of which a checkpoint holds nothing, or only a part.
func uncoveredBy(checkpoint machine.Checkpoint, plan *transfer.Plan) (names []transfer.Name) {
	named := map[machine.Path]bool{}
	for _, gap := range checkpoint.Gaps {
		named[gap.Path] = true
	}
	covered := map[machine.Path]bool{}
	for _, change := range checkpoint.Changes {
		if change.After != nil && !named[change.Path] {
			addWithFolders(covered, change.Path)
		}
	}
	for _, change := range checkpoint.Layout {
		if !named[change.Path] {
			addWithFolders(covered, change.Path)
		}
	}
	taken := map[transfer.Name]bool{}
	for _, entry := range plan.Entries {
		if taken[entry.Name.Dir()] {
			taken[entry.Name] = true
		} else if plan.Existing[entry.Name].Kind != transfer.Folder && !covered[entry.Name.In(plan.To.Path)] {
			taken[entry.Name], names = true, append(names, entry.Name)
		}
	}
	return names
}

// settleCopy returns the swaps that undo some of a copy's names, and the gaps where there is none.
func settleCopy(ctx context.Context, plan *transfer.Plan, names []transfer.Name) (swaps []machine.LayoutChange, gaps []machine.Gap) {
	root := plan.To.Path
	if len(names) == 0 && !slices.ContainsFunc(plan.Entries, func(e transfer.Entry) bool { return e.Replaces != "" }) {
		return nil, nil
	}
	settled, err := plan.Settle(ctx, names)
	if err != nil && len(names) > 0 {
		return nil, []machine.Gap{{Path: root, Reason: gapCopyLost}}
	}
	for i, swap := range settled {
		switch _, replaced := plan.Existing[names[i]]; {
		case swap.Shelf == "" || replaced && swap.From == "":
			gaps = append(gaps, machine.Gap{Path: names[i].In(root), Reason: gapNotShelved})
		case swap.From != swap.To:
			swaps = append(swaps, machine.LayoutChange{Path: names[i].In(root), Swap: swap})
		}
	}
	if len(gaps) > maxCopyGaps {
		gaps = []machine.Gap{{Path: root, Reason: fmt.Sprintf("of %s and %d more in it: %s", gaps[0].Path.RelativeTo(root), len(gaps)-1, gaps[0].Reason)}}
	}
	return swaps, gaps
}

// withoutSwapped drops what a checkpoint has of the swapped paths, such as the earlier version of a file that has outgrown it.
func withoutSwapped(checkpoint *machine.Checkpoint, swaps []machine.LayoutChange) {
	swapped := map[machine.Path]bool{}
	for _, swap := range swaps {
		swapped[swap.Path] = true
	}
	dropPaths(checkpoint, func(path machine.Path) bool { return swapped[path] })
}

// keepWritten drops what the user and their programs changed at the same moment.
func keepWritten(checkpoint *machine.Checkpoint, written []machine.Path) {
	ours := map[machine.Path]bool{}
	for _, path := range written {
		addWithFolders(ours, path)
	}
	dropPaths(checkpoint, func(path machine.Path) bool { return !ours[path] })
}

func dropPaths(checkpoint *machine.Checkpoint, drop func(machine.Path) bool) {
	checkpoint.Changes = slices.DeleteFunc(checkpoint.Changes, func(c machine.TreeChange) bool { return drop(c.Path) })
	checkpoint.Layout = slices.DeleteFunc(checkpoint.Layout, func(c machine.LayoutChange) bool { return drop(c.Path) })
	checkpoint.Gaps = slices.DeleteFunc(checkpoint.Gaps, func(g machine.Gap) bool { return drop(g.Path) })
}

func addWithFolders(set map[machine.Path]bool, path machine.Path) {
	for ; !set[path]; path = path.Dir() {
		set[path] = true
	}
}
