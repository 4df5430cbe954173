package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/session/settings"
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
				return removeFromProject(cmd, args[0])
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

func removeFromProject(cmd *cobra.Command, id string) error {
	dir, _, err := projectHere()
	if err != nil {
		return err
	} else if dir == "" {
		return errNoProject
	}
	err = withMachines(cmd.Context(), nil, func(_ context.Context, m machines) error {
		return discover.EditProjects(m.configDir, func(projects envs.Projects) (envs.Projects, error) {
			projects, p := withProject(projects, dir, m.manager)
			i := slices.Index(settings.IDsOf(p.Selections), id)
			if i < 0 {
				return nil, fmt.Errorf("%s does not use %q, but %q", dir, id, settings.IDsOf(p.Selections))
			} else if err := discover.CheckSpare(*p, id); err != nil {
				return nil, err
			}
			p.Selections = slices.Delete(p.Selections, i, i+1)
			return projects, nil
		})
	})
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(fmt.Sprintf("New threads in %s no longer work on %s.", dir, id)))
	}
	return err
}
