package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
)

// inProject makes a change for the project around the cwd, and prints its report.
func inProject(cmd *cobra.Command, change func(ctx context.Context, pool *discover.Pool, cwd machine.Path) (report string, _ error)) error {
	cwd, err := os.Getwd()
	if err != nil {
		return err
	}
	return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
		report, err := change(ctx, m.pool, machine.Path(cwd))
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(report))
		}
		return err
	})
}

func loadProjects() (envs.Projects, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	return discover.LoadProjects(dirs.Config)
}
