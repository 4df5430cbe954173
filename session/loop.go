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

// run is the life of a turn, from its first event to its last.
func (t *turnContext) run(req request) {
	s := t.session
	defer s.workers.Done()
	defer close(t.done)
	defer t.cancel()
	if t.previous != nil {
		<-t.previous
	}
	if req.After != nil {
		select {
		case <-req.After:
		case <-s.ctx.Done():
		}
	}
	s.out.send(thread.TurnStarted{TurnRef: t.ref()})
	s.announce()

	err := t.guard(func() error {
		t.awaitPrimary(t.ctx)
		step := t.captureStep(t.ctx) // the first also finds the skills that freeze with the turn
		t.begin()
		if req.job != nil {
			if err := req.job(t.ctx, t); err != nil || t.release() {
				return err
			}
		}
		return t.converse(t.ctx, step)
	})
	t.end(err)
}

// begin puts the frozen rules on record.
func (t *turnContext) begin() {
	t.recordStart()
	settings := t.settings
	t.log.Info("turn started", "model", settings.Model, "provider", settings.Provider, "effort", settings.ReasoningEffort,
		"mode", settings.Mode, "approvalPolicy", settings.ApprovalPolicy, "sandboxMode", settings.SandboxMode,
		"network", settings.Network.Enabled, "environments", environmentIDs(settings.Environments), "fullAccess", t.fullAccess())
}

// converse takes steps until the model has answered all that the user has said.
func (t *turnContext) converse(ctx context.Context, step *stepContext) error {
	for corrections := 0; ctx.Err() == nil; step = t.captureStep(ctx) {
		t.remember(step.briefing()...)
		t.remember(step.fileNews(ctx)...)
		t.remember(step.lateSkills(ctx)...)
		t.admit(ctx, step)
		reply, err := t.askWithin(ctx, step)
		if err != nil {
			return err
		}
		t.remember(reply.Entries...)

		calls := slices.DeleteFunc(slices.Clone(reply.Entries), func(e *model.Entry) bool { return e.Kind != model.Call })
		if len(calls) > 0 {
			t.remember(step.runCalls(ctx, calls)...)
			continue
		}
		if reply.Truncated {
			return errors.New("the model ran out of output tokens before it finished its answer")
		}
		if err := t.checkAnswer(reply.Entries); err != nil {
			if corrections++; corrections > maxCorrections {
				return err
			}
			t.remember(correction(err))
			continue
		}
		if t.release() {
			return nil
		}
	}
	return ctx.Err()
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
	if err == nil {
		err = s.rollout.Flush()
	}
	status := thread.Completed
	switch {
	case err != nil && t.ctx.Err() != nil:
		status, err = thread.Interrupted, nil
	case err != nil:
		status = thread.Failed
	}

	s.mu.Lock()
	t.releaseLocked()
	s.planReady = s.active == nil && status == thread.Completed && t.planning()
	s.mu.Unlock()

	t.mu.Lock()
	terminals := t.terminals
	t.terminals = nil
	t.mu.Unlock()
	if status == thread.Interrupted {
		s.terminals.Stop(terminals)
	}
	t.cancel() // so that a failed turn, too, waits only briefly for attachments
	last := t.captureSites(t.ctx)
	last.skills = t.skills.list()
	t.admit(t.ctx, last) // what the user said too late for an answer is still kept
	if status == thread.Interrupted {
		t.remember(&model.Entry{Kind: model.Context, Text: s.interruptedNote(terminals)})
	}

	s.contribute() // what only this turn still needed can go
	t.recorder.ended(status, err)
	outcome := t.recorder.outcome()
	t.recordEnd(outcome)
	t.log.Info("turn ended", "status", status, "error", err, "timing", fmt.Sprintf("%+v", outcome.Timing))
	s.announce()
	s.out.send(thread.TurnCompleted{TurnRef: t.ref(), Outcome: outcome})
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
