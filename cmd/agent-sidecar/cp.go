package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

type copyOptions struct{ quiet, allLinks bool }

func cpCommand() *cobra.Command {
	var options copyOptions
	cmd := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or folder between any two machines",
		Long: `Copy a file or folder between any two machines. Each side is PATH or ID:PATH.

The destination is the new name. A folder is merged into one that exists: files
of the same name are replaced, and nothing is removed.`,
		Example: `  agent-sidecar cp devbox:build/app bin/app
  agent-sidecar cp data devbox:~/data
  agent-sidecar cp devbox:model.bin gpu:/srv/model.bin`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeCopyEnd,
		RunE: func(cmd *cobra.Command, args []string) error {
			return copyBetween(cmd, args[0], args[1], options)
		},
	}
	cmd.Flags().BoolVarP(&options.quiet, "quiet", "q", false, "print nothing but errors")
	cmd.Flags().BoolVar(&options.allLinks, "all-links", false, "also take the links from another machine that lead out of the folder")
	return cmd
}

func copyBetween(cmd *cobra.Command, source, destination string, options copyOptions) error {
	return withMachines(cmd.Context(), nil, func(ctx context.Context, m machines) error {
		here := local.New() // also if the user keeps the agent off this machine
		defer here.Close()
		plan, err := planCopy(ctx, here, m.manager, source, destination, options.allLinks)
		if err == nil {
			err = runCopy(ctx, cmd.OutOrStdout(), plan, options.quiet)
		}
		if err != nil {
			return err
		}
		fmt.Fprint(cmd.ErrOrStderr(), plan.LeftOut(transfer.Special))
		if links := plan.LeftOut(transfer.Link); links != "" {
			return fmt.Errorf("the copy is not whole. %sTo take them too, repeat it with --all-links", links)
		}
		return nil
	})
}

func runCopy(ctx context.Context, out io.Writer, plan *transfer.Plan, quiet bool) error {
	if quiet {
		return plan.Run(ctx, nil)
	}
	bar := newProgressBar(os.Stderr, transfer.Size(plan.Entries))
	err := plan.Run(ctx, bar.show)
	if bar.clear(); err == nil {
		_, err = fmt.Fprintln(out, termtext.Visible(fmt.Sprintf("Copied %s to %s: %s.", plan.From, plan.To, plan.Summary())))
	}
	return err
}

func planCopy(ctx context.Context, here envs.Environment, manager *envs.Manager, source, destination string, allLinks bool) (*transfer.Plan, error) {
	var from, to transfer.End
	var listing transfer.Listing
	both, meanwhile := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		if from, err = copyEnd(meanwhile, here, manager, source); err == nil {
			listing, err = from.List(meanwhile)
		}
		return err
	})
	both.Go(func() (err error) { // to connect takes as long as to list a large folder
		to, err = copyEnd(meanwhile, here, manager, destination)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	from.Trusted = allLinks
	plan, err := transfer.PrepareListed(ctx, from, listing, to)
	if err != nil {
		return nil, err
	}
	// To cp and scp this would mean "into", and taking it for a new name would spill the folder's files there.
	if plan.Entries[0].Kind == transfer.Folder && spelledAsFolder(destination) && !spelledAsFolder(source) && from.Path.Base() != to.Path.Base() {
		return nil, fmt.Errorf("the destination is the folder's new name: write %s/%s to put it in there, or %s/ as the source to copy what is in it",
			strings.TrimSuffix(to.String(), "/"), from.Path.Base(), source)
	} else if plan.Entries[0].Kind == transfer.File && spelledAsFolder(destination) {
		return nil, fmt.Errorf("%w, such as %s/%s", transfer.ErrOntoFolder, to, from.Path.Base())
	}
	return plan, nil
}

func spelledAsFolder(name string) bool {
	_, name, _ = transfer.SplitName(name)
	_, last := path.Split(name)
	return last == "" || last == "." || last == ".." || name == "~"
}

// copyEnd returns the end that an argument names. A relative path starts where a thread here would work.
func copyEnd(ctx context.Context, here envs.Environment, manager *envs.Manager, name string) (transfer.End, error) {
	if name == "" {
		return transfer.End{}, errors.New("a path is empty; write . for this folder")
	}
	cwd, cwdErr := os.Getwd()
	projects, err := loadProjects()
	if err := cmp.Or(cwdErr, err); err != nil {
		return transfer.End{}, err
	}
	env, selection := here, thread.Selection{Cwd: machine.Path(cwd)}
	id, path, named := transfer.SplitName(name)
	if named && id != thread.LocalID {
		if env, named = manager.Environment(id); !named {
			return transfer.End{}, fmt.Errorf("there is no machine %q, only %q; for a local path with a colon in it, write ./%s", id, manager.IDs(), name)
		}
		selection = projects.Selection(manager, selection.Cwd, id)
	}
	info, err := env.Info(ctx)
	place := envs.Place{Info: info, Cwd: selection.CwdOn(info)}
	return transfer.End{Machine: env, Path: place.Resolve(path), Profile: sandbox.Unconfined()}, err
}

func completeCopyEnd(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ids, _ := completeEnvironments(cmd, args, typed)
	var matches []cobra.Completion
	for _, id := range ids {
		if typed != "" && id != thread.LocalID && strings.HasPrefix(id, typed) {
			matches = append(matches, id+":")
		}
	}
	if len(matches) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return matches, cobra.ShellCompDirectiveNoSpace
}
