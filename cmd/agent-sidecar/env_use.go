package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
)

var errNoProject = errors.New("this folder holds your home folder, so it cannot be a project; go to the project's folder first")

// A use gives a project one machine.
type use struct {
	project         machine.Path
	selection       thread.Selection
	primary, unseen bool // unseen: the machine is not to be contacted
}

func envUseCommand() *cobra.Command {
	var u use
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
			if u.selection, err = parseSelection(args[0]); err != nil {
				return err
			}
			u.selection.Mirror = mirror
			if u.project, _, err = projectHere(); err != nil {
				return err
			} else if u.project == "" {
				return errNoProject
			}
			return u.carryOut(cmd)
		},
	}
	cmd.Flags().BoolVar(&mirror, "mirror", false, "keep the folder there equal to this project's")
	cmd.Flags().BoolVar(&u.primary, "primary", false, "work there unless the model names another machine")
	cmd.Flags().BoolVar(&u.unseen, "no-check", false, "do not connect")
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

func (u use) carryOut(cmd *cobra.Command) error {
	id := u.selection.EnvironmentID
	return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
		if _, known := m.manager.Environment(id); !known {
			return fmt.Errorf("there is no environment %q; add it with: agent-sidecar env add %[1]s", id)
		}
		if err := u.keepFolder(); err != nil {
			return err
		}
		found, err := u.findFolder(ctx, m.manager)
		if err != nil {
			return err
		}
		var ids []string
		err = discover.EditProjects(m.configDir, func(projects envs.Projects) (envs.Projects, error) {
			projects, p := withProject(projects, u.project, m.manager)
			p.Selections = u.placeAmong(p.Selections)
			ids = settings.IDsOf(p.Selections)
			return projects, nil
		})
		if err == nil {
			report := fmt.Sprintf("%sThreads in %s now work on %s.", found, u.project, strings.Join(ids, ", "))
			fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(report))
		}
		return err
	})
}

// keepFolder fills in the folder that the project has on the machine, unless another is asked for.
func (u *use) keepFolder() error {
	projects, err := loadProjects()
	if i := projects.Index(u.project); i >= 0 && sandbox.FollowLinks(projects[i].Path) == u.project && u.selection.Folder() == "" {
		had, _ := settings.Find(projects[i].Selections, u.selection.EnvironmentID)
		if had.Folder() != "" && (had.Mirror || !u.selection.Mirror) {
			u.selection = had
		}
	}
	return err
}

// findFolder settles the selection's folder, and says what it is.
func (u *use) findFolder(ctx context.Context, m *envs.Manager) (found string, _ error) {
	s := &u.selection
	env, _ := m.Environment(s.EnvironmentID)
	if s.EnvironmentID == thread.LocalID {
		return "", nil
	}
	configured := m.Configured(s.EnvironmentID)
	readOnly := configured.Config.SandboxMode == sandbox.ReadOnly
	if s.Folder() == "" && !s.Mirror && !u.unseen {
		info, err := env.Info(ctx)
		if err != nil {
			return "", err
		}
		checkout, err := discover.FindCheckout(ctx, env, u.project, configured.CwdOn(info))
		if checkout != "" || err != nil {
			*s = s.In(string(checkout))
			return fmt.Sprintf("%s already has a checkout of this project, in %s. It is not kept in step with this one.\n", env.ID(), checkout), err
		}
	}
	if s.Folder() == "" {
		if readOnly && !s.Mirror { // such as production, where no source should appear unasked
			return env.ID() + " is read-only, so it gets no mirror.\n", nil
		}
		home := "~"
		if !u.unseen {
			var err error
			if home, err = discover.WritableHome(ctx, env); err != nil {
				return "", err
			}
		}
		*s = s.In(discover.MirrorFolder(home, u.project, env.ID()))
		s.Mirror = true
	}
	found = fmt.Sprintf("%s works in %s.\n", env.ID(), s.Folder())
	if s.Mirror {
		found = fmt.Sprintf("%s gets a mirror of this project, in %s. Ignored files, secrets and .git stay here.\n", env.ID(), s.Folder())
	}
	if u.unseen || readOnly && !s.Mirror {
		return found, nil
	}
	info, err := env.Info(ctx)
	if err != nil {
		return "", err
	}
	if len(sandbox.DefaultRoots(s.CwdOn(info), info)) == 0 {
		return "", fmt.Errorf("%s holds the home folder of %s, which the sandbox does not make writable; name a folder below it", s.Folder(), env.ID())
	}
	if err := discover.CheckWritable(ctx, env, s.CwdOn(info), s.Mirror); err != nil {
		return "", fmt.Errorf("%w; name one with: agent-sidecar env use %s:PATH [--mirror]", err, env.ID())
	}
	return found, nil
}

func (u use) placeAmong(selections []thread.Selection) []thread.Selection {
	at := slices.Index(settings.IDsOf(selections), u.selection.EnvironmentID)
	if at < 0 {
		at = len(selections)
	} else {
		selections = slices.Delete(selections, at, at+1)
	}
	if u.primary {
		at = 0
	}
	return slices.Insert(selections, at, u.selection)
}
