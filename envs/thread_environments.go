package envs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/sandbox"
)

// ThreadEnvironments is a thread's selections and the origin of each one's
// config. It is a value: its methods return a successor and change nothing.
type ThreadEnvironments struct {
	selections []Selection
	// owned holds the configs that came from an owner, by environment id.
	// They outlast being deselected, so selecting again cannot shed one.
	owned map[string]EnvironmentConfig
}

// Selections returns the selections, the primary first. Do not modify them.
func (t ThreadEnvironments) Selections() []Selection { return t.selections }

// Owned returns the configs that owners have given, by environment id. Do not modify them.
func (t ThreadEnvironments) Owned() map[string]EnvironmentConfig { return t.owned }

// Select replaces the selections. It is a thread update, so it can hand an
// environment to an owner but never overwrites what an owner has given.
func (t ThreadEnvironments) Select(selections []Selection) (ThreadEnvironments, error) {
	next := ThreadEnvironments{owned: t.owned}
	for _, selection := range selections {
		id, given := selection.EnvironmentID, selection.Config
		if next.index(id) >= 0 {
			return t, fmt.Errorf("environment %q is selected twice", id)
		}
		if err := given.validate(); err != nil {
			return t, fmt.Errorf("environment %q: %w", id, err)
		}
		owned, hasOwner := t.owned[id]
		switch {
		case hasOwner && given.fromOwner() && !given.equal(owned):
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
func (t ThreadEnvironments) Configure(id string, config EnvironmentConfig) (ThreadEnvironments, error) {
	i := t.index(id)
	if i < 0 {
		return t, fmt.Errorf("environment %q is not selected in this thread", id)
	}
	if config.State == "" {
		return t, fmt.Errorf("the config for environment %q needs a state", id)
	}
	if err := config.validate(); err != nil {
		return t, fmt.Errorf("environment %q: %w", id, err)
	}
	t.selections = slices.Clone(t.selections)
	t.set(i, config)
	return t, nil
}

func (t ThreadEnvironments) index(id string) int {
	return slices.IndexFunc(t.selections, func(s Selection) bool { return s.EnvironmentID == id })
}

// set needs t.selections to be t's own.
func (t *ThreadEnvironments) set(i int, config EnvironmentConfig) {
	config.State = cmp.Or(config.State, FromThread)
	t.selections[i].Config = config

	owned := make(map[string]EnvironmentConfig)
	maps.Copy(owned, t.owned)
	delete(owned, t.selections[i].EnvironmentID)
	if config.fromOwner() {
		owned[t.selections[i].EnvironmentID] = config
	}
	t.owned = owned
}

func (c EnvironmentConfig) fromOwner() bool { return c.State != "" && c.State != FromThread }

// equal compares as an editor would see them, so that sending back what it got changes nothing.
func (c EnvironmentConfig) equal(other EnvironmentConfig) bool {
	a, errA := json.Marshal(c, json.Deterministic(true))
	b, errB := json.Marshal(other, json.Deterministic(true))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (c EnvironmentConfig) validate() error {
	switch c.State {
	case ConfigReady:
	case "", FromThread, ConfigPending, ConfigFailed:
		// Ignoring them could leave the machine under looser rules than were meant.
		if !c.equal(EnvironmentConfig{State: c.State, Reason: c.Reason}) {
			return fmt.Errorf("a config with rules of its own must have the state %q", ConfigReady)
		}
	default:
		return fmt.Errorf("config state %q is not one of %s, %s, %s or %s", c.State, FromThread, ConfigPending, ConfigReady, ConfigFailed)
	}
	return errors.Join(
		cmp.Or(c.SandboxMode, sandbox.ReadOnly).Validate(),
		cmp.Or(c.Network, &sandbox.Network{}).Validate(),
		sandbox.ValidateBackend(c.SandboxBackend),
		sandbox.ValidateDenyRead(c.DenyRead),
		sandbox.ValidateAllowRead(c.AllowRead),
	)
}
