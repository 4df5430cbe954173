package gate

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
func (o *Orchestrator) typeInput(ctx context.Context, t *Turn, itemID string, a tool.TypeInput, run func(tool.Grant) error) error {
	const interrupt = "\x03"
	place, term := a.Place, a.Terminal
	rules, err := t.RulesOn(place.ID, place.Config)
	if err != nil {
		return err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(a.Text) // a terminal takes CR for Enter
	script := policy.Analyze([]string{"sh", "-c", lines}, "")
	v := o.withSaved(rules, t.Version, place.ID).Judge(script)
	concern, escalated := cmp.Or(v.Prompt, v.Destructive), !place.Profile.Covers(term.Profile)
	if concern == "" && v.Forbidden == "" && v.Allowed == "" {
		if concern, err = uncoveredLoss(ctx, t, place, term.Cwd, script); err != nil {
			return err
		}
	}

	p := &approvalRequest{
		turn: t, subject: a.Text, confined: term.Profile.Confines(),
		question: thread.Approval{
			ItemID: itemID, Kind: thread.InputApproval, EnvironmentID: place.ID, Cwd: term.Cwd, Command: a.Text,
			Title: fmt.Sprintf("Type this into terminal %d (%.60s) on %s?", term.TerminalID, term.Command, place.ID),
		},
		judge: func() decision {
			switch {
			case a.Text == interrupt:
				return allowed(byPolicy, "it only interrupts")
			case v.Forbidden != "":
				return refused(byRule, v.Forbidden)
			case escalated && t.Planning():
				return refused(byPolicy, "that terminal can write, but "+planModeReason)
			case concern != "":
				return needsApproval(concern)
			case escalated:
				return needsApproval("that terminal runs outside this turn's sandbox")
			case t.Settings.ApprovalPolicy == thread.Untrusted:
				return needsApproval(untrustedReason)
			default:
				return allowed(byPolicy, modeReason(place))
			}
		},
	}
	if concern == "" {
		p.grants = []threadGrant{{kind: thread.InputApproval, machine: t.Machine(place.ID), subject: strconv.Itoa(term.TerminalID), outside: escalated}}
	}
	if _, err := o.settle(ctx, p); err != nil {
		return err
	}
	return run(tool.Grant{})
}
