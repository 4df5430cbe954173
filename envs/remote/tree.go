package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const noIndex = "the executor of that machine does not record what commands change"

// A tree is the executor's index. On an executor that has none, every root is one gap.
type tree struct {
	remote *Machine
	// unindexed holds the roots that each owner has asked such an executor to watch.
	unindexed sync.Map
}

// Tree returns the machine's index of its workspace roots.
func (r *Machine) Tree() envs.Tree { return &r.tree }

func (t *tree) Prepare(_ context.Context, roots []machine.Path, hidden machine.Hidden) {
	r := t.remote
	go func() {
		if link, err := r.await(r.ctx); err == nil && link.session.supports(execproto.CanIndexTree) {
			_ = link.conn.Notify(r.ctx, execproto.TreePrepare, execproto.PrepareParams{Roots: roots, Hidden: hidden}) // or the first command starts the index
		}
	}()
}

// Checkpoint is sent only once, since the executor reports each change once.
func (t *tree) Checkpoint(ctx context.Context, owner string, stop bool) (machine.Checkpoint, error) {
	if indexed, err := t.remote.supports(ctx, execproto.CanIndexTree); err != nil {
		return machine.Checkpoint{}, err
	} else if indexed {
		return call(ctx, t.remote, execproto.TreeCheckpoint, execproto.CheckpointParams{Owner: owner, Stop: stop})
	}
	stored, _ := t.unindexed.Load(owner)
	if stop {
		t.unindexed.Delete(owner)
	}
	roots, _ := stored.([]machine.Path)
	return machine.Checkpoint{Gaps: unindexedGaps(roots)}, nil
}

// withoutIndex stands in for a watch that the executor cannot keep, and returns its gaps.
func (t *tree) withoutIndex(watch machine.Watch) []machine.Gap {
	t.unindexed.Store(watch.Owner, watch.Roots)
	return unindexedGaps(watch.Roots)
}

func unindexedGaps(paths []machine.Path) (gaps []machine.Gap) {
	for _, path := range paths {
		gaps = append(gaps, machine.Gap{Path: path, Reason: noIndex})
	}
	return gaps
}

func (t *tree) Watch(ctx context.Context, watch machine.Watch, profile sandbox.Profile) error {
	if indexed, err := t.remote.supports(ctx, execproto.CanIndexTree); err != nil {
		return err
	} else if !indexed {
		t.withoutIndex(watch)
		return nil
	}
	confined, err := confine(profile)
	if err == nil {
		_, err = query(ctx, t.remote, execproto.TreeWatch, execproto.TreeWatchParams{Watch: watch, Confined: confined})
	}
	return err
}

func (t *tree) Disown(ctx context.Context, path machine.Path, saved []byte) {
	if indexed, _ := t.remote.supports(ctx, execproto.CanIndexTree); indexed && len(saved) <= machine.MaxCheckpointFile {
		_, _ = query(ctx, t.remote, execproto.TreeDisown, execproto.DisownParams{Path: path, Saved: saved})
	}
}

func (t *tree) Recover(ctx context.Context, owner, turn string) (*machine.Checkpoint, error) {
	if able, err := t.remote.supports(ctx, execproto.CanRecoverTree); !able {
		return nil, err
	}
	found, err := query(ctx, t.remote, execproto.TreeRecover, execproto.RecoverParams{Owner: owner, Turn: turn})
	return found.Checkpoint, err
}

func (t *tree) Versions(ctx context.Context, owner string, sums []machine.Sum) (data [][]byte, err error) {
	for len(data) < len(sums) {
		wanted := sums[len(data):]
		some, err := query(ctx, t.remote, execproto.TreeVersions, execproto.VersionsParams{Owner: owner, Sums: wanted})
		if err != nil {
			return nil, err
		} else if len(some.Data) == 0 || len(some.Data) > len(wanted) {
			return nil, fmt.Errorf("%s sent %d versions for %d sums", t.remote.ID(), len(some.Data), len(wanted))
		}
		data = append(data, some.Data...)
	}
	return data, nil
}

func (t *tree) Gaps(ctx context.Context, roots, paths []machine.Path, profile sandbox.Profile) ([]machine.Gap, error) {
	if indexed, err := t.remote.supports(ctx, execproto.CanIndexTree); err != nil {
		return nil, err
	} else if !indexed {
		existing, err := t.existing(ctx, roots, paths, profile)
		return unindexedGaps(existing), err
	}
	confined, err := confine(profile)
	if err != nil {
		return nil, err
	}
	found, err := query(ctx, t.remote, execproto.TreeGaps, execproto.GapsParams{Roots: roots, Paths: paths, Confined: confined})
	return found.Gaps, err
}

// existing returns those of paths that lie below roots and exist.
func (t *tree) existing(ctx context.Context, roots, paths []machine.Path, profile sandbox.Profile) (existing []machine.Path, err error) {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path machine.Path) bool {
		return !slices.ContainsFunc(roots, func(root machine.Path) bool { return root.Contains(path) })
	})
	files, err := t.remote.files.Read(ctx, paths, 0, profile)
	for i, file := range files {
		if file.Err == nil && file.Kind != machine.Missing {
			existing = append(existing, paths[i])
		}
	}
	return existing, err
}

func (t *tree) Find(ctx context.Context, dir machine.Path, letters string, limit int, profile sandbox.Profile) ([]machine.Path, error) {
	if indexed, err := t.remote.supports(ctx, execproto.CanIndexTree); err != nil {
		return nil, err
	} else if !indexed {
		return nil, fmt.Errorf("the executor of %s has no index of its files: %w", t.remote.ID(), errors.ErrUnsupported)
	}
	confined, err := confine(profile)
	if err != nil {
		return nil, err
	}
	found, err := query(ctx, t.remote, execproto.TreeFind, execproto.FindParams{Dir: dir, Query: letters, Limit: limit, Confined: confined})
	return found.Paths, err
}
