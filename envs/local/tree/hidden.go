package tree

import (
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// hider returns whether a path is hidden, by the profile that the owner's command runs under or by its watch.
func (o *owner) hider() func(machine.Path) bool {
	command, place := o.profile.Resolve(), sandbox.Unconfined()
	if h := o.hidden; len(h.DenyRead) > 0 || h.Home != "" {
		place = sandbox.Profile{DenyRead: h.DenyRead, HideCredentials: h.Home != "", Home: h.Home, AllowRead: h.AllowRead}.Resolve()
	}
	return func(path machine.Path) bool { return command.CheckRead(path) != nil || place.CheckRead(path) != nil }
}
