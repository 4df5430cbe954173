package session

import (
	"errors"
	"fmt"
	"path/filepath"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/policy"
)

// execPolicy is the user's rules, and the grants that they have saved for each machine.
type execPolicy struct {
	rules policy.Rules
	saved map[policy.Machine][]policy.Grant
}

func savedRulesFile(dirs config.Dirs) string { return filepath.Join(dirs.State, "saved-rules.jsonl") }

func loadExecPolicy(dirs config.Dirs) (execPolicy, error) {
	rules, rulesErr := policy.LoadDir(filepath.Join(dirs.Config, "rules"))
	saved, savedErr := policy.LoadSaved(savedRulesFile(dirs))
	return execPolicy{rules, saved}, errors.Join(rulesErr, savedErr)
}

func ownerRules(id string, config thread.EnvironmentConfig) (policy.Rules, error) {
	return policy.Parse("rules of "+id, config.Rules)
}

// checkOwnerRules reports rules in an EnvironmentConfig that do not load.
func (c configuration) checkOwnerRules() error {
	for _, selection := range c.settings.Environments {
		if _, err := ownerRules(selection.EnvironmentID, selection.Config); err != nil {
			return err
		}
	}
	return nil
}

func (c configuration) machine(id string) policy.Machine {
	return policy.Machine{Environment: id, Fingerprint: c.manager.Fingerprint(id)}
}

// rulesOn returns the exec policy of one machine, as frozen in c.
func (c configuration) rulesOn(id string, config thread.EnvironmentConfig) (policy.Rules, error) {
	own, err := ownerRules(id, config)
	return c.execPolicy.rules.Merge(own).With(c.execPolicy.saved[c.machine(id)]), err
}

// withSaved adds the grants that the user has saved during a turn.
func (o *orchestrator) withSaved(rules policy.Rules, t *turnContext, id string) policy.Rules {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.savedIn != t {
		return rules
	}
	return rules.With(o.saved[id])
}

// save makes grants hold at once. Later turns read them from the file, so that
// deleting a line there takes one back.
func (o *orchestrator) save(t *turnContext, id string, grants []policy.Grant) {
	if err := policy.Save(savedRulesFile(o.session.host.dirs), t.machine(id), grants); err != nil {
		o.session.warn(fmt.Sprintf("The rule could not be saved, and holds for this turn only: %v", err))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.savedIn != t {
		o.savedIn, o.saved = t, map[string][]policy.Grant{}
	}
	o.saved[id] = append(o.saved[id], grants...)
}
