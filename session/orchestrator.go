package session

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tool"
)

// The orchestrator is the one gate that every side effect passes.
type orchestrator struct {
	session *Session
}

func newOrchestrator(s *Session) *orchestrator { return &orchestrator{session: s} }

// gate is tool.Scope.Gate. It asks about everything that the user has not opened up.
func (o *orchestrator) gate(ctx context.Context, call *callScope, action tool.Action, run func(tool.Grant) error) error {
	t := call.step.turn
	question := thread.Approval{ItemID: call.ItemID(), Choices: []thread.Decision{thread.Accept, thread.Decline, thread.Cancel}}
	var place *tool.Place
	switch a := action.(type) {
	case tool.RunCommand:
		place = a.Place
		question.Kind, question.Title, question.Cwd = thread.CommandApproval, "Run this command?", a.Cwd
		question.Command, question.Reason = a.Script, a.Justification
	case tool.TypeInput:
		return run(tool.Grant{})
	case tool.EditFiles:
		place = a.Place
		question.Kind, question.Title, question.Cwd, question.Changes = thread.PatchApproval, "Apply this patch?", place.Cwd, a.Changes
	case tool.CallMCP:
		question.Kind, question.Title = thread.ToolApproval, fmt.Sprintf("Call %s of the MCP server %s?", a.Tool, a.Server)
		question.EnvironmentID, question.Cwd, question.Command = a.EnvironmentID, t.workspace, a.Arguments
		if a.ApprovalMode == "prompt" || a.ApprovalMode != "approve" && !a.ReadOnly && !t.fullAccess() {
			if _, err := t.approve(ctx, question); err != nil {
				return err
			}
		}
		return run(tool.Grant{})
	default:
		return &tool.Refusal{Reason: fmt.Sprintf("Refused: %T is not an action that can be allowed.", action)}
	}
	question.EnvironmentID = place.ID
	env, _ := t.manager.Environment(place.ID)
	grant := tool.Grant{Env: env}
	if place.Profile != nil || t.settings.ApprovalPolicy == thread.Untrusted {
		answer, err := t.approve(ctx, question)
		if err != nil {
			return err
		}
		grant.Hunks = answer.Hunks
	}
	if err := run(grant); !errors.Is(err, tool.ErrSandboxDenied) {
		return err
	}
	return nil
}

// approve asks the user. Anything but a clear yes is an error.
func (t *TurnContext) approve(ctx context.Context, question thread.Approval) (thread.Answer, error) {
	if t.settings.ApprovalPolicy == thread.Never || t.settings.Mode == thread.PlanMode {
		return thread.Answer{}, &tool.Refusal{Reason: "Refused: this needs the user's approval, which cannot be asked for now."}
	}
	question.ID, question.ThreadID, question.TurnID = newID(), t.session.id, t.id
	answered := t.recorder.asking()
	answer, err := t.session.host.editor.Approve(ctx, question)
	answered()
	t.session.out.send(thread.ApprovalResolved{ApprovalID: question.ID})
	switch {
	case ctx.Err() != nil:
		return answer, errNotRun
	case err != nil:
		return answer, &tool.Refusal{Reason: fmt.Sprintf("Refused: the editor gave no answer: %v", err)}
	case answer.Decision == thread.Accept:
		return answer, nil
	case answer.Decision == thread.Cancel:
		t.cancel()
	}
	return answer, &tool.Refusal{Reason: "The user declined this. " + answer.Feedback}
}
