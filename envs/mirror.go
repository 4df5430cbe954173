package envs

import (
	"context"

	"agent-sidecar/internal/machine"
)

// The streams of a mirror.
const (
	// SurveyStream has a machine.SurveyQuery as its params, and sends the machine.Survey.
	SurveyStream StreamKind = "mirrorSurvey"
	// PushStream has a machine.Push as its params, and is for MirrorSource.Send.
	PushStream StreamKind = "mirrorPush"
)

// Mirrors is what a machine does as either side of a mirror.
type Mirrors interface {
	// Survey says what has changed below a root, in time that follows the changes.
	Survey(ctx context.Context, query machine.SurveyQuery) (machine.Survey, error)
	// QueueBehind has later calls take effect only once a push has ended, which must have
	// been sent whole. It does not wait for that, so the push costs them no round trip.
	QueueBehind(ctx context.Context, pushID string) error
}

// A MirrorSource is the Mirrors of this machine, whose folders the others follow.
type MirrorSource interface {
	Mirrors
	// Hash does the slow part of the first Survey of root ahead of time. That reports any failure.
	Hash(ctx context.Context, root machine.Path)
	// Excluded reports, for each name below root, whether it does not travel. It need not exist.
	Excluded(ctx context.Context, root machine.Path, hidden machine.Hidden, names []machine.Name) ([]bool, error)
	// EmptyFolders returns those of the names that lead to nothing but folders, each after the folders in it.
	EmptyFolders(root machine.Path, names []machine.Name) []machine.Name
	// Send writes files below root to a PushStream. The function that it returns waits for the outcome.
	Send(stream Stream, root machine.Path, files []machine.PushedFile, hooks SendHooks) (await func() (machine.Receipt, error))
}

// SendHooks follow a MirrorSource.Send.
type SendHooks struct {
	// Progress hears of each further part of the files' bytes.
	Progress func(bytes int64)
	// Changed hears of a file that was sent as another revision than its After. If it fails, no file is placed.
	Changed func(name machine.Name, sent machine.Revision) error
}
