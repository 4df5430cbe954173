package gate

import (
	"cmp"
	"context"
	"fmt"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

// callMCP cannot confine a server's tool, so it asks unless the tool only reads.
func (o *Orchestrator) callMCP(ctx context.Context, t *Turn, itemID string, a tool.CallMCP, run func(tool.Grant) error) error {
	name := a.Server + "/" + a.Tool
	cwd := t.Workspace
	// A subagent has its parent's servers, which know nothing of its worktree.
	if place, ok := cmp.Or(t.Parent, t).Environments.KnownPlace(a.EnvironmentID); ok {
		cwd = place.Cwd
	}
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: name,
		question: thread.Approval{
			ItemID: itemID, Kind: thread.ToolApproval, EnvironmentID: a.EnvironmentID, Cwd: cwd,
			Title: fmt.Sprintf("Call %s of the MCP server %s on %s?", a.Tool, a.Server, a.EnvironmentID), Command: a.Arguments,
		},
		grants: []threadGrant{{kind: thread.ToolApproval, machine: t.Machine(a.EnvironmentID), subject: name}},
		judge: func() decision {
			switch {
			case t.Planning() && !a.ReadOnly:
				return refused(byPolicy, planModeReason)
			case a.ApprovalMode == "prompt", a.ApprovalMode == "writes" && !a.ReadOnly:
				return needsApproval("its server's default_tools_approval_mode is " + a.ApprovalMode)
			case a.ApprovalMode == "approve":
				return allowed(byRule, "its server's default_tools_approval_mode is approve")
			case t.FullAccess():
				return allowed(byPolicy, "full access")
			case t.Settings.ApprovalPolicy == thread.Untrusted:
				return needsApproval(untrustedReason)
			case a.ReadOnly:
				return allowed(byPolicy, "its server says that it only reads")
			default:
				return needsApproval("the tool may change things, and no sandbox confines it")
			}
		},
	})
	if err != nil {
		return err
	}
	return run(tool.Grant{})
}

// callEditor never asks: the editor declared the tool, and may ask the user itself.
func (o *Orchestrator) callEditor(ctx context.Context, t *Turn, itemID string, a tool.CallEditor, run func(tool.Grant) error) error {
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: a.Tool,
		question: thread.Approval{ItemID: itemID, Kind: thread.EditorToolApproval},
		judge: func() decision {
			if t.Planning() && !a.ReadOnly {
				return refused(byPolicy, planModeReason)
			}
			return allowed(byPolicy, "the editor declared this tool")
		},
	})
	if err != nil {
		return err
	}
	return run(tool.Grant{})
}
