package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
)

// A configuration is one version of all that governs a thread. It is a value
// whose parts are replaced and never modified, so a copy is a clone.
type configuration struct {
	*setup
	workspace    machine.Path // the local cwd
	settings     thread.Settings
	environments envs.ThreadEnvironments
	outputSchema *jsonschema.Resolved
	inputSchemas map[string]*jsonschema.Resolved // of the dynamic tools, by name
	// editorServers are the MCP servers that the editor brought.
	editorServers map[string]config.MCPServer
	// files gives an environment's files as the user sees them, unsaved text included.
	files func(envs.Environment) envs.ExecutorFileSystem
}

func newConfiguration(setup *setup, workspace machine.Path, update thread.Update) (configuration, error) {
	file := setup.config
	c := configuration{workspace: workspace, settings: thread.Settings{
		Model: file.Model, Provider: file.Provider, ReasoningEffort: file.ReasoningEffort,
		Mode:           thread.DefaultMode,
		ApprovalPolicy: thread.ApprovalPolicy(file.ApprovalPolicy),
		SandboxMode:    file.SandboxMode,
		Network:        sandbox.Network{Enabled: file.Network.Enabled || file.WorkspaceWrite.NetworkAccess, Allow: file.Network.Allow},
	}}
	if update.Environments == nil {
		update.Environments = new(setup.manager.Defaults())
	}
	return c.apply(setup, update)
}

// apply returns the version that follows c. It does no I/O.
func (c configuration) apply(setup *setup, update thread.Update) (configuration, error) {
	c.setup = setup
	c.chooseModel(update)
	s := &c.settings
	assign(&s.Mode, update.Mode)
	assign(&s.ApprovalPolicy, update.ApprovalPolicy)
	assign(&s.SandboxMode, update.SandboxMode)
	// Unlike a clone, Concat makes an empty list nil, so that it does not pass for a change.
	if update.Network != nil {
		s.Network = sandbox.Network{Enabled: update.Network.Enabled, Allow: slices.Concat(update.Network.Allow)}
	}
	err := errors.Join(
		c.setOutputSchema(update.OutputSchema),
		c.selectEnvironments(update.Environments),
		c.validate(),
		c.setDynamicTools(update.DynamicTools),
	)
	return c, err
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func (c *configuration) chooseModel(update thread.Update) {
	s := &c.settings
	if s.Model == "" { // the user may have set one up since the thread began
		s.Model, s.Provider = c.config.Model, cmp.Or(c.config.Provider, s.Provider)
	}
	if update.Provider != nil && *update.Provider != s.Provider {
		s.Provider, s.Model = *update.Provider, ""
	}
	assign(&s.Model, update.Model)
	s.Provider, s.Model = c.catalog.Choose(s.Provider, s.Model)

	switched := update.Model != nil || update.Provider != nil
	if switched && c.catalog.Info(s.Model).CheckEffort(s.ReasoningEffort) != nil {
		s.ReasoningEffort = "" // it was chosen for another model
	}
	assign(&s.ReasoningEffort, update.ReasoningEffort)
}

func (c *configuration) selectEnvironments(wanted *[]thread.Selection) (err error) {
	if wanted == nil {
		return nil
	}
	var configured, selections []thread.Selection
	for _, selection := range *wanted {
		id := selection.EnvironmentID
		if _, ok := c.manager.Environment(id); !ok {
			return fmt.Errorf("there is no environment %q; the known ones are: %s", id, strings.Join(c.manager.IDs(), ", "))
		}
		inFile := c.manager.Configured(id)
		if _, owned := c.environments.Owned()[id]; !owned && inFile.Config.State == thread.ConfigReady {
			configured = append(configured, inFile)
		}
		selection.Cwd = cmp.Or(selection.Cwd, inFile.Cwd)
		if id == thread.LocalID {
			selection.Cwd = cmp.Or(selection.Cwd, c.workspace)
		}
		if len(selection.WorkspaceRoots) == 0 {
			selection.WorkspaceRoots = inFile.WorkspaceRoots
		}
		selections = append(selections, selection)
	}
	// environments.toml is an owner too, and speaks first.
	if c.environments, err = c.environments.Select(configured); err != nil {
		return err
	}
	c.environments, err = c.environments.Select(selections)
	c.settings.Environments = c.environments.Selections()
	return err
}

func (c *configuration) validate() error {
	s := c.settings
	var provider error
	if s.Provider != "" {
		provider = c.catalog.CheckProvider(s.Provider)
	}
	return errors.Join(
		provider,
		c.catalog.Info(s.Model).CheckEffort(s.ReasoningEffort),
		oneOf("mode", s.Mode, thread.DefaultMode, thread.PlanMode),
		oneOf("approvalPolicy", s.ApprovalPolicy, thread.Untrusted, thread.OnRequest, thread.Never),
		s.SandboxMode.Validate(),
		s.Network.Validate(),
	)
}

func oneOf[T ~string](name string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %q", name, value, allowed)
}

// fullAccess reports whether nothing is asked and nothing confined, on any selected machine.
func (c configuration) fullAccess() bool {
	selections := c.settings.Environments
	if len(selections) == 0 {
		selections = []thread.Selection{{}}
	}
	return c.settings.ApprovalPolicy == thread.Never && !slices.ContainsFunc(selections, func(s thread.Selection) bool {
		return !hasRules(s) || c.restricted(s) || c.effective(s).SandboxMode != sandbox.FullAccess
	})
}

// refuse marks err as the caller's to mend.
func refuse(err error) *thread.Error {
	if refusal, ok := errors.AsType[*thread.Error](err); ok {
		return new(*refusal)
	}
	return &thread.Error{Kind: thread.BadRequest, Cause: err}
}
