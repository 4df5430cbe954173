package gate

import (
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
)

// DialsOf returns a Grant's Dial and Hosts, for a job that was started before the thread was resumed.
func (o *Orchestrator) DialsOf(job thread.Terminal, on policy.Machine) (func(context.Context, machine.Dial) bool, func() machine.Hosts) {
	g := &dialGate{
		orchestrator: o, machine: on, recorded: map[rollout.Decision]bool{},
		command: thread.Approval{ItemID: job.ItemID, EnvironmentID: job.EnvironmentID, Cwd: job.Cwd, Command: job.Command},
	}
	return g.decide, g.hosts
}

// hosts spells out what decideBetweenTurns would allow, for a machine that cannot ask.
func (g *dialGate) hosts() machine.Hosts {
	o, id := g.orchestrator, g.command.EnvironmentID
	_, v := o.thread.Current()
	selection, selected := settings.Find(v.Settings.Environments, id)
	if !selected || !settings.HasRules(selection) || v.Machine(id) != g.machine {
		return machine.Hosts{}
	}
	config := v.Effective(selection)
	rules, err := v.RulesOn(id, config)
	if err != nil {
		return machine.Hosts{}
	}
	hosts := machine.Hosts{Allow: config.Network.Allow, Decided: map[string]bool{}}
	for _, host := range append(o.withSaved(rules, v, id).Hosts(), o.grantedHosts(g.machine)...) {
		for _, protocol := range []string{"http", "https"} {
			dial := machine.Dial{Protocol: protocol, Host: host}
			verdict := g.judge(v, v.Settings.Environments, dial).verdict
			hosts.Decided[machine.HostKey(protocol, host)] = verdict == policy.Allow || verdict == policy.Prompt && o.holds([]threadGrant{g.grantFor(dial)})
		}
	}
	return hosts
}

func (o *Orchestrator) grantedHosts(on policy.Machine) (hosts []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for grant := range o.granted {
		if grant.kind == thread.NetworkApproval && grant.machine == on {
			hosts = append(hosts, grant.subject)
		}
	}
	return hosts
}
