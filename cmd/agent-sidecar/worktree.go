package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func worktreeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worktree",
		Short: "List the checkouts that --worktree has made; bring their changes back, or remove them",
		Args:  cobra.NoArgs,
		RunE: withHost(func(ctx context.Context, cmd *cobra.Command, host *session.Host, _ []string) error {
			all, err := host.Worktrees(ctx)
			if len(all) == 0 && err == nil {
				cmd.PrintErrln("There are no worktrees.")
			}
			for _, w := range all {
				fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(fmt.Sprintf("%s  %s\n  from %s, with %s", w.ThreadID, w.Path, w.Origin, cmp.Or(w.Unmerged, "no unmerged work"))))
			}
			return err
		}),
	}
	cmd.AddCommand(worktreeApplyCommand(), worktreeRemoveCommand())
	return cmd
}

func worktreeApplyCommand() *cobra.Command {
	var run console.Run
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Bring a worktree's changes into the folder that it was made from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if run.Resume == "" {
				return errors.New("--thread is empty")
			}
			run.Stdout = cmd.OutOrStdout()
			var applied string
			run.Start = func(ctx context.Context, editor *client.Editor, threadID string) (thread.Outcome, error) {
				applied = threadID
				return client.Run(ctx, editor, wire.WorktreeApply, threadID, wire.ThreadParams{ThreadID: threadID})
			}
			if err := runAlone(cmd, &run, thread.Update{}); err != nil {
				return err
			}
			cmd.PrintErrln("To take that back: agent-sidecar undo --thread " + applied) // it may not be the latest thread
			return nil
		},
	}
	cmd.Flags().StringVar(&run.Resume, "thread", "last", "the thread with this `ID`, or this folder's latest")
	choiceFlag(cmd, &run.Approve, "approve", "how to answer approval requests, by default ask in a terminal and else none", "ask", "all", "none")
	return cmd
}

func worktreeRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove THREAD",
		Short: "Remove a thread's worktree, unless it has unmerged work",
		Args:  cobra.ExactArgs(1),
		RunE: withHost(func(ctx context.Context, _ *cobra.Command, host *session.Host, args []string) error {
			err := host.RemoveWorktree(ctx, strings.TrimSpace(args[0]))
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("there is no worktree %q; agent-sidecar worktree lists their whole ids", args[0])
			}
			return err
		}),
	}
}
