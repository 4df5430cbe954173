package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
)

// An EnvironmentConfigOrigin says whose rules a machine runs under in a thread.
// The file and the editor are owners: no thread setting weakens what they give.
type EnvironmentConfigOrigin int

// A later origin outranks an earlier one.
const (
	FromThread EnvironmentConfigOrigin = iota // the thread's own settings
	FromFile                                  // environments.toml, as it is now
	FromEditor                                // lasts through reloads, resumes and being deselected
)

// ConfigOf returns a machine's config, whether or not it is selected, and where that comes from.
func (v Version) ConfigOf(id string) (thread.EnvironmentConfig, EnvironmentConfigOrigin) {
	if config, given := v.editorConfigs[id]; given {
		return config, FromEditor
	}
	if config := v.Manager.Configured(id).Config; config.FromOwner() {
		return config, FromFile
	}
	return thread.EnvironmentConfig{State: thread.FromThread}, FromThread
}

// EditorConfigs returns the configs that the editor has given, by environment. Do not modify them.
func (v Version) EditorConfigs() map[string]thread.EnvironmentConfig { return v.editorConfigs }

// SelectedIDs lists the selected machines, the primary first.
func (v Version) SelectedIDs() []string { return IDsOf(v.Settings.Environments) }

// PrimaryID names the machine for work that names none.
func (v Version) PrimaryID() (string, error) {
	switch s := v.Settings; {
	case s.RemovedPrimary != "":
		return "", fmt.Errorf("the primary environment %q is no longer configured, so name one with environment_id", s.RemovedPrimary)
	case len(s.Environments) == 0:
		return "", errors.New("no environment is selected")
	default:
		return s.Environments[0].EnvironmentID, nil
	}
}

// IsPrimary reports whether the id is PrimaryID.
func (v Version) IsPrimary(id string) bool {
	primary, err := v.PrimaryID()
	return err == nil && id == primary
}

// IDsOf lists the machines of selections.
func IDsOf(selections []thread.Selection) []string {
	ids := make([]string, len(selections))
	for i, selection := range selections {
		ids[i] = selection.EnvironmentID
	}
	return ids
}

// Find returns the selection of the machine with that id.
func Find(selections []thread.Selection, id string) (thread.Selection, bool) {
	if i := slices.Index(IDsOf(selections), id); i >= 0 {
		return selections[i], true
	}
	return thread.Selection{}, false
}

// selectEnvironments can hand a machine to the editor, but never overwrites what an owner has given.
func (v *Version) selectEnvironments(wanted []thread.Selection) error {
	var selections []thread.Selection
	for _, selection := range wanted {
		id, given := selection.EnvironmentID, selection.Config
		if _, known := v.Manager.Environment(id); !known {
			return fmt.Errorf("there is no machine %q; the known ones are: %s", id, strings.Join(v.Manager.IDs(), ", "))
		} else if _, twice := Find(selections, id); twice {
			return fmt.Errorf("machine %q is selected twice", id)
		} else if selection.Mirror && id == thread.LocalID {
			return fmt.Errorf("machine %q cannot be a mirror: it has the folder that mirrors follow", id)
		} else if err := given.Validate(); err != nil {
			return fmt.Errorf("machine %q: %w", id, err)
		}

		// An editor sends back what it was told, which the file may have changed since.
		if held, origin := v.ConfigOf(id); given.FromOwner() && !given.Equal(held) && !v.cameFromFile(selection) {
			if origin != FromThread {
				return fmt.Errorf("machine %q has a config from its owner, which only agent/environment/configure can change", id)
			}
			v.setEditorConfig(id, given)
		}
		var origin EnvironmentConfigOrigin
		if selection.Config, origin = v.ConfigOf(id); origin == FromFile && !v.cameFromFile(selection) {
			v.fileConfigs = append(slices.Clip(v.fileConfigs), selection)
		}
		selections = append(selections, v.withFolder(selection))
	}
	v.Settings.Environments = selections
	return nil
}

// withFolder gives a selection that has no folder of its own the project's, which
// is its own from then on, or else its machine's workdir, which it follows.
func (v Version) withFolder(s thread.Selection) thread.Selection {
	project, _ := v.Projects.SelectionsAt(v.Workspace)
	listed, _ := Find(project, s.EnvironmentID)
	switch {
	case s.Cwd != "" && s.Cwd != s.Workdir, s.Cwd == "" && s.BelowHome != "":
		return s.In(s.Folder())
	case listed.Folder() != "":
		s.Mirror = listed.Mirror
		return s.In(listed.Folder())
	}
	s.Workdir = v.Manager.Configured(s.EnvironmentID).Cwd
	if s.Cwd, s.BelowHome = s.Workdir, ""; s.EnvironmentID == thread.LocalID {
		s.Cwd = v.Workspace
	}
	return s
}

func (v Version) cameFromFile(selection thread.Selection) bool {
	return slices.ContainsFunc(v.fileConfigs, func(told thread.Selection) bool {
		return told.EnvironmentID == selection.EnvironmentID && told.Config.Equal(selection.Config)
	})
}

// configure is the editor's word on a selected machine.
func (v *Version) configure(id string, config thread.EnvironmentConfig) error {
	i := slices.Index(v.SelectedIDs(), id)
	if i < 0 {
		return fmt.Errorf("machine %q is not selected in this thread", id)
	} else if config.State == "" {
		return fmt.Errorf("the config for machine %q needs a state", id)
	} else if err := config.Validate(); err != nil {
		return fmt.Errorf("machine %q: %w", id, err)
	}
	v.setEditorConfig(id, config)
	v.Settings.Environments = slices.Clone(v.Settings.Environments)
	v.Settings.Environments[i].Config, _ = v.ConfigOf(id)
	return nil
}

func (v *Version) setEditorConfig(id string, config thread.EnvironmentConfig) {
	configs := map[string]thread.EnvironmentConfig{}
	maps.Copy(configs, v.editorConfigs)
	if delete(configs, id); config.FromOwner() {
		configs[id] = config
	}
	v.editorConfigs = configs
}

// followFiles carries the selections over from earlier files to the present ones.
// A thread that had all that a new one got also gets what has been added, after its own.
func (v *Version) followFiles(before *Setup) []thread.Selection {
	had, offered := v.SelectedIDs(), IDsOf(before.Defaults(v.Workspace))
	selections := v.stillConfigured(v.Settings.Environments)
	if len(offered) == 0 && len(before.Manager.IDs()) > 0 || slices.ContainsFunc(offered, func(id string) bool { return !slices.Contains(had, id) }) {
		return selections
	}
	for _, selection := range v.Defaults(v.Workspace) {
		_, known := v.Manager.Environment(selection.EnvironmentID)
		if _, selected := Find(selections, selection.EnvironmentID); known && !selected {
			selections = append(selections, selection)
		}
	}
	return selections
}

// stillConfigured drops the machines that are gone, with a warning, and puts back a primary that has returned.
func (v *Version) stillConfigured(selections []thread.Selection) (kept []thread.Selection) {
	s := &v.Settings
	for i, selection := range selections {
		id := selection.EnvironmentID
		if _, known := v.Manager.Environment(id); known {
			selection.Config = thread.EnvironmentConfig{} // it comes from its owner again
			kept = append(kept, selection)
			continue
		}
		warning := fmt.Sprintf("The machine %q is no longer configured, so this thread goes on without it.", id)
		if i == 0 && s.RemovedPrimary == "" {
			s.RemovedPrimary = id
			warning += " Until you select machines again, the model has to name one in every call."
		}
		v.Warnings = append(v.Warnings, warning)
	}
	if _, returned := v.Manager.Environment(s.RemovedPrimary); returned {
		kept, s.RemovedPrimary = slices.Insert(kept, 0, thread.Selection{EnvironmentID: s.RemovedPrimary}), ""
	}
	return kept
}
