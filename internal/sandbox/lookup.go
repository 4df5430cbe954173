package sandbox

import "agent-sidecar/internal/machine"

// A Lookup answers for a Layout in time that does not grow with its rules. Unlike
// [Layout.RuleFor] it takes paths as a command spelled them.
type Lookup struct {
	exact  map[machine.Path]Access
	folded map[machine.Path]Access // the strictest rule of all that are spelled alike
	pinned map[machine.Path]bool   // folded
}

// Lookup prepares l for many questions.
func (l Layout) Lookup() Lookup {
	k := Lookup{exact: map[machine.Path]Access{}, folded: map[machine.Path]Access{}, pinned: map[machine.Path]bool{}}
	for _, r := range l {
		k.exact[r.Path] = r.Access
		name := fold(r.Path)
		if other, ok := k.folded[name]; !ok || r.Access.isStricter(other) {
			k.folded[name] = r.Access
		}
		for ; !k.pinned[name]; name = name.Dir() {
			k.pinned[name] = true
		}
	}
	return k
}

// Access returns what may be done with a path whose links have been followed.
// A rule for another spelling can take access away, and never gives any.
func (k Lookup) Access(path machine.Path) Access {
	limit := CanWrite
	for ; ; path = path.Dir() {
		access, found := k.exact[path]
		if other, ok := k.folded[fold(path)]; ok && !found && other.isStricter(limit) {
			limit = other
		}
		switch {
		case !found && path != path.Dir():
		case limit.isStricter(access):
			return limit
		default:
			return access
		}
	}
}

// IsPinned reports whether path has a rule or leads to one, so that it must stay where it is.
func (k Lookup) IsPinned(path machine.Path) bool { return k.pinned[fold(path)] }

func (a Access) isStricter(other Access) bool {
	return a != other && (a == Hidden || other == CanWrite)
}
