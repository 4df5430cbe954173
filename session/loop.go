package session

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// launch stores the thread first, since a client may hand its id to another sidecar at once.
func (t *turnContext) launch(previous <-chan struct{}, job func(context.Context, *turnContext) error) {
	t.session.prepareRollout()
	go t.run(previous, job)
}

// run is the life of a turn, from its first event to its last.
func (t *turnContext) run(previous <-chan struct{}, job func(context.Context, *turnContext) error) {
	s := t.session
	defer s.workers.Done()
	defer close(t.done)
	defer t.Cancel()
	if previous != nil {
		<-previous
	}
	s.events.Publish(thread.TurnStarted{TurnRef: t.Ref})
	s.announce()

	err := t.guard(func() error {
		t.awaitPrimary(t.Ctx)
		step := t.captureStep(t.Ctx) // the first also finds the skills that freeze with the turn
		t.begin()
		if job != nil {
			if err := job(t.Ctx, t); err != nil || t.release() {
				return err
			}
		}
		return t.converse(t.Ctx, step)
	})
	t.end(err)
}

// begin puts the frozen rules on record.
func (t *turnContext) begin() {
	t.recordStart()
	settings := t.Settings
	t.log.Info("turn started", "model", settings.Model, "provider", settings.Provider, "effort", settings.ReasoningEffort,
		"mode", settings.Mode, "approvalPolicy", settings.ApprovalPolicy, "sandboxMode", settings.SandboxMode,
		"network", settings.Network.Enabled, "environments", t.SelectedIDs(), "fullAccess", t.FullAccess())
}

// converse takes steps until the model has answered all that the user has said.
func (t *turnContext) converse(ctx context.Context, step *stepContext) error {
	var repeated repeats
	for corrections := 0; ctx.Err() == nil; step = t.captureStep(ctx) {
		if err := t.top().budget.check(t.top().recorder.outcome()); err != nil {
			return err
		}
		t.session.events.AwaitRoom(ctx)
		t.appendHistory(step.commandNews(ctx)...)
		t.appendHistory(t.team.news()...)
		t.appendHistory(step.briefing()...)
		t.appendHistory(step.fileNews(ctx)...)
		t.appendHistory(t.mirrorNews(ctx)...)
		t.appendHistory(step.lateSkills(ctx)...)
		if isClosed(t.inbox.waiting()) {
			repeated = repeats{} // the user may have asked for another try
		}
		if needed, err := t.needsReply(t.admit(ctx, step)); err != nil || !needed && !t.team.hasMore(ctx) && t.release() {
			return err
		} else if !needed {
			continue
		}
		reply, err := t.requestDespiteTools(ctx, step)
		if errors.Is(err, model.ErrDeclined) {
			return fmt.Errorf("%w (the thread keeps what was refused; if later turns fail too, rewind to before this one)", err)
		} else if err != nil {
			return err
		}
		t.appendHistory(reply.Entries...)
		t.top().budget.estimate(reply, t.session.history.Entries)

		calls := slices.DeleteFunc(slices.Clone(reply.Entries), func(e *model.Entry) bool { return !isCall(e) })
		switch {
		case len(calls) > 0:
			if err := t.answerCalls(ctx, step, calls, &repeated); err != nil {
				return err
			}
			// A call that is cut off differs each time, so it is no repeat, and costs all the tokens that a reply may have.
			if corrections++; !reply.Truncated {
				corrections = 0
			} else if corrections > maxCorrections {
				return giveUp(errTruncated)
			}
		case reply.Truncated:
			return errTruncated
		case reply.Flaw != nil:
			if corrections++; corrections > maxCorrections {
				return giveUp(reply.Flaw)
			}
			t.appendHistory(correction(reply.Flaw))
		case t.team.hasMore(ctx), step.sentBack(ctx, reply):
		case t.release():
			return nil
		}
	}
	return ctx.Err()
}

// answerCalls runs the calls of a reply and stores their results. Its error ends the turn.
func (t *turnContext) answerCalls(ctx context.Context, step *stepContext, calls []*model.Entry, repeated *repeats) error {
	outcomes := step.runCalls(ctx, calls)
	stuck := repeated.note(calls, outcomes)
	results := make([]*model.Entry, len(outcomes))
	for i, outcome := range outcomes {
		results[i] = outcome.result
	}
	t.appendHistory(results...)
	return stuck
}

// release ends the turn's hold on the Session, unless a message is waiting for it.
// Both happen under one lock, so a message either joins this turn or starts the next.
func (t *turnContext) release() bool {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	if isClosed(t.inbox.waiting()) {
		return false
	}
	t.releaseLocked()
	return true
}

func (t *turnContext) releaseLocked() {
	if t.session.active == t {
		t.session.active = nil
	}
}

func (t *turnContext) end(err error) {
	s := t.session
	t.team.dismiss()
	if err == nil {
		err = s.rollout.Flush()
	}
	status := thread.Completed
	switch {
	case err != nil && t.Ctx.Err() != nil:
		status, err = thread.Interrupted, nil
	case err != nil:
		status = thread.Failed
	}

	proposed := status == thread.Completed && t.Planning() && endsInPlan(s.history.Entries())
	s.mu.Lock()
	t.releaseLocked()
	s.planReady = s.active == nil && proposed
	s.mu.Unlock()

	terminals := s.terminals.StartedIn(t.Ref.TurnID)
	if status == thread.Interrupted {
		s.stopInterrupted(terminals)
	}
	s.terminals.RefreshHosts()
	t.stopWatching()
	t.bringBack(t.Ctx)
	t.Cancel() // so that a failed turn, too, waits only briefly for attachments
	last := t.captureEnvironments(t.Ctx)
	last.skills = t.skills.List()
	t.admit(t.Ctx, last) // what the user said too late for an answer is still kept
	if status == thread.Interrupted {
		t.appendHistory(&model.Entry{Kind: model.Context, Text: s.interruptedNote(terminals)})
	}

	// What only this turn still needed can go.
	s.syncServers()
	s.host.closeUnusedMachines()
	t.recorder.ended(status, err)
	outcome := t.recorder.outcome()
	t.recordEnd(outcome)
	t.log.Info("turn ended", "status", status, "error", err, "timing", fmt.Sprintf("%+v", outcome.Timing))
	s.announce()
	s.events.Publish(thread.TurnCompleted{TurnRef: t.Ref, Outcome: outcome})
}

// guard turns a panic into an error, so that a bug of ours costs one call or turn.
func (t *turnContext) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error in the sidecar: %v", cause)
		}
	}()
	return work()
}
