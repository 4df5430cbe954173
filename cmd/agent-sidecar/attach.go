package main

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/chat"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
)

func attachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [THREAD]",
		Short: "Join a thread, wherever it runs",
		Long: `Join a thread in this terminal, whether it runs in the background, in an editor or not at all.
Without THREAD, that is the one of this folder that waits for you, or else one that runs, or else the latest.

Without a terminal, follow its latest turn to the end as run does, and leave approvals to other clients.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := threadToJoin(cmd, args)
			if err != nil {
				return err
			} else if hasTerminal() {
				return converse(cmd, chat.Options{Resume: id})
			}
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			options, err := sidecarHere(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			outcome, err := console.Follow(ctx, options, cmd.OutOrStdout(), id)
			return exitFor(ctx, outcome, err)
		},
	}
}

func threadToJoin(cmd *cobra.Command, args []string) (string, error) {
	if len(args) > 0 && args[0] == "" {
		return "", errors.New("THREAD is empty")
	} else if len(args) > 0 {
		return args[0], nil
	}
	threads, err := listThreads(cmd.Context(), false, 0)
	if err != nil || len(threads) == 0 {
		return "", cmp.Or(err, errors.New("no thread began in this folder; agent-sidecar threads --all lists the others"))
	}
	urgency := map[thread.Activity]int{thread.Asking: 2, thread.Working: 1}
	return slices.MaxFunc(threads, func(a, b thread.Summary) int { return urgency[a.Activity] - urgency[b.Activity] }).ThreadID, nil
}
