package envs

import (
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// A Lookout asks a machine what every step needs to know. While the machine vouches for the last
// answer, a repeated question takes no round trip. Answers include what a command, commit or copy
// has done once that has ended, and any other change after about a second. They must not be modified.
type Lookout interface {
	Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error)
	Secrets(ctx context.Context, search SecretSearch, profile sandbox.Profile) ([]secret.Value, error)
	// Unchanged reports that the latest answers of both kinds still hold, so that there is no need to ask.
	Unchanged() bool
	// Forget has the next questions asked, after a change that the caller has made in another way.
	Forget()
}
