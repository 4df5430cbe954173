package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
	"agent-sidecar/session/web"
)

// A fetchGate decides on the hosts of one fetch, as on those of a command. A page is fetched from
// this machine, so local's rules apply or, in a thread that has not selected it, the first machine's.
// For a subagent that is its parent's thread, or binding it to a lax machine would lift local's rules.
type fetchGate struct {
	*dialGate
	turn, top *Turn
	selection thread.Selection
	reach     web.Reach
	passed    []machine.Dial
}

func (o *Orchestrator) newFetchGate(t *Turn, itemID string) *fetchGate {
	g := &fetchGate{turn: t, top: cmp.Or(t.Parent, t), reach: web.Public}
	selections := g.top.Environments.Selections()
	if local, selected := settings.Find(selections, thread.LocalID); selected {
		g.selection = local
	} else if len(selections) > 0 {
		g.selection = selections[0]
	}
	if slices.Contains(t.SelectedIDs(), thread.LocalID) {
		g.reach = web.AsACommand
	}
	id := g.selection.EnvironmentID
	question := thread.Approval{ItemID: itemID, Kind: thread.NetworkApproval, EnvironmentID: id, Cwd: cmp.Or(g.selection.Cwd, t.Workspace)}
	g.dialGate = &dialGate{orchestrator: o, command: question, machine: t.Machine(id)}
	return g
}

// CanFetch reports whether there is a host that a turn could fetch a page from.
func (o *Orchestrator) CanFetch(t *Turn) bool {
	if len(t.Settings.Environments) == 0 {
		return false
	} else if t.Settings.ApprovalPolicy != thread.Never {
		return true
	}
	g := o.newFetchGate(t, "")
	config := t.Effective(g.selection)
	if g.unconfined() || config.Network.Enabled || len(config.Network.Allow) > 0 || len(o.grantedHosts(g.machine)) > 0 {
		return true
	}
	rules, err := t.RulesOn(g.selection.EnvironmentID, config)
	return err == nil && slices.ContainsFunc(rules.Hosts(), func(host string) bool {
		secure, _ := rules.Host(host, "https")
		plain, _ := rules.Host(host, "http")
		return secure == policy.Allow || plain == policy.Allow
	})
}

func (o *Orchestrator) fetchPage(ctx context.Context, t *Turn, itemID string, a tool.FetchPage, run func(tool.Grant) error) error {
	g := o.newFetchGate(t, itemID)
	if err := g.pass(ctx, a.Address); err != nil {
		return err
	}
	return run(tool.Grant{Web: web.Leave{Reach: g.reach, Follow: g.pass}})
}

// pass decides on the first address, or on a redirect. A yes holds for that host, port and protocol until the fetch ends.
func (g *fetchGate) pass(ctx context.Context, address web.Address) error {
	dial, question := address.Dial, g.command
	if slices.Contains(g.passed, dial) {
		return nil
	}
	question.Title, question.Command = fmt.Sprintf("Fetch a page from %s?", addressOf(dial)), address.String()
	if len(g.passed) > 0 {
		question.Title = fmt.Sprintf("Follow a redirect from %s to %s?", g.passed[len(g.passed)-1].Host, addressOf(dial))
	}
	_, err := g.orchestrator.settle(ctx, &approvalRequest{
		turn: g.turn, question: question, subject: address.String(),
		grants: []threadGrant{g.grantFor(dial)},
		judge:  func() decision { return g.judgeFetch(dial) },
		offer:  func() []policy.Grant { return offerHost(g.judgeFetch(dial), dial) },
	})
	if err == nil {
		g.passed = append(g.passed, dial)
	}
	return err
}

func (g *fetchGate) judgeFetch(dial machine.Dial) decision {
	t := g.top
	if err := g.reach.CheckHost(dial.Host); err != nil {
		return refused(byPolicy, err.Error())
	}
	// What is forbidden on this machine stays so, whoever's rules decide the rest.
	own, _ := t.ConfigOf(thread.LocalID)
	if rules, err := t.RulesOn(thread.LocalID, own); err != nil {
		return refused(byRule, err.Error())
	} else if verdict, basis := rules.Host(dial.Host, dial.Protocol); verdict == policy.Forbidden {
		return refused(byRule, basis)
	}
	d := g.judge(t.Version, t.Environments.Selections(), dial)
	if d.verdict == policy.Prompt && d.by != byRule && g.unconfined() {
		return allowed(byPolicy, "commands have no sandbox, and so reach any host")
	}
	return d
}

func (g *fetchGate) unconfined() bool { return !g.top.Confines(g.selection) && !g.turn.Planning() }

// searchWeb seldom asks: the user has turned it on, and the query goes to the provider, which has the whole thread.
func (o *Orchestrator) searchWeb(ctx context.Context, t *Turn, itemID string, a tool.SearchWeb, run func(tool.Grant) error) error {
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: a.Query,
		question: thread.Approval{
			ItemID: itemID, Kind: thread.SearchApproval, EnvironmentID: thread.LocalID, Cwd: t.Workspace, Command: a.Query,
			Title: fmt.Sprintf("Let %s search the web for this?", t.Settings.Provider),
		},
		grants: []threadGrant{{kind: thread.SearchApproval, subject: t.Settings.Provider}},
		judge: func() decision {
			if t.Settings.ApprovalPolicy == thread.Untrusted {
				return needsApproval(untrustedReason)
			}
			return allowed(byPolicy, "web_search is on")
		},
	})
	if err != nil {
		return err
	}
	return run(tool.Grant{})
}
