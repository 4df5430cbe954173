package gate

import (
	"context"
	"fmt"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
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

// acceptGap asks before a command runs in a sandbox that it could get past. A yes holds for the thread, or
// is saved for the machine. A user who has named that back end in their settings has said yes already.
func (c *gatedCommand) acceptGap(ctx context.Context) error {
	place, backend := c.Place, c.sandbox.Backend
	named := place.Profile.Backend != "" || slices.Contains(c.turn.Config.WeakerSandboxes, backend)
	if c.sandbox.Gap == "" || named || c.script.ReadOnly() || c.verdict().Forbidden != "" {
		return nil
	}
	question := c.request("").question
	question.Kind, question.Title = thread.SandboxApproval, fmt.Sprintf("Run commands on %s in a weaker sandbox?", place.ID)
	_, err := c.orchestrator.settle(ctx, &approvalRequest{
		turn: c.turn, question: question, subject: backend, confined: true, lasting: true,
		grants: []threadGrant{{kind: thread.SandboxApproval, machine: c.turn.Machine(place.ID)}},
		offer:  func() []policy.Grant { return []policy.Grant{{Sandbox: backend}} },
		judge: func() decision {
			if c.currentRules().AcceptsSandbox(backend) {
				return allowed(byRule, "the saved rule for this sandbox")
			}
			return needsApproval(fmt.Sprintf("%s For unattended runs, set accept_weaker_sandbox = [%q] in config.toml.", c.sandbox.Gap, backend))
		},
	})
	return err
}
