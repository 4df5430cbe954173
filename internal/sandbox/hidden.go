package sandbox

import "agent-sidecar/internal/machine"

// Hidden returns what the profile keeps from the model.
func (p Profile) Hidden() machine.Hidden {
	hidden := machine.Hidden{DenyRead: p.DenyRead}
	if p.HideCredentials {
		hidden.Home, hidden.AllowRead = p.Home, p.AllowRead
	}
	return hidden
}
