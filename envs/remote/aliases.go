package remote

import (
	"context"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// markAliases costs a round trip only where two of the names differ in case alone, and both exist.
func (f *fileSystem) markAliases(ctx context.Context, files []machine.File, profile sandbox.Profile) {
	machine.MarkAliases(files, func(dir machine.Path) []machine.Entry {
		entries, truncated, err := f.Walk(ctx, dir, machine.WalkLimits{Depth: 1, Entries: execproto.MaxWalkEntries, FollowLinks: true}, profile)
		if err != nil || truncated {
			return nil
		}
		return entries
	})
}
