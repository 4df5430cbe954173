package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
)

func envRemoveCommand() *cobra.Command {
	var onlyHere bool
	cmd := &cobra.Command{
		Use:               "remove ID",
		Short:             "Take a machine out of environments.toml and all projects, or out of this project",
		Long:              "Take a machine out of environments.toml and all projects. Nothing on the machine is deleted.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeEnvironments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if onlyHere {
				return inProject(cmd, func(_ context.Context, pool *discover.Pool, cwd machine.Path) (string, error) {
					return pool.Unassign(cwd, args[0])
				})
			}
			dirs, err := home.Find()
			if err == nil {
				err = discover.Remove(dirs.Config, args[0])
			}
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Its files are as they were, mirrors included.\n", args[0])
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&onlyHere, "project", false, "only stop using it in this project")
	return cmd
}
