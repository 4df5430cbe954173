package execserver

import (
	"context"
	"slices"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

// These keep an answer within the size of a message.
const (
	maxCheckpointSize = 48 << 20 // as JSON
	enoughVersions    = 16 << 20 // bytes, after which no further version is added
	maxFound          = 1000
)

// serveTree routes tree/*.
func (c *connection) serveTree(routes *rpc.Routes) {
	rpc.Listen(routes, execproto.TreePrepare, c.prepareTree)
	rpc.HandleAsync(routes, execproto.TreeCheckpoint, c.checkpoint)
	rpc.HandleAsync(routes, execproto.TreeWatch, c.watchTree)
	rpc.HandleAsync(routes, execproto.TreeDisown, c.disown)
	rpc.HandleAsync(routes, execproto.TreeRecover, c.recoverTree)
	rpc.HandleAsync(routes, execproto.TreeVersions, c.versions)
	rpc.HandleAsync(routes, execproto.TreeGaps, c.gaps)
	rpc.HandleAsync(routes, execproto.TreeFind, c.find)
}

func (c *connection) prepareTree(_ context.Context, params execproto.PrepareParams) error {
	c.server.local.Tree().Prepare(c.session.Load().ctx, params.Roots, params.Hidden)
	return nil
}

func (c *connection) checkpoint(ctx context.Context, params execproto.CheckpointParams) (machine.Checkpoint, error) {
	checkpoint, err := c.server.local.Tree().Checkpoint(ctx, params.Owner, params.Stop)
	return fitMessage(checkpoint), err
}

func (c *connection) watchTree(ctx context.Context, params execproto.TreeWatchParams) (execproto.Empty, error) {
	profile, err := execproto.DecodeIntent(params.Sandbox)
	if err != nil {
		return execproto.Empty{}, badParams("%v", err)
	}
	return execproto.Empty{}, c.server.local.Tree().Watch(ctx, params.Watch, profile)
}

func (c *connection) disown(ctx context.Context, params execproto.DisownParams) (execproto.Empty, error) {
	c.server.local.Tree().Disown(ctx, params.Path, params.Saved)
	return execproto.Empty{}, nil
}

func (c *connection) recoverTree(ctx context.Context, params execproto.RecoverParams) (execproto.Recovered, error) {
	checkpoint, err := c.server.local.Tree().Recover(ctx, params.Owner, params.Turn)
	if checkpoint != nil {
		*checkpoint = fitMessage(*checkpoint)
	}
	return execproto.Recovered{Checkpoint: checkpoint}, err
}

func (c *connection) versions(ctx context.Context, params execproto.VersionsParams) (result execproto.Versions, err error) {
	for i, size := 0, 0; i < len(params.Sums) && size < enoughVersions; i++ {
		data, err := c.server.local.Tree().Versions(ctx, params.Owner, params.Sums[i:i+1])
		if err != nil {
			return execproto.Versions{}, err
		}
		result.Data, size = append(result.Data, data[0]), size+len(data[0])
	}
	return result, nil
}

func (c *connection) gaps(ctx context.Context, params execproto.GapsParams) (execproto.Gaps, error) {
	profile, err := execproto.DecodeIntent(params.Sandbox)
	if err != nil {
		return execproto.Gaps{}, badParams("%v", err)
	}
	gaps, err := c.server.local.Tree().Gaps(ctx, params.Roots, params.Paths, profile)
	return execproto.Gaps{Gaps: gaps}, err
}

func (c *connection) find(ctx context.Context, params execproto.FindParams) (execproto.Found, error) {
	profile, err := execproto.DecodeIntent(params.Sandbox)
	if err != nil {
		return execproto.Found{}, badParams("%v", err)
	}
	paths, err := c.server.local.Tree().Find(ctx, params.Dir, params.Query, min(max(params.Limit, 1), maxFound), profile)
	return execproto.Found{Paths: paths}, err
}

// fitMessage cuts a checkpoint short that would break the link, and names the folder of the rest as a gap.
func fitMessage(checkpoint machine.Checkpoint) machine.Checkpoint {
	const overhead = 320 // of a change: its sums, and the names of its members
	room, rest := maxCheckpointSize, machine.Path("")
	tooMany := func(path machine.Path, size int) bool {
		if room -= overhead + len(path.URI()) + size; room >= 0 {
			return false
		}
		if rest == "" {
			rest = path
		}
		for !rest.Contains(path) {
			rest = rest.Dir()
		}
		return true
	}
	// The layout comes first, or undo could return private files to a folder with the default mode.
	checkpoint.Layout = slices.DeleteFunc(checkpoint.Layout, func(change machine.LayoutChange) bool {
		return tooMany(change.Path, len(change.From.URI()))
	})
	// Then come deletions, and new files last, or undo could remove a moved file without putting it back.
	for _, isDue := range []func(machine.TreeChange) bool{
		func(c machine.TreeChange) bool { return c.After == nil },
		func(c machine.TreeChange) bool { return c.After != nil && c.Before != nil },
		func(c machine.TreeChange) bool { return c.After != nil && c.Before == nil },
	} {
		checkpoint.Changes = slices.DeleteFunc(checkpoint.Changes, func(change machine.TreeChange) bool {
			return isDue(change) && tooMany(change.Path, encodedSize(change.Before)+encodedSize(change.After))
		})
	}
	checkpoint.Gaps = slices.DeleteFunc(checkpoint.Gaps, func(gap machine.Gap) bool { return tooMany(gap.Path, len(gap.Reason)) })
	if rest != "" {
		checkpoint.Gaps = append(checkpoint.Gaps, machine.Gap{Path: rest, Reason: "a command changed too many files at once"})
	}
	return checkpoint
}

func encodedSize(version *machine.Version) int {
	if version == nil {
		return 0
	}
	return len(version.Data) * 4 / 3
}
