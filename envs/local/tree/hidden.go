package tree

import (
	"reflect"
	"slices"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// hider returns whether a path is hidden, by the profile that the owner's command runs under or by its watch.
func (o *owner) hider() func(machine.Path) bool {
	profiles := sync.OnceValues(func() (command, place sandbox.Profile) { // most checkpoints are empty
		return o.profile.Resolve(), profileOf(o.hidden)
	})
	return func(path machine.Path) bool {
		command, place := profiles()
		return command.CheckRead(path) != nil || place.CheckRead(path) != nil
	}
}

func profileOf(h machine.Hidden) sandbox.Profile {
	if len(h.DenyRead) == 0 && h.Home == "" {
		return sandbox.Unconfined()
	}
	return sandbox.Profile{DenyRead: h.DenyRead, HideCredentials: h.Home != "", Home: h.Home, AllowRead: h.AllowRead}.Resolve()
}

// A hiding is what a root does not copy: the files that are hidden from all who work there. No checkpoint could hold those.
type hiding struct {
	from     []machine.Hidden
	profiles []sandbox.Profile
	changed  bool // since the last scan
}

func (h *hiding) set(from []machine.Hidden) {
	if reflect.DeepEqual(from, h.from) {
		return
	}
	*h = hiding{from: from, changed: true}
	for _, hidden := range from {
		h.profiles = append(h.profiles, profileOf(hidden))
	}
}

func (h *hiding) hides(path string) bool {
	return len(h.profiles) > 0 && !slices.ContainsFunc(h.profiles, func(p sandbox.Profile) bool { return p.CheckRead(machine.Path(path)) == nil })
}

// hiddenInLocked returns what is hidden from an owner that is about to be watched in r, and from those that are.
func (x *Index) hiddenInLocked(r *root, next machine.Hidden) []machine.Hidden {
	all := []machine.Hidden{next}
	for _, o := range x.watchedLocked() {
		if slices.Contains(o.roots, r) && !reflect.DeepEqual(o.hidden, next) {
			all = append(all, o.hidden)
		}
	}
	return all
}
