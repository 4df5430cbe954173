package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/tool"
)

// An approvalRequest is one action that waits for a decision.
type approvalRequest struct {
	turn     *Turn
	question thread.Approval // to ask if need be; its Reason is the model's own
	subject  string          // for the record
	confined bool            // it will run in the sandbox
	// judge applies the rules and the settings. It is called again after each
	// grant, from any goroutine.
	judge func() decision
	// grants are what "for this thread" allows, and offer what "always" saves.
	grants []threadGrant
	offer  func() []policy.Grant
	// lasting means that the question is about its grants, so that any yes gives them.
	lasting bool
	// forUser means that no hook may allow it.
	forUser bool
}

// A threadGrant is something that the user has allowed for the rest of the thread.
type threadGrant struct {
	kind    thread.ApprovalKind
	machine policy.Machine
	cwd     machine.Path
	subject string
	outside bool // of the sandbox; such a grant holds inside it too
}

// Who decided, as the rollout spells it.
const (
	byUser   = "user"
	byRule   = "rule"
	byGrant  = "grant"
	byPolicy = "policy"
)

const (
	planModeReason  = "nothing can be changed in plan mode"
	grantReason     = "the user allowed it for this thread"
	untrustedReason = "the approval policy is untrusted"
)

// A decision allows an action, forbids it, or leaves it to the user.
type decision struct {
	verdict    policy.Decision
	by, reason string
	answer     thread.Answer // if the user gave one
}

func allowed(by, reason string) decision {
	return decision{verdict: policy.Allow, by: by, reason: reason}
}

func refused(by, reason string) decision {
	return decision{verdict: policy.Forbidden, by: by, reason: reason}
}

func needsApproval(reason string) decision { return decision{verdict: policy.Prompt, reason: reason} }

// settle decides a request, asking the user if it must, and records the
// decision. The action may go ahead only if there is no error.
func (o *Orchestrator) settle(ctx context.Context, p *approvalRequest) (thread.Answer, error) {
	p = p.advised()
	r := p.reviewed(ctx, o.consider(p))
	if r.verdict == policy.Prompt {
		r = o.ask(ctx, p, r.reason)
	}
	interrupted := ctx.Err() != nil
	if interrupted {
		r = refused(byPolicy, "withdrawn before it was decided")
	}
	err := o.thread.Record(p.turn.Ref.TurnID, rollout.Decision{
		ItemID: p.question.ItemID, Kind: p.question.Kind, EnvironmentID: p.question.EnvironmentID, Cwd: p.question.Cwd, Subject: p.subject,
		Allowed: r.verdict == policy.Allow, Sandboxed: r.verdict == policy.Allow && p.confined,
		By: r.by, Answer: r.answer.Decision, Reason: r.reason,
	})
	if r.answer.Decision == thread.Cancel {
		p.turn.Cancel()
	}
	switch {
	case interrupted:
		return r.answer, ErrInterrupted
	case r.verdict != policy.Allow && r.by == byUser:
		return r.answer, &tool.Refusal{Reason: strings.TrimSpace("The user declined this. " + r.reason)}
	case r.verdict != policy.Allow:
		return r.answer, &tool.Refusal{Reason: "Refused: " + sentence(r.reason)}
	case err != nil:
		return r.answer, fmt.Errorf("not run, because the decision could not be recorded: %w", err)
	default:
		return r.answer, nil
	}
}

// consider decides a request as far as that can be done without asking.
func (o *Orchestrator) consider(p *approvalRequest) decision {
	switch r := p.judge(); {
	case r.verdict != policy.Prompt:
		return r
	case o.holds(p.grants):
		return allowed(byGrant, grantReason)
	case p.turn.Settings.ApprovalPolicy == thread.Never:
		return refused(byPolicy, "it needs approval, and the approval policy is never. Why: "+r.reason)
	default:
		return r
	}
}

func (o *Orchestrator) holds(grants []threadGrant) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(grants) > 0 && !slices.ContainsFunc(grants, func(needed threadGrant) bool {
		wider := needed
		wider.outside = true
		return !o.granted[needed] && !o.granted[wider]
	})
}

// ask puts the question to the user, until they answer, ctx ends, or a grant
// given to another question settles this one too.
func (o *Orchestrator) ask(ctx context.Context, p *approvalRequest, why string) decision {
	ctx, withdraw := context.WithCancel(ctx)
	defer withdraw()
	o.mu.Lock()
	o.open[p] = withdraw
	o.mu.Unlock()
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.open, p)
	}()
	if r := o.consider(p); r.verdict != policy.Prompt { // a grant came before p was open
		return r
	}

	var offer []policy.Grant
	if p.offer != nil {
		offer = p.offer()
	}
	question := p.approval(why, offer)
	answered := p.turn.Asking()
	answer, err := o.thread.Approve(ctx, question)
	answered()

	if err != nil {
		if r := o.consider(p); ctx.Err() != nil && r.verdict == policy.Allow {
			return r
		}
		return refused(byPolicy, fmt.Sprintf("the editor gave no answer: %v", err))
	}
	if p.lasting && answer.Decision == thread.AcceptAlways && len(offer) > 0 {
		answer = thread.Answer{Decision: thread.AcceptAlways}
	} else if p.lasting && slices.Contains([]thread.Decision{thread.Accept, thread.AcceptForThread, thread.AcceptAlways}, answer.Decision) {
		answer = thread.Answer{Decision: thread.AcceptForThread}
	}
	r := decision{verdict: policy.Allow, by: byUser, reason: why, answer: answer}
	switch answer.Decision {
	case thread.Accept, thread.AcceptForThread, thread.AcceptAlways:
		// A late answer grants nothing, nor does one that took only some hunks.
		if ctx.Err() == nil && answer.Hunks == nil {
			o.remember(p, answer.Decision, offer)
		}
	default:
		r.verdict, r.reason = policy.Forbidden, answer.Feedback
	}
	return r
}

// remember keeps what an answer grants beyond its action, and withdraws the
// questions that this settles.
func (o *Orchestrator) remember(p *approvalRequest, choice thread.Decision, offer []policy.Grant) {
	switch {
	case choice == thread.AcceptForThread:
		o.mu.Lock()
		for _, granted := range p.grants {
			o.granted[granted] = true
		}
		o.mu.Unlock()
	case choice == thread.AcceptAlways && len(offer) > 0:
		o.save(p.turn, p.question.EnvironmentID, offer)
	default:
		return
	}

	o.mu.Lock()
	open := maps.Clone(o.open)
	o.mu.Unlock()
	for other, withdraw := range open {
		if other != p && o.consider(other).verdict == policy.Allow {
			withdraw()
		}
	}
}
