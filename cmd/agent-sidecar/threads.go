package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/share"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
	"agent-sidecar/session/rollout"
)

func threadsCommand() *cobra.Command {
	cmd := threadsListCommand()
	cmd.Use, cmd.Short = "threads", "List threads, with those that run or wait; stop, audit, fork, rename or delete one"
	cmd.Long = "Without a subcommand, list the threads that began in this folder.\n" +
		"A THREAD is an id, or enough of its start. To join one: agent-sidecar attach THREAD"
	cmd.AddCommand(threadsListCommand(), threadsStopCommand(), threadsShowCommand(), threadsForkCommand(), threadsRenameCommand(), threadsDeleteCommand())
	return cmd
}

func threadsListCommand() *cobra.Command {
	var all, asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the threads that began in this folder, the latest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			threads, err := listThreads(cmd.Context(), all, limit)
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.MarshalEncode(jsontext.NewEncoder(cmd.OutOrStdout()), wire.Threads{Threads: threads})
			case len(threads) > 0:
				return printThreads(cmd.OutOrStdout(), threads, all)
			case all:
				cmd.PrintErrln("There are no threads.")
			default:
				cmd.PrintErrln("No thread began in this folder; --all lists those of every folder.")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list the threads of every folder")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most this many")
	return cmd
}

func listThreads(ctx context.Context, all bool, limit int) ([]thread.Summary, error) {
	var cwd string
	dirs, err := config.FindDirs()
	if err == nil && !all {
		cwd, err = os.Getwd()
	}
	if err != nil {
		return nil, err
	}
	threads, err := rollout.NewStore(dirs.State).List(machine.Path(cwd), limit)
	share.NewDirectory(dirs.State).Annotate(ctx, threads)
	return threads, err
}

func printThreads(out io.Writer, threads []thread.Summary, withFolder bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	anyOpen := slices.ContainsFunc(threads, func(t thread.Summary) bool { return t.Activity != "" })
	for _, t := range threads {
		columns := []string{t.ThreadID, t.UpdatedAt.Format("2006-01-02 15:04")}
		if anyOpen {
			columns = append(columns, rollout.Printable(string(t.Activity)))
		}
		if withFolder {
			columns = append(columns, rollout.Printable(string(t.Cwd)))
		}
		fmt.Fprintln(table, strings.Join(append(columns, rollout.Printable(t.Title)), "\t"))
	}
	return table.Flush()
}

func threadsShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show THREAD",
		Short: "Print who allowed what, where, and under which settings",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withThread(args[0], func(store rollout.Store, id string) error {
				if asJSON {
					return store.Export(cmd.OutOrStdout(), id)
				}
				return store.Audit(cmd.OutOrStdout(), id)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the log itself, one record a line")
	return cmd
}

func threadsForkCommand() *cobra.Command {
	var turnID string
	cmd := &cobra.Command{
		Use:   "fork THREAD",
		Short: "Copy a thread, and print the id of the copy",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withThread(args[0], func(store rollout.Store, id string) error {
				forkID, err := store.Fork(id, turnID)
				if err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), forkID)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&turnID, "turn", "", "copy only up to the end of this turn")
	return cmd
}

func threadsRenameCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rename THREAD TITLE",
		Short: "Give a thread a title",
		Args:  cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			return withThread(args[0], func(store rollout.Store, id string) error {
				return store.Rename(id, strings.Join(args[1:], " "))
			})
		},
	}
}

func threadsDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete THREAD...",
		Short: "Delete threads for good, and stop their jobs",
		Args:  cobra.MinimumNArgs(1),
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, args []string) (err error) {
			warnings := host.Watch(func(event thread.Event) {
				if warning, ok := event.(thread.Warning); ok {
					cmd.PrintErrln(termtext.Visible(warning.Message))
				}
			})
			defer warnings.Flush(ctx)
			for _, name := range args {
				err = errors.Join(err, withThread(name, func(_ rollout.Store, id string) error { return host.Delete(id) }))
			}
			return err
		}),
	}
}

func withThread(prefix string, act func(store rollout.Store, id string) error) error {
	store, err := threadStore()
	if err != nil {
		return err
	}
	id, err := store.Find(prefix)
	if err != nil {
		return err
	}
	return act(store, id)
}

func threadStore() (rollout.Store, error) {
	dirs, err := config.FindDirs()
	return rollout.NewStore(dirs.State), err
}
