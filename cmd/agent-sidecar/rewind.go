package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"agent-sidecar/editors/client"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func rewindCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rewind [N]",
		Short: "Return the files and the conversation to before one of your messages",
		Long: `Without N, list your messages, of which the latest is number 1.
With N, drop that message and all after it, undo what the agent changed since, and print the message.`,
		Args: cobra.MaximumNArgs(1),
	}
	return onThread(cmd, func(ctx context.Context, t openThread, args []string) error {
		messages, err := client.Messages(ctx, t.conn, t.id)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			for i, message := range messages {
				fmt.Fprintf(cmd.OutOrStdout(), "%3d  %s\n", i+1, termtext.Visible(message.Gist()))
			}
			cmd.PrintErrln("To go back to before one: agent-sidecar rewind --thread", t.id, "N")
			return nil
		}
		n, err := strconv.Atoi(args[0])
		if err != nil || n < 1 || n > len(messages) {
			return fmt.Errorf("there is no message number %s; the thread has %d, and rewind with no number lists them", args[0], len(messages))
		}
		message := messages[n-1]
		rewound, err := rpc.Call(ctx, t.conn, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: t.id, ItemID: message.ID})
		if client.Refused(err, thread.Conflicted) {
			cmd.PrintErrln(termtext.Visible(err.Error()))
			return exitStatus(statusConflict)
		} else if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), termtext.Visible(thread.Draft(rewound.Input)))
		return reportUndo(cmd.ErrOrStderr(), rewound.Undo)
	})
}
