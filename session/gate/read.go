package gate

import (
	"context"
	"fmt"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

// readCredential always asks, and for one file at a time.
func (o *Orchestrator) readCredential(ctx context.Context, t *Turn, itemID string, a tool.ReadCredential, run func(tool.Grant) error) error {
	place, path := a.Place, string(a.Path)
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: path,
		question: thread.Approval{
			ItemID: itemID, Kind: thread.ReadApproval, EnvironmentID: place.ID, Cwd: place.Cwd, Command: path,
			Title: fmt.Sprintf("Show the model this file on %s?", place.ID),
		},
		grants: []threadGrant{{kind: thread.ReadApproval, machine: t.Machine(place.ID), subject: path}},
		judge: func() decision {
			return needsApproval("it is in a credential store that allow_read does not open, and its contents would go to the model's provider")
		},
	})
	if err != nil {
		return err
	}
	return run(tool.Grant{Profile: place.Profile.WithCredentials()})
}
