package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/tool"
)

// A gatedCommand is a command on its way through the gate.
type gatedCommand struct {
	tool.RunCommand
	orchestrator *Orchestrator
	turn         *Turn
	itemID       string
	rules        policy.Rules
	script       *policy.Script
	// noSandbox means that it ought to be confined, and its machine cannot do that.
	noSandbox bool
	// loss names a file that it destroys, and that undo does not cover.
	loss string
}

func (o *Orchestrator) runCommand(ctx context.Context, t *Turn, itemID string, a tool.RunCommand, run func(tool.Grant) error) error {
	place := a.Place
	env := t.Environments.Environment(place.ID)
	rules, err := t.RulesOn(place.ID, place.Config)
	if err != nil {
		return err
	}
	c := &gatedCommand{
		RunCommand: a, orchestrator: o, turn: t, itemID: itemID, rules: rules,
		script: policy.Analyze([]string{a.Shell, "-c", a.Script}, place.Info.Shell.Path),
	}
	if c.noSandbox, err = o.lacksSandbox(ctx, env, place); err != nil {
		return err
	}

	if v := c.verdict(); v.Forbidden == "" && v.Allowed == "" {
		if c.loss, err = uncoveredLoss(ctx, t, place, a.Cwd, c.script); err != nil {
			return err
		}
	}

	leaveBecause := ""
	switch {
	case c.noSandbox:
		leaveBecause = place.ID + " has no sandbox to confine it"
	case a.Escalate && place.Profile.Confines():
		leaveBecause = "it asks to leave the sandbox"
	default:
		err := c.attempt(ctx, env, run)
		if !errors.Is(err, tool.ErrSandboxDenied) {
			return err
		}
		leaveBecause = "it failed, and " + err.Error()
	}
	if _, err := o.settle(ctx, c.request(leaveBecause)); err != nil {
		return err
	}
	return ignoreDenial(run(tool.Grant{Env: env, Profile: sandbox.Unconfined(), Writes: !c.script.ReadOnly()}))
}

// lacksSandbox also tells the user, once, what the machine's sandbox cannot do.
func (o *Orchestrator) lacksSandbox(ctx context.Context, env envs.Environment, place *envs.Place) (bool, error) {
	if !place.Profile.Confines() {
		return false, nil
	}
	support, err := env.Sandbox(ctx, place.Profile.Backend)
	switch {
	case err != nil:
		return false, err
	case support.Backend == "":
		o.thread.Warn(fmt.Sprintf("There is no sandbox on %s, so no command runs there without approval: %s", place.ID, sentence(support.Caveat)))
	case support.Caveat != "":
		o.thread.Warn(fmt.Sprintf("On %s: %s", place.ID, support.Caveat))
	}
	return support.Backend == "", nil
}

// attempt runs the command under its place's profile. It returns
// ErrSandboxDenied only if a second attempt, outside, is worth offering.
func (c *gatedCommand) attempt(ctx context.Context, env envs.Environment, run func(tool.Grant) error) error {
	p := c.request("")
	if _, err := c.orchestrator.settle(ctx, p); err != nil {
		return err
	}
	dials := &dialGate{orchestrator: c.orchestrator, command: p.question, machine: c.turn.Machine(c.Place.ID), recorded: map[rollout.Decision]bool{}}
	writes := c.Place.Profile.Writes() && !c.script.ReadOnly()
	err := run(tool.Grant{Env: env, Profile: c.Place.Profile, Writes: writes, Dial: dials.decide, Notes: dials.notes})
	if !c.Place.Profile.Confines() || dials.notes() != "" { // a refused host is not to be reached another way
		return ignoreDenial(err)
	}
	return err
}

func ignoreDenial(err error) error {
	if errors.Is(err, tool.ErrSandboxDenied) {
		return nil
	}
	return err
}

// request asks to run the command where it belongs or, given a reason, outside the sandbox.
func (c *gatedCommand) request(leaveBecause string) *approvalRequest {
	t, place, leaves := c.turn, c.Place, leaveBecause != ""
	title := "Run this command on " + place.ID
	if c.Shell != place.Info.Shell.Path {
		title += " with " + c.Shell
	}
	if leaves {
		title += " outside the sandbox"
	}
	return &approvalRequest{
		turn: t, subject: c.Script, confined: !leaves && place.Profile.Confines(),
		question: thread.Approval{
			ItemID: c.itemID, Kind: thread.CommandApproval, Title: title + "?",
			EnvironmentID: place.ID, Cwd: c.Cwd, Command: c.Script, Reason: c.Justification,
		},
		grants: []threadGrant{{
			kind: thread.CommandApproval, machine: t.Machine(place.ID), cwd: c.Cwd,
			subject: c.Shell + "\x00" + c.Script, outside: leaves || !place.Profile.Confines(),
		}},
		judge: func() decision { return c.judge(c.verdict(), leaveBecause) },
		offer: func() []policy.Grant {
			need := policy.ToDestroy
			if leaves {
				need = policy.ToLeave
			} else if t.Settings.ApprovalPolicy == thread.Untrusted {
				need = policy.ToRun
			}
			return c.currentRules().Offer(c.script, need, c.PrefixRule)
		},
	}
}

// currentRules includes those that the user has saved during the turn.
func (c *gatedCommand) currentRules() policy.Rules {
	return c.orchestrator.withSaved(c.rules, c.turn.Version, c.Place.ID)
}

func (c *gatedCommand) verdict() policy.Verdict { return c.currentRules().Judge(c.script) }

func (c *gatedCommand) judge(v policy.Verdict, leaveBecause string) decision {
	t, leaves := c.turn, leaveBecause != ""
	concern := cmp.Or(v.Prompt, v.Doubt, v.Destructive)
	if v.Allowed == "" {
		concern = cmp.Or(concern, c.loss)
	}
	switch {
	case v.Forbidden != "":
		return refused(byRule, v.Forbidden)
	case leaves && t.Planning() && (!c.noSandbox || !c.script.ReadOnly()):
		return refused(byPolicy, leaveBecause+", but "+planModeReason)
	case leaves && concern != "":
		return needsApproval(leaveBecause + "; " + concern)
	case concern != "":
		return needsApproval(concern)
	case leaves && v.AllowedOutside != "":
		return allowed(byRule, v.AllowedOutside)
	case leaves:
		return needsApproval(leaveBecause)
	case v.Allowed != "":
		return allowed(byRule, v.Allowed)
	case t.Settings.ApprovalPolicy == thread.Untrusted:
		return needsApproval(untrustedReason + ", and this may do more than read")
	default:
		return allowed(byPolicy, modeReason(c.Place))
	}
}

func modeReason(place *envs.Place) string {
	return "the sandbox mode is " + string(place.Config.SandboxMode)
}
