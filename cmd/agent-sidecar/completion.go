package main

import (
	"github.com/spf13/cobra"

	"agent-sidecar/envs/discover"
	"agent-sidecar/session/config"
)

// completeEnvironments offers the configured ids. It contacts no machine.
func completeEnvironments(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	dirs, err := config.FindDirs()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	set, err := discover.Find(dirs.Config)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return set.IDs(), cobra.ShellCompDirectiveNoFileComp
}
