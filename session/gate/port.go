package gate

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"agent-sidecar/envs/forward"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// forwardPort asks once for each forward. It offers nothing wider, since the forward itself lasts for the thread.
func (o *Orchestrator) forwardPort(ctx context.Context, t *Turn, itemID string, a tool.ForwardPort, run func(tool.Grant) error) error {
	title, subject, reach := describeForward(a.Request)
	_, err := o.settle(ctx, &approvalRequest{
		turn: t, subject: subject,
		question: thread.Approval{ItemID: itemID, Kind: thread.PortApproval, EnvironmentID: a.Place.ID, Cwd: a.Place.Cwd, Title: title, Command: subject},
		judge: func() decision {
			switch err := CheckForward(t.Version, t.Environments.Selections(), a.Request); {
			case err != nil:
				return refused(byPolicy, err.Error())
			case a.Reverse && t.Planning():
				return refused(byPolicy, planModeReason+", and commands could change things through that server")
			case t.FullAccess():
				return allowed(byPolicy, "full access")
			default:
				return needsApproval(reach)
			}
		},
	})
	if err != nil {
		return err
	}
	return run(tool.Grant{Env: t.Environments.Environment(a.Place.ID)})
}

// UsersForward is the decision on a forward that the user has asked for themselves.
func UsersForward(r ports.Request) rollout.Decision {
	_, subject, reach := describeForward(r)
	return rollout.Decision{Kind: thread.PortApproval, EnvironmentID: r.EnvironmentID, Subject: subject, Allowed: true, By: byUser, Answer: thread.Accept, Reason: reach}
}

// describeForward returns the question, what leads where, and who gains by it.
func describeForward(r ports.Request) (title, subject, reach string) {
	const until = ", until you stop the forward or close the thread"
	id, port := r.EnvironmentID, r.Port
	if r.Reverse {
		who := "every program on " + id + ", sandboxed or not and whoever runs it,"
		if id == thread.LocalID {
			who = "the sandboxed commands of every thread of this sidecar, and of any that shares a job with it,"
		}
		return fmt.Sprintf("Let commands on %s reach port %d of your machine?", id, port),
			fmt.Sprintf("localhost:%d on %s → localhost:%d on your machine", port, id, port),
			fmt.Sprintf("%s can then use whatever listens on your port %d, which no sandbox confines%s", who, port, until)
	}
	server := "in the sandbox"
	if r.ReachesOutside() {
		server = "outside the sandbox"
	} else if r.Server.Foreign {
		server = "in another sidecar's sandbox"
	}
	return fmt.Sprintf("Open port %d of %s on your machine?", port, id),
		fmt.Sprintf("127.0.0.1 on your machine → localhost:%d %s on %s", port, server, id),
		fmt.Sprintf("your browser and other programs on your machine, but no other host, can then reach the server on port %d %s on %s%s", port, server, id, until)
}

// CheckForward says why the settings allow no such forward, whoever asks for it.
func CheckForward(v settings.Version, selections []thread.Selection, r ports.Request) error {
	id := r.EnvironmentID
	selection, selected := settings.Find(selections, id)
	if !selected || !settings.HasRules(selection) {
		return errors.New(id + " is not in use in this thread")
	}
	config := v.Effective(selection)
	if !v.Confines(selection) || config.Network.Enabled {
		return nil // its commands have no localhost of their own to be kept in
	}
	if r.Reverse {
		return checkLocalhostRules(v, id, config)
	}
	here, selected := settings.Find(selections, thread.LocalID)
	if r.ReachesOutside() && selected && v.Confines(here) && v.Effective(here).Network.Enabled {
		return fmt.Errorf("the network of sandboxed commands on local is open, so through the forward they would reach a server outside the sandbox of %s", id)
	}
	return nil
}

// entersForward reports whether a local command's connection would. A job's proxy is in another process, and cannot tell.
func entersForward(dial machine.Dial) bool {
	host, _ := netip.ParseAddr(dial.Host)
	if dial.Host == "localhost" {
		host = forward.Localhost[0]
	}
	return forward.IsEntrance(netip.AddrPortFrom(host, uint16(dial.Port)))
}

func checkLocalhostRules(v settings.Version, id string, config thread.EnvironmentConfig) error {
	rules, err := v.RulesOn(id, config)
	if err != nil {
		return err
	}
	for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
		for _, protocol := range []string{"http", "https"} {
			if verdict, basis := rules.Host(host, protocol); verdict == policy.Forbidden {
				return errors.New(basis)
			}
		}
	}
	return nil
}
