package session

import (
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
	orchestrator *orchestrator
	command      thread.Approval // the question about the command itself

	mu       sync.Mutex // guards the rest
	turn     *turnContext
	decided  map[machine.Dial]func() bool // in that turn, once for each destination
	refusals []string
}

func (g *dialGate) decide(ctx context.Context, dial machine.Dial) bool {
	dial.ID, dial.Host = "", sandbox.CanonicalHost(dial.Host)
	s := g.orchestrator.session
	s.mu.Lock()
	t, current := s.active, s.current
	s.mu.Unlock()
	if t == nil {
		return g.decideBetweenTurns(current, dial)
	}

	g.mu.Lock()
	if g.turn != t {
		g.turn, g.decided, g.refusals = t, map[machine.Dial]func() bool{}, nil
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

func (g *dialGate) decideInTurn(ctx context.Context, t *turnContext, dial machine.Dial) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()

	id, address := g.command.EnvironmentID, net.JoinHostPort(dial.Host, strconv.Itoa(dial.Port))
	question := g.command
	question.Kind, question.Title = thread.NetworkApproval, fmt.Sprintf("Let this command on %s connect to %s?", id, address)
	_, err := g.orchestrator.settle(ctx, &petition{
		turn: t, question: question, subject: address, confined: true,
		permits: []permit{g.permit(dial)},
		judge:   func() ruling { return g.judge(t.configuration, t.selections(), t, dial) },
		offer: func() []policy.Grant {
			if g.judge(t.configuration, t.selections(), t, dial).by == byRule { // no grant outranks a prompt rule
				return nil
			}
			return []policy.Grant{{Host: dial.Host}}
		},
	})
	if err != nil && !errors.Is(err, errNotRun) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.refusals = append(g.refusals, fmt.Sprintf("A connection to %s was blocked. %v", address, err))
	}
	return err == nil
}

// decideBetweenTurns does not ask, since a question belongs to a turn.
func (g *dialGate) decideBetweenTurns(c configuration, dial machine.Dial) bool {
	o := g.orchestrator
	o.mu.Lock()
	last := o.savedIn
	o.mu.Unlock()
	if last != nil && last.setup != c.setup { // c has read the file since
		last = nil
	}
	r := g.judge(c, c.settings.Environments, last, dial)
	allow := r.decision == policy.Allow || r.decision == policy.Prompt && o.holds([]permit{g.permit(dial)})
	o.session.host.log.Debug("connection between turns", "thread", o.session.id, "environment", g.command.EnvironmentID,
		"host", dial.Host, "allowed", allow, "reason", r.reason)
	if !allow {
		o.session.warn(visibleLine(fmt.Sprintf("A command on %s was kept from the network while no turn was running (%.60s). "+
			"Add its hosts to network.allow to let it through.", g.command.EnvironmentID, g.command.Command)))
	}
	return allow
}

func (g *dialGate) permit(dial machine.Dial) permit {
	return permit{kind: thread.NetworkApproval, environment: g.command.EnvironmentID, subject: dial.Host}
}

// judge counts the grants that were saved during the given turn too.
func (g *dialGate) judge(c configuration, selections []thread.Selection, t *turnContext, dial machine.Dial) ruling {
	id := g.command.EnvironmentID
	i := slices.IndexFunc(selections, func(s thread.Selection) bool { return s.EnvironmentID == id })
	if i < 0 || !hasRules(selections[i]) {
		return refused(byPolicy, id+" is no longer in use in this thread")
	}
	config := c.effective(selections[i])
	rules, err := c.rulesOn(id, config)
	if err != nil {
		return refused(byRule, err.Error())
	}
	switch decision, basis := g.orchestrator.withSaved(rules, t, id).Host(dial.Host, dial.Protocol); {
	case decision != policy.Undecided:
		return ruling{decision: decision, by: byRule, reason: basis}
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
