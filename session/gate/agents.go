package gate

import (
	"context"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

// For returns the Orchestrator of a subagent's thread. What the user allows either of the two holds for both.
func (o *Orchestrator) For(thread Thread) *Orchestrator {
	return &Orchestrator{thread: thread, memory: o.memory}
}

// spawnAgent changes nothing by itself, unless it adds a worktree to the user's repository.
func (o *Orchestrator) spawnAgent(ctx context.Context, t *Turn, itemID string, a tool.SpawnAgent, run func(tool.Grant) error) error {
	local, known := t.Environments.KnownPlace(thread.LocalID)
	request := &approvalRequest{
		turn: t, subject: a.Name,
		question: thread.Approval{ItemID: itemID, Kind: thread.SubagentApproval, EnvironmentID: a.EnvironmentID},
		judge: func() decision {
			switch {
			case !a.Worktree:
				return allowed(byPolicy, "a subagent has no more rights than its turn")
			case t.Planning():
				return refused(byPolicy, planModeReason)
			case !known || !local.Profile.Writes():
				return refused(byPolicy, "a worktree takes the right to write on local")
			case t.Settings.ApprovalPolicy == thread.Untrusted:
				return needsApproval(untrustedReason)
			default:
				return allowed(byPolicy, modeReason(local))
			}
		},
	}
	if q := &request.question; a.Worktree && known {
		q.Title, q.EnvironmentID, q.Cwd = "Add a git worktree for the subagent "+a.Name+"?", local.ID, local.Cwd
	}
	if _, err := o.settle(ctx, request); err != nil {
		return err
	}
	return run(tool.Grant{})
}

// askUser allows nothing, so it leaves no decision on record. Its item has the answer.
func (o *Orchestrator) askUser(ctx context.Context, t *Turn, itemID string, a tool.AskUser, run func(tool.Grant) error) error {
	question := thread.Approval{
		ID: thread.NewID(), ThreadID: t.Ref.ThreadID, TurnID: t.Ref.TurnID, ItemID: itemID, Kind: thread.Question,
		Title: visibleLine(a.Question), Choices: []thread.Decision{thread.Accept, thread.Decline, thread.Cancel},
	}
	for _, option := range a.Options {
		question.Options = append(question.Options, visibleLine(option))
	}
	answered := t.Asking()
	answer, _ := o.thread.Approve(ctx, question) // a failure is no answer
	if answered(); answer.Decision == thread.Cancel {
		t.Cancel()
	}
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return run(tool.Grant{Reply: answer.Feedback})
}
