package envs

import (
	"slices"

	"agent-sidecar/internal/thread"
)

// A Manager holds the machines that the user had named at one time. It never
// changes, and is safe for concurrent use. The connections belong to its maker.
type Manager struct {
	ids       []string
	defaultID string
	members   map[string]Member
}

// A Member is one machine of a Manager.
type Member struct {
	Environment Environment
	// Selection is what environments.toml says about working there.
	Selection thread.Selection
	// Fingerprint tells apart the machines that one id has named over time.
	Fingerprint string
	// OnlyInProjects leaves it out of the Defaults, unless it is the default machine.
	OnlyInProjects bool
}

// NewManager returns a Manager of members. defaultID is one of their ids, or empty.
func NewManager(defaultID string, members ...Member) *Manager {
	m := &Manager{defaultID: defaultID, members: map[string]Member{}}
	for _, member := range members {
		id := member.Selection.EnvironmentID
		m.ids, m.members[id] = append(m.ids, id), member
	}
	return m
}

// IDs lists the machines: local, if it is one, and then the rest as they were written.
func (m *Manager) IDs() []string { return slices.Clone(m.ids) }

// Environment returns the machine that has the id.
func (m *Manager) Environment(id string) (Environment, bool) {
	found, ok := m.members[id]
	return found.Environment, ok
}

// Configured returns the selection that environments.toml describes for one of
// IDs. Its lists and pointers are shared, and must not be changed.
func (m *Manager) Configured(id string) thread.Selection { return m.members[id].Selection }

// Fingerprint changes when an id is pointed at another machine. That of local is empty.
func (m *Manager) Fingerprint(id string) string { return m.members[id].Fingerprint }

// Defaults returns what a new thread outside any project selects: the default machine and
// then the rest, or nothing if there is no default.
func (m *Manager) Defaults() []thread.Selection {
	if m.defaultID == "" {
		return nil
	}
	selections := []thread.Selection{m.Configured(m.defaultID)}
	for _, id := range m.ids {
		if id != m.defaultID && !m.members[id].OnlyInProjects {
			selections = append(selections, m.Configured(id))
		}
	}
	return selections
}
