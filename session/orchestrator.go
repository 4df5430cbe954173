package session

import (
	"context"
	"fmt"
	"sync"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/tool"
)

// The orchestrator is the one gate that every side effect passes: exec policy,
// approval, the choice of sandbox, and after a denial the offer to leave it.
// Each kind of action has a file that says how it is judged.
type orchestrator struct {
	session *Session

	mu      sync.Mutex // guards the rest
	granted map[permit]bool
	open    map[*petition]context.CancelFunc // withdraws the question
	// saved holds what the user has saved since savedIn, a turn, read its rules.
	saved   map[string][]policy.Grant // by environment
	savedIn *turnContext
}

func newOrchestrator(s *Session) *orchestrator {
	return &orchestrator{session: s, granted: map[permit]bool{}, open: map[*petition]context.CancelFunc{}}
}

// gate is tool.Scope.Gate.
func (o *orchestrator) gate(ctx context.Context, call *callScope, action tool.Action, run func(tool.Grant) error) error {
	switch action := action.(type) {
	case tool.RunCommand:
		return o.runCommand(ctx, call, action, run)
	case tool.TypeInput:
		return o.typeInput(ctx, call, action, run)
	case tool.EditFiles:
		return o.editFiles(ctx, call, action, run)
	case tool.ReadCredential:
		return o.readCredential(ctx, call, action, run)
	case tool.CallMCP:
		return o.callMCP(ctx, call, action, run)
	default:
		return &tool.Refusal{Reason: fmt.Sprintf("Refused: %T is not an action that can be allowed.", action)}
	}
}

// callMCP cannot confine a server's tool, so it asks unless the tool only reads.
func (o *orchestrator) callMCP(ctx context.Context, call *callScope, a tool.CallMCP, run func(tool.Grant) error) error {
	t, name := call.step.turn, a.Server+"/"+a.Tool
	_, err := o.settle(ctx, &petition{
		turn: t, subject: name,
		question: thread.Approval{
			ItemID: call.ItemID(), Kind: thread.ToolApproval, EnvironmentID: a.EnvironmentID, Cwd: t.cwdOn(a.EnvironmentID),
			Title: fmt.Sprintf("Call %s of the MCP server %s on %s?", a.Tool, a.Server, a.EnvironmentID), Command: a.Arguments,
		},
		permits: []permit{{kind: thread.ToolApproval, environment: a.EnvironmentID, subject: name}},
		judge: func() ruling {
			switch {
			case t.planning() && !a.ReadOnly:
				return refused(byPolicy, planModeReason)
			case a.ApprovalMode == "prompt", a.ApprovalMode == "writes" && !a.ReadOnly:
				return needsApproval("its server's default_tools_approval_mode is " + a.ApprovalMode)
			case a.ApprovalMode == "approve":
				return allowed(byRule, "its server's default_tools_approval_mode is approve")
			case t.fullAccess():
				return allowed(byPolicy, "full access")
			case t.settings.ApprovalPolicy == thread.Untrusted:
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
