package session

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

// A petition is one action that waits for a decision.
type petition struct {
	turn     *turnContext
	question thread.Approval // to ask if need be; its Reason is the model's own
	subject  string          // for the record
	confined bool            // it will run in the sandbox
	// judge applies the rules and the settings. It is called again after each
	// grant, from any goroutine.
	judge func() ruling
	// permits are what "for this thread" grants, and offer what "always" saves.
	permits []permit
	offer   func() []policy.Grant
}

// A permit is something that the user has allowed for the rest of the thread.
type permit struct {
	kind        thread.ApprovalKind
	environment string
	cwd         machine.Path
	subject     string
	outside     bool // of the sandbox; such a permit holds inside it too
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
	untrustedReason = "the approval policy is untrusted"
)

// A ruling allows an action, forbids it, or leaves it to the user.
type ruling struct {
	decision   policy.Decision
	by, reason string
	answer     thread.Answer // if the user gave one
}

func allowed(by, reason string) ruling { return ruling{decision: policy.Allow, by: by, reason: reason} }

func refused(by, reason string) ruling {
	return ruling{decision: policy.Forbidden, by: by, reason: reason}
}

func needsApproval(reason string) ruling { return ruling{decision: policy.Prompt, reason: reason} }

// settle decides a petition, asking the user if it must, and records the
// decision. The action may go ahead only if there is no error.
func (o *orchestrator) settle(ctx context.Context, p *petition) (thread.Answer, error) {
	r := o.consider(p)
	if r.decision == policy.Prompt {
		r = o.ask(ctx, p, r.reason)
	}
	interrupted := ctx.Err() != nil
	if interrupted {
		r = refused(byPolicy, "withdrawn before it was decided")
	}
	err := p.turn.recordDecision(rollout.Decision{
		ItemID: p.question.ItemID, Kind: p.question.Kind, EnvironmentID: p.question.EnvironmentID, Cwd: p.question.Cwd, Subject: p.subject,
		Allowed: r.decision == policy.Allow, Sandboxed: r.decision == policy.Allow && p.confined,
		By: r.by, Answer: r.answer.Decision, Reason: r.reason,
	})
	if r.answer.Decision == thread.Cancel {
		p.turn.cancel()
	}
	switch {
	case interrupted:
		return r.answer, errNotRun
	case r.decision != policy.Allow && r.by == byUser:
		return r.answer, &tool.Refusal{Reason: strings.TrimSpace("The user declined this. " + r.reason)}
	case r.decision != policy.Allow:
		return r.answer, &tool.Refusal{Reason: "Refused: " + sentence(r.reason)}
	case err != nil:
		return r.answer, fmt.Errorf("not run, because the decision could not be recorded: %w", err)
	default:
		return r.answer, nil
	}
}

// consider rules on a petition as far as that can be done without asking.
func (o *orchestrator) consider(p *petition) ruling {
	switch r := p.judge(); {
	case r.decision != policy.Prompt:
		return r
	case o.holds(p.permits):
		return allowed(byGrant, "the user allowed it for this thread")
	case p.turn.settings.ApprovalPolicy == thread.Never:
		return refused(byPolicy, "it needs approval, and the approval policy is never. Why: "+r.reason)
	default:
		return r
	}
}

func (o *orchestrator) holds(permits []permit) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(permits) > 0 && !slices.ContainsFunc(permits, func(needed permit) bool {
		wider := needed
		wider.outside = true
		return !o.granted[needed] && !o.granted[wider]
	})
}

// ask puts the question to the user, until they answer, ctx ends, or a grant
// given to another question settles this one too.
func (o *orchestrator) ask(ctx context.Context, p *petition, why string) ruling {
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
	if r := o.consider(p); r.decision != policy.Prompt { // a grant came before p was open
		return r
	}

	var offer []policy.Grant
	if p.offer != nil {
		offer = p.offer()
	}
	question := p.approval(why, offer)
	answered := p.turn.recorder.asking()
	answer, err := o.session.host.editor.Approve(ctx, question)
	answered()
	o.session.out.send(thread.ApprovalResolved{ThreadID: question.ThreadID, ApprovalID: question.ID})

	if err != nil {
		if r := o.consider(p); ctx.Err() != nil && r.decision == policy.Allow {
			return r
		}
		return refused(byPolicy, fmt.Sprintf("the editor gave no answer: %v", err))
	}
	r := ruling{decision: policy.Allow, by: byUser, reason: why, answer: answer}
	switch answer.Decision {
	case thread.Accept, thread.AcceptForThread, thread.AcceptAlways:
		// A late answer grants nothing, nor does one that took only some hunks.
		if ctx.Err() == nil && answer.Hunks == nil {
			o.remember(p, answer.Decision, offer)
		}
	default:
		r.decision, r.reason = policy.Forbidden, answer.Feedback
	}
	return r
}

// remember keeps what an answer grants beyond its action, and withdraws the
// questions that this settles.
func (o *orchestrator) remember(p *petition, decision thread.Decision, offer []policy.Grant) {
	switch {
	case decision == thread.AcceptForThread:
		o.mu.Lock()
		for _, granted := range p.permits {
			o.granted[granted] = true
		}
		o.mu.Unlock()
	case decision == thread.AcceptAlways && len(offer) > 0:
		o.save(p.turn, p.question.EnvironmentID, offer)
	default:
		return
	}

	o.mu.Lock()
	open := maps.Clone(o.open)
	o.mu.Unlock()
	for other, withdraw := range open {
		if other != p && o.consider(other).decision == policy.Allow {
			withdraw()
		}
	}
}
