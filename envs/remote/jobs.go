package remote

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// startDetached is Start for a command that has a Job.
func (r *Machine) startDetached(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
	p, err := job.Start(ctx, r, cmd, profile)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(r.ctx, p.Release) // or it would wait for a link that never comes
	return p, nil
}
