package remote

import (
	"context"
	"errors"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
)

// TrySandbox has the executor try a back end for real. Codex's gives [errors.ErrUnsupported].
func (r *Machine) TrySandbox(ctx context.Context, backend string) ([]machine.SandboxFinding, error) {
	if ours, err := r.supports(ctx, execproto.CanTrySandbox); err != nil {
		return nil, err
	} else if !ours {
		return nil, errors.ErrUnsupported
	}
	result, err := query(ctx, r, execproto.EnvironmentTrySandbox, execproto.SandboxParams{Backend: backend})
	return result.Findings, err
}
