package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// A Delegation says how a subagent's settings differ from its turn's. Nothing in it can add a right.
type Delegation struct {
	// EnvironmentID, if set, is the only machine that it keeps.
	EnvironmentID string
	ReadOnly      bool
	Model, Effort string
	OutputSchema  jsontext.Value
}

// Delegate returns the Version of a subagent. selections are those of the turn, with the answers that it has had.
func (v Version) Delegate(selections []thread.Selection, d Delegation) (Version, error) {
	// Without the machines that are confined, the rest could pass for full access.
	v.limited = !v.FullAccess()
	if id := d.EnvironmentID; id != "" {
		bound, selected := Find(selections, id)
		if !selected {
			return v, fmt.Errorf("environment %q is not selected for this turn; the selected ones are: %s", id, strings.Join(IDsOf(selections), ", "))
		}
		selections, v.Settings.RemovedPrimary = []thread.Selection{bound}, ""
	}
	v.Settings.Environments = slices.Clone(selections)
	update := thread.Update{OutputSchema: d.OutputSchema}
	if update.OutputSchema == nil {
		update.OutputSchema = jsontext.Value("null")
	}
	if d.ReadOnly {
		update.Mode = new(thread.PlanMode)
	}
	if d.Model != "" {
		update.Model = &d.Model
	}
	if d.Effort != "" {
		update.ReasoningEffort = &d.Effort
	}
	return v.Apply(v.Setup, Change{Update: update})
}
