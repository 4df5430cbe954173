package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

func envUseCommand() *cobra.Command {
	var u discover.Use
	var mirror bool
	cmd := &cobra.Command{
		Use:   "use ID[:PATH]",
		Short: "Give this project a machine, and a folder there",
		Long: `Give this project a machine, in projects.toml. Without PATH it keeps the folder
that it has there, or else works in a checkout that the machine already has, or in a new mirror.`,
		Example: `  agent-sidecar env use devbox
  agent-sidecar env use devbox:/srv/app --primary
  agent-sidecar env use gpu:~/build/app --mirror`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeEnvironments,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if u.Selection, err = parseSelection(args[0]); err != nil {
				return err
			}
			u.Selection.Mirror = mirror
			return inProject(cmd, func(ctx context.Context, pool *discover.Pool, cwd machine.Path) (string, error) {
				u.Project = cwd
				return pool.Assign(ctx, u)
			})
		},
	}
	cmd.Flags().BoolVar(&mirror, "mirror", false, "keep the folder there equal to this project's")
	cmd.Flags().BoolVar(&u.Primary, "primary", false, "work there unless the model names another machine")
	cmd.Flags().BoolVar(&u.Unseen, "no-check", false, "do not connect")
	return cmd
}

// parseSelection reads ID or ID:PATH. As for scp, a relative PATH starts in the home folder there.
func parseSelection(arg string) (thread.Selection, error) {
	id, folder, hasFolder := strings.Cut(arg, ":")
	if id == "" || hasFolder && folder == "" { // an unset shell variable must not stand for another place
		return thread.Selection{}, fmt.Errorf("%q is neither ID nor ID:PATH", arg)
	}
	if id == thread.LocalID && hasFolder && !strings.HasPrefix(folder, "~") {
		cwd, err := os.Getwd()
		return thread.Selection{EnvironmentID: id, Cwd: machine.Path(cwd).Resolve(folder)}, err
	}
	return thread.Selection{EnvironmentID: id}.In(folder), nil
}
