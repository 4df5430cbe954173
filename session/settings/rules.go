package settings

import (
	"errors"
	"path/filepath"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/policy"
)

// ExecPolicy is the user's rules, and the rules that they have saved for each machine.
type ExecPolicy struct {
	Rules     policy.Rules
	SavedFile string
	saved     map[policy.Machine][]policy.Grant
}

// LoadExecPolicy reads it from the user's folders.
func LoadExecPolicy(dirs config.Dirs) (ExecPolicy, error) {
	savedFile := filepath.Join(dirs.State, "saved-rules.jsonl")
	rules, rulesErr := policy.LoadDir(filepath.Join(dirs.Config, "rules"))
	saved, savedErr := policy.LoadSaved(savedFile)
	return ExecPolicy{rules, savedFile, saved}, errors.Join(rulesErr, savedErr)
}

func ownerRules(id string, config thread.EnvironmentConfig) (policy.Rules, error) {
	return policy.Parse("rules of "+id, config.Rules)
}

func checkConfig(id string, config thread.EnvironmentConfig) error {
	_, err := ownerRules(id, config)
	return errors.Join(config.Validate(), err)
}

// checkOwnerRules reports rules in an EnvironmentConfig that do not load.
func (v Version) checkOwnerRules() error {
	for _, selection := range v.Settings.Environments {
		if _, err := ownerRules(selection.EnvironmentID, selection.Config); err != nil {
			return err
		}
	}
	return nil
}

// Machine identifies the machine that has the id now. What the user allows is bound to that.
func (v Version) Machine(id string) policy.Machine {
	return policy.Machine{Environment: id, Fingerprint: v.Manager.Fingerprint(id)}
}

// RulesOn returns the exec policy of one machine, as frozen in v.
func (v Version) RulesOn(id string, config thread.EnvironmentConfig) (policy.Rules, error) {
	own, err := ownerRules(id, config)
	return v.Policy.Rules.Merge(own).With(v.Policy.saved[v.Machine(id)]), err
}
