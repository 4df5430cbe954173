package gate

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
)

// AskForMirror asks whether a mirror may displace or delete what its folder holds, and records the decision.
func (o *Orchestrator) AskForMirror(ctx context.Context, t *Turn, itemID string, place *envs.Place, title, reason string) error {
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: title,
		question: thread.Approval{
			ItemID: itemID, Kind: thread.MirrorApproval, EnvironmentID: place.ID, Cwd: place.Cwd, Command: string(place.Cwd), Title: title,
		},
		judge: func() decision {
			if t.Planning() {
				return refused(byPolicy, reason+"; but "+planModeReason)
			}
			return needsApproval(reason)
		},
	})
	return err
}
