package gate

import (
	"fmt"

	"agent-sidecar/session/policy"
	"agent-sidecar/session/settings"
)

// withSaved adds to rules, which are v's, those that the user has saved since v was read.
func (o *Orchestrator) withSaved(rules policy.Rules, v settings.Version, id string) policy.Rules {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.savedAfter != v.Setup {
		return rules
	}
	return rules.With(o.saved[id])
}

// save makes rules hold at once. Later turns read them from the file, so that
// deleting a line there takes one back.
func (o *Orchestrator) save(t *Turn, id string, rules []policy.Grant) {
	if err := policy.Save(t.Policy.SavedFile, t.Machine(id), rules); err != nil {
		o.thread.Warn(fmt.Sprintf("The rule could not be saved, and holds for this turn only: %v", err))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.savedAfter != t.Setup {
		o.savedAfter, o.saved = t.Setup, map[string][]policy.Grant{}
	}
	o.saved[id] = append(o.saved[id], rules...)
}
