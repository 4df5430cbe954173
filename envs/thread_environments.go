package envs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"agent-sidecar/internal/thread"
)

// ThreadEnvironments is a thread's selections and the origin of each one's
// config. It is a value: its methods return a successor and change nothing.
type ThreadEnvironments struct {
	selections []thread.Selection
	// owned holds the configs that came from an owner, by environment id.
	// They outlast being deselected, so selecting again cannot shed one.
	owned map[string]thread.EnvironmentConfig
}

// Selections returns the selections, the primary first. Do not modify them.
func (t ThreadEnvironments) Selections() []thread.Selection { return t.selections }

// Owned returns the configs that owners have given, by environment id. Do not modify them.
func (t ThreadEnvironments) Owned() map[string]thread.EnvironmentConfig { return t.owned }

// Select replaces the selections. It is a thread update, so it can hand an
// environment to an owner but never overwrites what an owner has given.
func (t ThreadEnvironments) Select(selections []thread.Selection) (ThreadEnvironments, error) {
	next := ThreadEnvironments{owned: t.owned}
	for _, selection := range selections {
		id, given := selection.EnvironmentID, selection.Config
		if next.index(id) >= 0 {
			return t, fmt.Errorf("environment %q is selected twice", id)
		}
		if err := given.Validate(); err != nil {
			return t, fmt.Errorf("environment %q: %w", id, err)
		}
		owned, hasOwner := t.owned[id]
		switch {
		case hasOwner && given.FromOwner() && !given.Equal(owned):
			return t, fmt.Errorf("environment %q has a config from its owner, which only agent/environment/configure can change", id)
		case hasOwner:
			given = owned
		}
		next.selections = append(next.selections, selection)
		next.set(len(next.selections)-1, given)
	}
	return next, nil
}

// Configure is the owner's word on a selected environment.
func (t ThreadEnvironments) Configure(id string, config thread.EnvironmentConfig) (ThreadEnvironments, error) {
	i := t.index(id)
	if i < 0 {
		return t, fmt.Errorf("environment %q is not selected in this thread", id)
	}
	if config.State == "" {
		return t, fmt.Errorf("the config for environment %q needs a state", id)
	}
	if err := config.Validate(); err != nil {
		return t, fmt.Errorf("environment %q: %w", id, err)
	}
	t.selections = slices.Clone(t.selections)
	t.set(i, config)
	return t, nil
}

func (t ThreadEnvironments) index(id string) int {
	return slices.IndexFunc(t.selections, func(s thread.Selection) bool { return s.EnvironmentID == id })
}

// set needs t.selections to be t's own.
func (t *ThreadEnvironments) set(i int, config thread.EnvironmentConfig) {
	config.State = cmp.Or(config.State, thread.FromThread)
	t.selections[i].Config = config

	owned := make(map[string]thread.EnvironmentConfig)
	maps.Copy(owned, t.owned)
	delete(owned, t.selections[i].EnvironmentID)
	if config.FromOwner() {
		owned[t.selections[i].EnvironmentID] = config
	}
	t.owned = owned
}
