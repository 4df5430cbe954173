package local

import (
	"context"

	"agent-sidecar/envs/local/proof"
	"agent-sidecar/internal/machine"
)

// TrySandbox runs confined commands, to see what the named back end really stops and allows.
func (l *Machine) TrySandbox(ctx context.Context, backend string) ([]machine.SandboxFinding, error) {
	return proof.Try(ctx, l.Start, backend)
}
