package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
)

// maxHosts bounds the places that one command can ask about in a turn.
const (
	maxHosts     = 256
	tooManyHosts = "Further connections were blocked: a command has a limit of 256 hosts and ports in a turn."
)

// A dialGate decides on the connections of one command. The command may outlive
// its turn, so each is judged by the turn that is running then or, between
// turns, by the thread's settings: that is how a change reaches the proxy.
type dialGate struct {
	orchestrator *Orchestrator
	command      thread.Approval // the question about the command itself
	machine      policy.Machine  // that it runs on

	mu       sync.Mutex // guards the rest
	turn     *Turn
	decided  map[machine.Dial]func() bool // in that turn, once for each destination
	refusals []string
	recorded map[rollout.Decision]bool // between turns
}

func (g *dialGate) decide(ctx context.Context, dial machine.Dial) bool {
	dial.ID, dial.Host = "", sandbox.CanonicalHost(dial.Host)
	t, current := g.orchestrator.thread.Current()
	if t == nil {
		return g.decideBetweenTurns(current, dial)
	}

	g.mu.Lock()
	if g.turn != t {
		g.turn, g.decided, g.refusals = t, map[machine.Dial]func() bool{}, nil
		clear(g.recorded)
	}
	if g.decided[dial] == nil && len(g.decided) < maxHosts {
		g.decided[dial] = sync.OnceValue(func() bool { return g.decideInTurn(ctx, t, dial) })
	}
	decision := g.decided[dial]
	if decision == nil && !slices.Contains(g.refusals, tooManyHosts) {
		g.refusals = append(g.refusals, tooManyHosts)
	}
	g.mu.Unlock()
	return decision != nil && decision()
}

func (g *dialGate) decideInTurn(ctx context.Context, t *Turn, dial machine.Dial) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.Ctx, cancel)()

	id, address := g.command.EnvironmentID, addressOf(dial)
	question := g.command
	question.Kind, question.Title = thread.NetworkApproval, fmt.Sprintf("Let this command on %s connect to %s?", id, address)
	_, err := g.orchestrator.settle(ctx, &approvalRequest{
		turn: t, question: question, subject: address, confined: true,
		grants: []threadGrant{g.grantFor(dial)},
		judge:  func() decision { return g.judge(t.Version, t.Environments.Selections(), dial) },
		offer:  func() []policy.Grant { return offerHost(g.judge(t.Version, t.Environments.Selections(), dial), dial) },
	})
	if err != nil && !errors.Is(err, ErrInterrupted) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.refusals = append(g.refusals, fmt.Sprintf("A connection to %s was blocked. %v", address, err))
	}
	return err == nil
}

// offerHost returns what "always" would save.
func offerHost(d decision, dial machine.Dial) []policy.Grant {
	if d.by == byRule { // no grant outranks a prompt rule
		return nil
	}
	return []policy.Grant{{Host: dial.Host}}
}

// decideBetweenTurns does not ask, since a question belongs to a turn.
func (g *dialGate) decideBetweenTurns(v settings.Version, dial machine.Dial) bool {
	o, command := g.orchestrator, g.command
	d := g.judge(v, v.Settings.Environments, dial)
	if d.verdict == policy.Prompt && o.holds([]threadGrant{g.grantFor(dial)}) {
		d = allowed(byGrant, grantReason)
	}
	allow := d.verdict == policy.Allow
	if !allow {
		o.thread.Warn(visibleLine(fmt.Sprintf("A command on %s was kept from the network while no turn was running (%.60s). "+
			"Add its hosts to network.allow to let it through.", command.EnvironmentID, command.Command)))
	}
	return g.recordOnce(rollout.Decision{
		ItemID: command.ItemID, Kind: thread.NetworkApproval, EnvironmentID: command.EnvironmentID, Cwd: command.Cwd,
		Subject: addressOf(dial), Allowed: allow, Sandboxed: allow, By: cmp.Or(d.by, byPolicy), Reason: d.reason,
	}) && allow
}

// recordOnce reports whether the decision is on record. A server may connect to one host all day.
func (g *dialGate) recordOnce(record rollout.Decision) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.recorded[record] && len(g.recorded) < maxHosts && g.orchestrator.thread.Record("", record) == nil {
		g.recorded[record] = true
	}
	return g.recorded[record]
}

func addressOf(dial machine.Dial) string { return net.JoinHostPort(dial.Host, strconv.Itoa(dial.Port)) }

func (g *dialGate) grantFor(dial machine.Dial) threadGrant {
	return threadGrant{kind: thread.NetworkApproval, machine: g.machine, subject: dial.Host}
}

func (g *dialGate) judge(v settings.Version, selections []thread.Selection, dial machine.Dial) decision {
	id := g.command.EnvironmentID
	selection, selected := settings.Find(selections, id)
	if !selected || !settings.HasRules(selection) || v.Machine(id) != g.machine {
		return refused(byPolicy, id+" is no longer in use in this thread")
	} else if id == thread.LocalID && entersForward(dial) {
		return refused(byPolicy, "that port is forwarded for the user, not for commands")
	}
	config := v.Effective(selection)
	rules, err := v.RulesOn(id, config)
	if err != nil {
		return refused(byRule, err.Error())
	}
	switch verdict, basis := g.orchestrator.withSaved(rules, v, id).Host(dial.Host, dial.Protocol); {
	case verdict != policy.Undecided:
		return decision{verdict: verdict, by: byRule, reason: basis}
	case config.Network.Allows(dial.Host):
		return allowed(byPolicy, "the network settings allow "+dial.Host)
	default:
		return needsApproval("the network allow-list does not have " + dial.Host)
	}
}

// notes tells the model which connections were refused, since programs seldom say.
func (g *dialGate) notes() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(g.refusals, "\n")
}
