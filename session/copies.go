package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/tool"
)

const (
	gapCopyLost = "the record of what a copy changed never arrived"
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

// watchCopy is tool.Call.WatchCopy. The machine follows a copy as it does a command.
func (t *turnContext) watchCopy(ctx context.Context, grant tool.Grant, action tool.CopyFiles, run func(*machine.Watch) error) (news string, _ error) {
	changes, err := t.watchCommand(ctx, grant, tool.RunCommand{Place: action.Place, Cwd: action.Place.Cwd})
	if err != nil {
		return "", err
	}
	c := changes.(*watchedCommand)
	defer c.Forget()
	err = run(c.Watch())
	if err != nil && !errors.Is(err, machine.ErrUncertain) {
		return "", err
	}
	if gaps := c.collectCopy(ctx, action, action.Plan.Written()); len(gaps) > 0 {
		news = fmt.Sprintf("Undo does not cover %q, because %s.\n", gaps[0].Path.RelativeTo(action.Place.Cwd), gaps[0].Reason)
	}
	return c.News() + news, err
}

// collectCopy records what became of the paths that a copy has written, and returns those that undo does not cover.
func (c *watchedCommand) collectCopy(ctx context.Context, action tool.CopyFiles, written []machine.Path) []machine.Gap {
	m, root := c.machine, action.Plan.To.Path
	m.awaitSaves()
	ctx, cancel := envs.UntilStall(context.WithoutCancel(ctx), m.env, checkpointWait, checkpointSlack)
	defer cancel()
	checkpoint, err := m.env.Tree().Checkpoint(ctx, m.session.id, false)
	if len(m.watched()) == 1 { // no command of ours can have changed anything else
		keepWritten(&checkpoint, written)
	}
	if err == nil {
		var more []machine.Gap
		more, err = c.unreported(ctx, action, checkpoint, written)
		checkpoint.Gaps = append(checkpoint.Gaps, more...)
	}
	if err != nil {
		checkpoint.Gaps = append(checkpoint.Gaps, machine.Gap{Path: root, Reason: gapCopyLost})
	}
	c.record(checkpoint)
	return checkpoint.Gaps
}

// keepWritten drops what the user and their programs changed at the same moment.
func keepWritten(checkpoint *machine.Checkpoint, written []machine.Path) {
	ours := map[machine.Path]bool{}
	for _, path := range written {
		addWithFolders(ours, path)
	}
	checkpoint.Changes = slices.DeleteFunc(checkpoint.Changes, func(c machine.TreeChange) bool { return !ours[c.Path] })
	checkpoint.Layout = slices.DeleteFunc(checkpoint.Layout, func(c machine.LayoutChange) bool { return !ours[c.Path] })
	checkpoint.Gaps = slices.DeleteFunc(checkpoint.Gaps, func(g machine.Gap) bool { return !ours[g.Path] })
}

func addWithFolders(set map[machine.Path]bool, path machine.Path) {
	for ; !set[path]; path = path.Dir() {
		set[path] = true
	}
}

// unreported returns the gaps among the written paths that a checkpoint does not speak of, as deep in an ignored folder.
func (c *watchedCommand) unreported(ctx context.Context, action tool.CopyFiles, checkpoint machine.Checkpoint, written []machine.Path) ([]machine.Gap, error) {
	root, reported, uncovered := action.Plan.To.Path, map[machine.Path]bool{}, map[machine.Path]bool{}
	for _, change := range checkpoint.Changes {
		addWithFolders(reported, change.Path)
	}
	for _, change := range checkpoint.Layout {
		addWithFolders(reported, change.Path)
	}
	for _, gap := range checkpoint.Gaps {
		addWithFolders(reported, gap.Path)
		uncovered[gap.Path] = true
	}
	var gaps []machine.Gap
	var unknown []machine.Path
	for _, path := range written {
		switch {
		case uncovered[path] || uncovered[path.Dir()]:
			uncovered[path] = true
		case reported[path]:
		case !action.InWorkspace(path):
			uncovered[path], gaps = true, append(gaps, machine.Gap{Path: path, Reason: tool.OutsideWorkspace})
		default:
			uncovered[path], unknown = true, append(unknown, path) // the answer for a folder holds for all in it
		}
	}
	if len(unknown) > 0 {
		found, err := c.machine.env.Tree().Gaps(ctx, c.place.Roots(), unknown, c.place.Profile)
		if err != nil {
			return nil, err
		}
		gaps = append(gaps, found...)
	}
	if len(gaps) > maxCopyGaps {
		gaps = []machine.Gap{{Path: root, Reason: fmt.Sprintf("of %s and %d more in it: %s", gaps[0].Path.RelativeTo(root), len(gaps)-1, gaps[0].Reason)}}
	}
	return gaps, nil
}
