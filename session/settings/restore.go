package settings

import (
	"fmt"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// Restore returns the Version that a stored thread goes on with, under today's files.
// What no longer holds costs one machine, with a warning, and never the thread.
func Restore(setup *Setup, workspace machine.Path, stored thread.Settings, editorConfigs map[string]thread.EnvironmentConfig) (Version, error) {
	// Dynamic tools are left out: they belong to the editor that declared them, and this may be another.
	v, err := New(setup, workspace, thread.Update{
		Mode: &stored.Mode, ApprovalPolicy: &stored.ApprovalPolicy, SandboxMode: &stored.SandboxMode, Network: &stored.Network,
		Environments: &[]thread.Selection{}, OutputSchema: stored.OutputSchema,
	})
	if err != nil {
		return v, err
	}
	for id, config := range editorConfigs {
		if err := checkConfig(id, config); err != nil {
			v.Warnings = append(v.Warnings, fmt.Sprintf("Nothing runs on %q until its editor configures it again: %v", id, err))
			config = thread.EnvironmentConfig{State: thread.ConfigFailed, Reason: err.Error()}
		}
		v.setEditorConfig(id, config)
	}
	v.Settings.RemovedPrimary, v.Settings.ExtraRoots = stored.RemovedPrimary, stored.ExtraRoots
	v.Settings.Environments = v.stillConfigured(stored.Environments)
	warnings := v.Warnings
	v, err = v.Apply(setup, Change{})

	// These stay even if the provider is gone: only the user sends a conversation to another.
	v.Settings.Provider, v.Settings.Model, v.Settings.ReasoningEffort = stored.Provider, stored.Model, stored.ReasoningEffort
	v.Warnings = warnings
	return v, err
}
