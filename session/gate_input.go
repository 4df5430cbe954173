package session

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/tool"
)

// typeInput gates what the model types. A terminal may hold a shell, so its
// input is judged as a script where it reads as one.
func (o *orchestrator) typeInput(ctx context.Context, call *callScope, a tool.TypeInput, run func(tool.Grant) error) error {
	const interrupt = "\x03"
	t, place, term := call.step.turn, a.Place, a.Terminal
	rules, err := t.rulesOn(place.ID, place.Config)
	if err != nil {
		return err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(a.Text) // a terminal takes CR for Enter
	v := o.withSaved(rules, t, place.ID).Judge(policy.Analyze([]string{"sh", "-c", lines}, ""))
	concern, escalated := cmp.Or(v.Prompt, v.Destructive), !place.Profile.Covers(term.Profile)

	p := &petition{
		turn: t, subject: a.Text, confined: term.Profile.Confines(),
		question: thread.Approval{
			ItemID: call.ItemID(), Kind: thread.InputApproval, EnvironmentID: place.ID, Cwd: term.Cwd, Command: a.Text,
			Title: fmt.Sprintf("Type this into terminal %d (%.60s) on %s?", term.TerminalID, term.Command, place.ID),
		},
		judge: func() ruling {
			switch {
			case a.Text == interrupt:
				return allowed(byPolicy, "it only interrupts")
			case v.Forbidden != "":
				return refused(byRule, v.Forbidden)
			case escalated && t.planning():
				return refused(byPolicy, "that terminal can write, but "+planModeReason)
			case concern != "":
				return needsApproval(concern)
			case escalated:
				return needsApproval("that terminal runs outside this turn's sandbox")
			case t.settings.ApprovalPolicy == thread.Untrusted:
				return needsApproval(untrustedReason)
			default:
				return allowed(byPolicy, modeReason(place))
			}
		},
	}
	if concern == "" {
		p.permits = []permit{{kind: thread.InputApproval, environment: place.ID, subject: strconv.Itoa(term.TerminalID), outside: escalated}}
	}
	if _, err := o.settle(ctx, p); err != nil {
		return err
	}
	return run(tool.Grant{})
}
