package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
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
	gitUses      []policy.GitUse
	gitPlans     []gitPlan
	// guarded are the files that run unasked and that its git would write, and lent
	// the configs in which it sets harmless keys. Only this command may write them.
	guarded, lent []machine.Path
	dials         *dialGate
	sandbox       machine.SandboxSupport
	// noSandbox means that it ought to be confined, and its machine cannot do that.
	noSandbox bool
	// loss names a file that it destroys, and that undo does not cover.
	loss string
	// denied is why its latest try failed, if the sandbox was the cause.
	denied error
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
	if c.sandbox, err = o.probeSandbox(ctx, env, place); err != nil {
		return err
	}
	c.noSandbox = place.Profile.Confines() && c.sandbox.Backend == ""

	c.gitUses = c.script.GitUses()
	if err := c.checkLoss(ctx); err != nil {
		return err
	}

	leaveBecause := ""
	switch {
	case c.noSandbox:
		leaveBecause = place.ID + " has no sandbox to confine it"
	case a.Escalate && place.Profile.Confines() && !c.escalatesNeedlessly():
		leaveBecause = "it asks to leave the sandbox"
	default:
		if leaveBecause, err = c.runInPlace(ctx, env, run); leaveBecause == "" {
			return err
		}
	}
	if _, err := o.settle(ctx, c.request(leaveBecause)); err != nil {
		return err
	}
	return ignoreDenial(run(tool.Grant{
		Env: env, Place: c.Place, Profile: sandbox.Unconfined(), Writes: !c.script.ReadOnly(), Notes: c.retryNote("outside the sandbox"),
	}))
}

func (c *gatedCommand) checkLoss(ctx context.Context) (err error) {
	if v := c.verdict(); v.Forbidden == "" && v.Allowed == "" {
		c.loss, err = uncoveredLoss(ctx, c.turn, c.Place, c.Cwd, c.script)
	}
	return err
}

// runInPlace runs the command under its place's profile, which the user may widen before or after
// a denial. It returns a reason if only a run outside the sandbox can help.
func (c *gatedCommand) runInPlace(ctx context.Context, env envs.Environment, run func(tool.Grant) error) (leaveBecause string, err error) {
	if err := c.acceptGap(ctx); err != nil {
		return "", err
	}
	if leaveBecause, err = c.prepareGit(ctx); leaveBecause != "" || err != nil {
		return leaveBecause, err
	}
	c.dials = &dialGate{orchestrator: c.orchestrator, command: c.request("").question, machine: c.turn.Machine(c.Place.ID), recorded: map[rollout.Decision]bool{}}
	// To learn what a pull would write takes a download, which has to be allowed like the pull.
	fetches := slices.ContainsFunc(c.gitPlans, gitPlan.fetches)
	if fetches {
		if _, err := c.orchestrator.settle(ctx, c.request("")); err != nil {
			return "", err
		}
	}
	if leaveBecause, err = c.forecastFiles(ctx, env); leaveBecause != "" || err != nil {
		return leaveBecause, err
	}
	for mustSettle := !fetches || len(c.guarded) > 0; ; {
		if mustSettle {
			if _, err := c.orchestrator.settle(ctx, c.request("")); err != nil {
				return "", err
			}
		}
		denied, err := c.attempt(env, run)
		if denied == nil {
			return "", err
		}
		c.denied = denied.cause
		because := "it failed, and " + denied.cause.Error()
		op, ok := c.remedy(ctx, denied)
		if !ok {
			return because, nil
		}
		loss := c.loss
		if err := c.open(ctx, op, strings.TrimSuffix(because, ".")+". It would run again"); err != nil {
			return "", err
		}
		mustSettle = c.loss != loss // it now reaches a file that the user has not been warned of
	}
}

// open asks for an opening, and has the command run with it.
func (c *gatedCommand) open(ctx context.Context, op opening, because string) error {
	if err := c.orchestrator.askToOpen(ctx, c.turn, op, c.request("").question, because); err != nil {
		return err
	}
	c.Place = c.orchestrator.Opened(c.turn, c.Place)
	if op.root {
		return c.checkLoss(ctx)
	}
	return nil
}

// attempt returns a denial only if another attempt, with more rights, is worth offering.
func (c *gatedCommand) attempt(env envs.Environment, run func(tool.Grant) error) (*denial, error) {
	var denied *denial
	retryNote, advice := c.retryNote("with the folders that the user has opened since"), ""
	err := run(tool.Grant{
		Env: env, Place: c.Place, Profile: c.Place.Profile.Granting(slices.Concat(c.guarded, c.lent)...),
		Writes: c.Place.Profile.Writes() && !c.script.ReadOnly(), Dial: c.dials.decide, Hosts: c.dials.hosts,
		Notes: func() string { return strings.TrimSpace(retryNote() + "\n" + c.dials.notes() + advice) },
		Ended: func(exit machine.Exit, output string) {
			if exit.Code != 0 {
				c.noteFailure()
			}
			advice = c.adviseOnTemp(exit)
			if denied = c.denialIn(exit, output); denied != nil && !c.mayRepeat(denied) {
				advice = strings.TrimSpace(advice + " " + c.leaveUnfinished(denied))
			}
			if advice != "" {
				denied = nil
			}
		},
	})
	if denied == nil && errors.Is(err, tool.ErrSandboxDenied) && advice == "" && c.mayBeDenied() {
		denied = &denial{cause: err}
	}
	return denied, ignoreDenial(err)
}

// retryNote tells the model of an earlier try, whose result it does not get.
func (c *gatedCommand) retryNote(how string) func() string {
	note := ""
	if c.denied != nil {
		note = fmt.Sprintf("This is the result of running the command again, %s. The try before failed, and %s "+
			"What the command did up to that point may have been done twice.", how, sentence(c.denied.Error()))
	}
	return func() string { return note }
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
	grant := c.identity()
	if c.Detach {
		title += ", detached, so that it runs on after you quit"
		grant.subject = "detached\x00" + grant.subject
	}
	if !leaves && len(c.guarded) > 0 {
		title += ", and let it change files that your tools run"
		grant.subject += "\x00" + joinPaths(c.guarded, "\x00")
	}
	grant.outside = leaves || !place.Profile.Confines()
	return &approvalRequest{
		turn: t, subject: c.Script, confined: !leaves && place.Profile.Confines(),
		question: thread.Approval{
			ItemID: c.itemID, Kind: thread.CommandApproval, Title: title + "?",
			EnvironmentID: place.ID, Cwd: c.Cwd, Command: c.Script, Reason: c.Justification,
		},
		grants: []threadGrant{grant},
		judge:  func() decision { return c.judge(c.verdict(), leaveBecause) },
		offer: func() []policy.Grant {
			if !leaves && len(c.guarded) > 0 {
				return nil // no rule opens such files
			}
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
	if files := c.guardedConcern(); files != "" && !leaves {
		concern = strings.TrimPrefix(concern+"; "+files, "; ")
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
