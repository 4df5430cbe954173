package tree

import (
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// hider returns whether a path is hidden, by the profile that the owner's command runs under or by its watch.
func (o *owner) hider() func(machine.Path) bool {
	profiles := sync.OnceValues(func() (command, place sandbox.Profile) { // most checkpoints are empty
		place = sandbox.Unconfined()
		if h := o.hidden; len(h.DenyRead) > 0 || h.Home != "" {
			place = sandbox.Profile{DenyRead: h.DenyRead, HideCredentials: h.Home != "", Home: h.Home, AllowRead: h.AllowRead}.Resolve()
		}
		return o.profile.Resolve(), place
	})
	return func(path machine.Path) bool {
		command, place := profiles()
		return command.CheckRead(path) != nil || place.CheckRead(path) != nil
	}
}
