package gate

import (
	"context"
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

const byHook = "hook"

// Advice is what hooks have said about an action. It can forbid one, and answer a
// question that the user would get. It never allows what the rules or the settings refuse.
type Advice struct {
	Verdict policy.Decision
	Reason  string
}

// Hooks is a turn's hooks, as the gate hears them.
type Hooks interface {
	// Advice returns what they said before the call of an item. A wish to ask is returned only once.
	Advice(itemID string) Advice
	// Review runs those that are told of a question before the user is.
	Review(ctx context.Context, question thread.Approval) Advice
}

// advised returns the request with what hooks said before its call.
func (p *approvalRequest) advised() *approvalRequest {
	kind := p.question.Kind
	if p.turn.Hooks == nil || p.question.ItemID == "" || p.lasting {
		return p
	}
	advice, advised := p.turn.Hooks.Advice(p.question.ItemID), *p
	switch advice.Verdict {
	case policy.Prompt:
		advised.grants, advised.offer, advised.forUser = nil, nil, true
		advised.judge = func() decision {
			why := strings.TrimSuffix("a hook wants you to be asked: "+advice.Reason, ": ")
			switch r := p.judge(); r.verdict {
			case policy.Forbidden:
				return r
			case policy.Prompt:
				return needsApproval(r.reason + "; " + why)
			default:
				return needsApproval(why)
			}
		}
	case policy.Allow:
		// Such a hook does not know what the user would be asked, so it only waives the question that every action gets.
		advised.judge = func() decision {
			r := p.judge()
			if r.verdict == policy.Prompt && strings.HasPrefix(r.reason, untrustedReason) &&
				slices.Contains([]thread.ApprovalKind{thread.CommandApproval, thread.PatchApproval, thread.InputApproval}, kind) {
				return allowed(byHook, advice.Reason)
			}
			return r
		}
	default:
	}
	return &advised
}

// reviewed lets hooks answer a question that the user is about to get. What lasts beyond one action is the user's to allow.
func (p *approvalRequest) reviewed(ctx context.Context, r decision) decision {
	if r.verdict != policy.Prompt || p.turn.Hooks == nil || p.question.ItemID == "" {
		return r
	}
	question := p.question
	question.Reason = r.reason
	switch advice := p.turn.Hooks.Review(ctx, question); {
	case advice.Verdict == policy.Forbidden:
		return refused(byHook, advice.Reason)
	case advice.Verdict == policy.Allow && !p.lasting && !p.forUser:
		return allowed(byHook, r.reason)
	default:
		return r
	}
}

// Confirm puts a hook's wish to ask to the user, for a call that has no action to judge.
func (o *Orchestrator) Confirm(ctx context.Context, t *Turn, question thread.Approval) error {
	_, err := o.settle(ctx, &approvalRequest{turn: t, question: question, subject: question.Command, judge: func() decision { return allowed(byPolicy, "") }})
	return err
}

// Block records that a hook has refused a call, and returns the refusal.
func (o *Orchestrator) Block(ctx context.Context, t *Turn, question thread.Approval) error {
	_, err := o.settle(ctx, &approvalRequest{turn: t, question: question, subject: question.Command, judge: func() decision { return refused(byHook, question.Reason) }})
	return err
}

// AllowOwnHook records that a hook of the user's runs on their machine, with their rights.
func (o *Orchestrator) AllowOwnHook(ctx context.Context, t *Turn, cwd machine.Path, script string) error {
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: script, question: thread.Approval{Kind: thread.HookApproval, EnvironmentID: thread.LocalID, Cwd: cwd},
		judge: func() decision { return allowed(byRule, "it is a hook of the user's own") },
	})
	return err
}

// Confine returns the Grant for a hook or a server that may run a repository's code: the turn's sandbox, with its
// rules for commands and hosts. It has no item, so hooks are not told of its questions.
func (o *Orchestrator) Confine(ctx context.Context, t *Turn, env envs.Environment, a tool.RunCommand) (tool.Grant, error) {
	place := a.Place
	rules, err := t.RulesOn(place.ID, place.Config)
	if err != nil {
		return tool.Grant{}, err
	}
	grant := tool.Grant{Env: env, Place: place, Profile: place.Profile}
	c := &gatedCommand{RunCommand: a, orchestrator: o, turn: t, rules: rules, script: policy.Analyze([]string{a.Shell, "-c", a.Script}, a.Shell)}
	if c.sandbox, err = o.probeSandbox(ctx, grant.Env, place); err != nil {
		return grant, err
	} else if err := c.acceptGap(ctx); err != nil {
		return grant, err
	}
	p := c.request("")
	p.question.Kind, p.offer = thread.HookApproval, nil
	p.judge = func() decision { return allowed(byPolicy, modeReason(place)) }
	if forbidden := c.verdict().Forbidden; forbidden != "" {
		p.judge = func() decision { return refused(byRule, forbidden) }
	} else if c.noSandbox = place.Profile.Confines() && c.sandbox.Backend == ""; c.noSandbox {
		p, grant.Profile = c.request(place.ID+" has no sandbox to confine it"), sandbox.Unconfined()
		p.question.Title = fmt.Sprintf("Run this hook or MCP server on %s outside the sandbox?", place.ID)
	}
	if _, err := o.settle(ctx, p); err != nil {
		return grant, err
	}
	dials := &dialGate{orchestrator: o, command: p.question, machine: t.Machine(place.ID), recorded: map[rollout.Decision]bool{}}
	grant.Dial, grant.Writes = dials.decide, grant.Profile.Writes() && !c.script.ReadOnly()
	return grant, nil
}

// AskToTrust shows the user what a repository wants to have run. No rule, hook or policy
// answers for them, and a plain Accept, which is what a program says to everything, is not on offer.
func (o *Orchestrator) AskToTrust(ctx context.Context, t *Turn, place *envs.Place, question thread.Approval, digest, why string) (thread.Decision, error) {
	question.Kind, question.EnvironmentID = thread.TrustApproval, place.ID
	shown := (&approvalRequest{turn: t, question: question}).approval(why, nil)
	shown.Choices = []thread.Decision{thread.AcceptForThread, thread.AcceptAlways, thread.Decline, thread.Cancel}
	shown.Rule = "trust this very content in every thread"
	answered := t.Asking()
	answer, err := o.thread.Approve(ctx, shown)
	if answered(); err != nil {
		return "", err
	}
	return answer.Decision, o.thread.Record(t.Ref.TurnID, rollout.Decision{
		ItemID: question.ItemID, Kind: question.Kind, EnvironmentID: place.ID, Cwd: question.Cwd, Subject: digest,
		Allowed: answer.Decision == thread.AcceptForThread || answer.Decision == thread.AcceptAlways, By: byUser, Answer: answer.Decision,
	})
}
