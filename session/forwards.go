package session

import (
	"context"
	"fmt"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/settings"
)

// Forwards lists the thread's forwarded ports.
func (s *Session) Forwards() []thread.Forward { return s.ports.List() }

// Forward opens a port for the user, whose request is the approval.
func (s *Session) Forward(ctx context.Context, ref thread.PortRef) (thread.Forward, error) {
	v := s.version()
	selection, selected := settings.Find(v.Settings.Environments, ref.EnvironmentID)
	if !selected || !settings.HasRules(selection) {
		return thread.Forward{}, thread.Errorf(thread.BadRequest, "%q is not in use in this thread", ref.EnvironmentID)
	}
	environments := v.Snapshot(s.withBuffers)
	machine := environments.Environment(ref.EnvironmentID)
	info, err := machine.Info(ctx)
	if err != nil {
		return thread.Forward{}, err
	}
	request, err := ports.Prepare(ctx, machine, ref, environments.Place(selection, info).Profile.InThread(s.id))
	if err != nil {
		return thread.Forward{}, refuse(err)
	} else if found, ok := s.ports.Find(request); ok {
		return found, nil
	} else if err := gate.CheckForward(v, v.Settings.Environments, request); err != nil {
		return thread.Forward{}, refuse(err)
	}
	if s.rollout.Begun() {
		if err := (gatedThread{s}).Record("", gate.UsersForward(request)); err != nil {
			return thread.Forward{}, fmt.Errorf("not forwarded, because the decision could not be recorded: %w", err)
		}
	}
	defer func() { s.stopOutdatedForwards(s.version()) }() // the settings may have changed meanwhile
	return s.ports.Open(ctx, machine, request)
}

// StopForward ends a forward and its connections.
func (s *Session) StopForward(ref thread.PortRef) error {
	if !s.ports.Stop(ref) {
		return thread.Errorf(thread.NotFound, "port %d is not forwarded that way for %q", ref.Port, ref.EnvironmentID)
	}
	return nil
}

// stopOutdatedForwards ends those that v would not allow, or whose machine it has replaced.
func (s *Session) stopOutdatedForwards(v settings.Version) {
	s.ports.StopIf(func(r ports.Request, machine envs.Environment) bool {
		err := gate.CheckForward(v, v.Settings.Environments, r)
		if current, _ := v.Manager.Environment(r.EnvironmentID); err == nil && current != machine {
			err = fmt.Errorf("the entry of %s has changed", r.EnvironmentID)
		}
		if err != nil {
			s.events.Publish(thread.Warning{ThreadID: s.id, Message: fmt.Sprintf("The forward of port %d for %s was stopped: %v.", r.Port, r.EnvironmentID, err)})
		}
		return err != nil
	})
}

// offerPort is tool.Call.Listening.
func (s *Session) offerPort(environmentID, itemID string, port int) {
	ref := thread.PortRef{EnvironmentID: environmentID, Port: port}
	if !slices.ContainsFunc(s.ports.List(), func(f thread.Forward) bool { return f.PortRef == ref }) {
		s.events.Publish(thread.PortListening{ThreadID: s.id, EnvironmentID: environmentID, Port: port, ItemID: itemID})
	}
}
