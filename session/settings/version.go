// Package settings holds what governs a thread, as versions that never change.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
	"agent-sidecar/session/trust"
)

// A Setup is one reading of the user's files. It never changes.
type Setup struct {
	Config   *config.Config
	Catalog  *model.Catalog
	Manager  *envs.Manager
	Projects envs.Projects
	Policy   ExecPolicy
	Trust    trust.Store
}

// Defaults returns what a new thread in a local folder selects.
func (s *Setup) Defaults(workspace machine.Path) []thread.Selection {
	return s.Projects.Defaults(s.Manager, workspace)
}

// A Version is all that governs a thread at one time. It is a value whose
// parts are replaced and never modified, so a copy is a clone.
type Version struct {
	*Setup
	Workspace machine.Path // the local cwd
	Settings  thread.Settings
	// Warnings say what the change that made this version could not keep.
	Warnings []string
	// Repositories is filled in, once for each machine, by the turn that runs under this version.
	Repositories *trust.Repositories

	AnswerSchema *jsonschema.Resolved            // of the final answer, if it has one
	InputSchemas map[string]*jsonschema.Resolved // of the dynamic tools, by name

	editorConfigs map[string]thread.EnvironmentConfig
	// fileConfigs holds each config that environments.toml has given a selection, for when an editor sends it back.
	fileConfigs   []thread.Selection
	editorServers map[string]config.MCPServer
	// limited means that it is a subagent's, whose turn has no full access.
	limited bool
}

// A Change is anything that a client can alter.
type Change struct {
	thread.Update
	// Configure holds the editor's configs for selected machines, by id.
	Configure map[string]thread.EnvironmentConfig
	// MCPServers, unless nil, replaces the servers that the editor has brought.
	MCPServers map[string]config.MCPServer
}

// New returns the first Version of a thread: the configured defaults, with update applied.
func New(setup *Setup, workspace machine.Path, update thread.Update) (Version, error) {
	file := setup.Config
	v := Version{Workspace: workspace, Settings: thread.Settings{
		Model: file.Model, Provider: file.Provider, ReasoningEffort: file.ReasoningEffort,
		Mode:           thread.DefaultMode,
		ApprovalPolicy: thread.ApprovalPolicy(file.ApprovalPolicy),
		SandboxMode:    file.SandboxMode,
		Network:        sandbox.Network{Enabled: file.Network.Enabled || file.WorkspaceWrite.NetworkAccess, Allow: file.Network.Allow},
	}}
	if update.Environments == nil {
		defaults := setup.Defaults(workspace)
		for _, id := range IDsOf(defaults) {
			if _, known := setup.Manager.Environment(id); !known {
				return v, fmt.Errorf("projects.toml gives this folder the machine %q, which environments.toml lacks; add it, or run: agent-sidecar env remove --project %[1]s", id)
			}
		}
		update.Environments = &defaults
	}
	return v.Apply(setup, Change{Update: update})
}

// Apply returns the Version that follows v. Every change passes it, so no Version is invalid.
// It may start a process, to try an owner's rules, so no lock should be held.
func (v Version) Apply(setup *Setup, change Change) (Version, error) {
	before, update := v, change.Update
	v.Setup, v.Warnings = setup, nil
	if before.Setup != setup || v.Repositories == nil {
		v.Repositories = v.Repositories.Next(setup.Trust)
	}
	v.chooseModel(update)
	s := &v.Settings
	assign(&s.Mode, update.Mode)
	assign(&s.ApprovalPolicy, update.ApprovalPolicy)
	assign(&s.SandboxMode, update.SandboxMode)
	// Unlike a clone, Concat makes an empty list nil, so that it does not pass for a change.
	if update.Network != nil {
		s.Network = sandbox.Network{Enabled: update.Network.Enabled, Allow: slices.Concat(update.Network.Allow)}
	}
	if change.MCPServers != nil {
		v.editorServers = maps.Clone(change.MCPServers)
	}

	selections := s.Environments
	if update.Environments != nil {
		selections, s.RemovedPrimary = *update.Environments, ""
	} else if before.Setup != nil && before.Setup != setup {
		selections = v.followFiles(before.Setup)
	}
	errs := []error{v.setOutputSchema(update.OutputSchema), v.selectEnvironments(selections)}
	for id, config := range change.Configure {
		errs = append(errs, v.configure(id, config))
	}
	errs = append(errs, v.setExtraRoots(update.ExtraRoots))
	// A resumed thread may have a provider that is gone. That is no reason to refuse an owner's config.
	if before.Setup != setup || update.Provider != nil || update.Model != nil || update.ReasoningEffort != nil {
		errs = append(errs, v.validateModel())
	}
	errs = append(errs, v.validate(), v.setDynamicTools(update.DynamicTools))
	return v, errors.Join(errs...)
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func (v *Version) chooseModel(update thread.Update) {
	s := &v.Settings
	if s.Model == "" { // the user may have set one up since the thread began
		s.Model, s.Provider = v.Config.Model, cmp.Or(v.Config.Provider, s.Provider)
	}
	if update.Provider != nil && *update.Provider != s.Provider {
		s.Provider, s.Model = *update.Provider, ""
	}
	assign(&s.Model, update.Model)
	s.Provider, s.Model = v.Catalog.Choose(s.Provider, s.Model)

	switched := update.Model != nil || update.Provider != nil
	if switched && v.Catalog.Info(s.Model).CheckEffort(s.ReasoningEffort) != nil {
		s.ReasoningEffort = "" // it was chosen for another model
	}
	assign(&s.ReasoningEffort, update.ReasoningEffort)
}

func (v *Version) validateModel() error {
	s := v.Settings
	var provider error
	if s.Provider != "" {
		provider = v.Catalog.CheckProvider(s.Provider)
	}
	return errors.Join(provider, v.Catalog.Info(s.Model).CheckEffort(s.ReasoningEffort))
}

func (v *Version) validate() error {
	s, choices := v.Settings, thread.SettingChoices()
	return errors.Join(
		oneOf("mode", s.Mode, thread.Values(choices.Modes)...),
		oneOf("approvalPolicy", s.ApprovalPolicy, thread.Values(choices.ApprovalPolicies)...),
		s.SandboxMode.Validate(),
		s.Network.Validate(),
		v.checkOwnerRules(),
	)
}

func oneOf[T ~string](name string, value T, allowed ...string) error {
	if slices.Contains(allowed, string(value)) {
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %q", name, value, allowed)
}

// FullAccess reports whether nothing is asked and nothing confined, on any selected machine.
func (v Version) FullAccess() bool {
	selections := v.Settings.Environments
	if len(selections) == 0 {
		selections = []thread.Selection{{}}
	}
	return !v.limited && v.Settings.ApprovalPolicy == thread.Never && !slices.ContainsFunc(selections, func(s thread.Selection) bool {
		return !HasRules(s) || v.Confines(s)
	})
}
