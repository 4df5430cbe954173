package gate

import (
	"context"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// probeSandbox also tells the user, once, what the machine's sandbox cannot do.
func (o *Orchestrator) probeSandbox(ctx context.Context, env envs.Environment, place *envs.Place) (support machine.SandboxSupport, err error) {
	if !place.Profile.Confines() {
		return support, nil
	}
	switch support, err = env.Sandbox(ctx, place.Profile.Backend); {
	case err != nil:
	case support.Backend == "":
		o.thread.Warn(fmt.Sprintf("There is no sandbox on %s, so no command runs there without approval: %s", place.ID, sentence(support.Caveat)))
	case support.Caveat != "":
		o.thread.Warn(fmt.Sprintf("On %s: %s", place.ID, support.Caveat))
	}
	return support, err
}

// acceptGap asks, once in a thread, before a command runs in a sandbox that it could get past.
// A user who has named that back end in their settings has said yes already.
func (c *gatedCommand) acceptGap(ctx context.Context) error {
	place := c.Place
	if c.sandbox.Gap == "" || place.Profile.Backend != "" || c.script.ReadOnly() || c.verdict().Forbidden != "" {
		return nil
	}
	question := c.request("").question
	question.Kind, question.Title = thread.SandboxApproval, fmt.Sprintf("Run commands on %s in a weaker sandbox, for the rest of this thread?", place.ID)
	why := fmt.Sprintf("%s To accept that for good, set sandbox_backend = %q for this machine.", c.sandbox.Gap, c.sandbox.Backend)
	_, err := c.orchestrator.settle(ctx, &approvalRequest{
		turn: c.turn, question: question, subject: c.sandbox.Backend, confined: true, lasting: true,
		grants: []threadGrant{{kind: thread.SandboxApproval, machine: c.turn.Machine(place.ID)}},
		judge:  func() decision { return needsApproval(why) },
	})
	return err
}
