package main

import (
	"context"

	"github.com/spf13/cobra"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func diffCommand() *cobra.Command {
	var params wire.ReviewReadParams
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what the agent changed in its latest turn, on every machine",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&params.WholeThread, "all", false, "show the changes of the whole thread")
	cmd.Flags().StringVar(&params.TurnID, "turn", "", "show those of the turn with this `ID`")
	cmd.MarkFlagsMutuallyExclusive("all", "turn")
	return onThread(cmd, func(ctx context.Context, t openThread, _ []string) error {
		params.ThreadID = t.id
		review, err := rpc.Call(ctx, t.conn, wire.ReviewRead, params)
		if nothingYet := params.TurnID == "" && client.Refused(err, thread.NotFound); err != nil && !nothingYet {
			return err
		}
		if len(review.Changes)+len(review.Layout) == 0 {
			cmd.PrintErrln("There are no changes.")
		}
		console.New(cmd.OutOrStdout()).Review(review)
		return nil
	})
}
