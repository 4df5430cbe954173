package session

import (
	"context"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
)

// gatedThread is a Session as its Orchestrator sees it: the gate.Thread.
type gatedThread struct{ *Session }

func (s gatedThread) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	if s.IsSubagent() {
		return s.subagent.approve(ctx, approval)
	}
	defer s.events.Publish(thread.ApprovalResolved{ThreadID: s.id, ApprovalID: approval.ID})
	return s.approvals.Approve(ctx, approval)
}

func (s gatedThread) Record(turnID string, d rollout.Decision) error {
	s.host.log.Debug("decided", "thread", s.id, "turn", turnID, "kind", d.Kind, "environment", d.EnvironmentID, "allowed", d.Allowed, "by", d.By, "reason", d.Reason)
	return s.rollout.Append(rollout.Record{Type: rollout.Decided, TurnID: turnID, Decision: &d})
}

func (s gatedThread) Current() (*gate.Turn, settings.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active == nil {
		return nil, s.current
	}
	return &s.active.Turn, s.current
}

func (s gatedThread) Warn(message string) { s.warn(message) }
