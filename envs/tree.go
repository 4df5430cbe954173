package envs

import (
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Tree is a machine's index of its workspace roots. It obeys the profile that it is given: a hidden file is a Gap.
//
// A command that is started with a machine.Watch is watched until it exits, and its exit carries a
// Checkpoint. The methods here are for what outlasts or precedes that.
type Tree interface {
	// Prepare starts to index roots, and does not wait. It copies nothing that is hidden.
	Prepare(ctx context.Context, roots []machine.Path, hidden machine.Hidden)
	// Checkpoint reports what an owner's running commands have changed so far. With
	// stop, they are watched no longer, as at the end of their turn.
	Checkpoint(ctx context.Context, owner string, stop bool) (machine.Checkpoint, error)
	// Watch watches an owner's running commands again until the next stop, as before typing into one.
	Watch(ctx context.Context, watch machine.Watch, profile sandbox.Profile) error
	// Disown says that the user has just saved a file with this content, so that this is no command's change.
	Disown(ctx context.Context, path machine.Path, saved []byte)
	// Recover makes up for a Checkpoint that never arrived, also after a restart of the machine's process. It returns
	// all that anybody has changed since the owner's commands were last taken under watch in that turn, or nil if that is not known.
	Recover(ctx context.Context, owner, turn string) (*machine.Checkpoint, error)
	// Versions returns the data that a recent Checkpoint of the owner left out.
	Versions(ctx context.Context, owner string, sums []machine.Sum) ([][]byte, error)
	// Gaps returns those of paths that exist below roots and are not wholly covered.
	Gaps(ctx context.Context, roots, paths []machine.Path, profile sandbox.Profile) ([]machine.Gap, error)
	// Find returns up to limit files below dir whose names have the letters of query in order, the best first.
	Find(ctx context.Context, dir machine.Path, query string, limit int, profile sandbox.Profile) ([]machine.Path, error)
}
