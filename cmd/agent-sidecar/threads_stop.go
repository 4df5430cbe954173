package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/client"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func threadsStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop THREAD...",
		Short: "Stop the turn and the commands of threads, wherever they run; their jobs go on",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			options, err := sidecarHere(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			editor, err := client.Start(ctx, options)
			if err != nil {
				return err
			}
			defer func() { err = cmp.Or(editor.Close(), err) }()
			for _, name := range args {
				report, failure := stopThread(ctx, editor, name)
				if err = errors.Join(err, failure); failure == nil {
					fmt.Fprintln(cmd.OutOrStdout(), report)
				}
			}
			return err
		},
	}
}

// stopThread returns once the turn has ended.
func stopThread(ctx context.Context, editor *client.Editor, name string) (report string, _ error) {
	conn := editor.Conn()
	snapshot, err := rpc.Call(ctx, conn, wire.ThreadResume, wire.ThreadParams{ThreadID: name})
	if err != nil {
		return "", err
	}
	params, stopped := wire.ThreadParams{ThreadID: snapshot.ThreadID}, snapshot.ActiveTurnID != ""
	if stopped {
		if _, err = rpc.Call(ctx, conn, wire.TurnInterrupt, params); err == nil {
			_, err = editor.AwaitTurn(ctx, snapshot.ActiveTurnID)
		}
	}
	list, failure := rpc.Call(ctx, conn, wire.TerminalList, params)
	err = cmp.Or(err, failure)
	for _, t := range list.Terminals {
		if t.JobID == "" {
			_, failure := rpc.Call(ctx, conn, wire.TerminalKill, wire.TerminalParams{ThreadID: params.ThreadID, TerminalID: t.TerminalID})
			if stopped = true; !client.Refused(failure, thread.NotFound) { // it has ended by itself
				err = errors.Join(err, failure)
			}
		}
	}
	_, failure = rpc.Call(ctx, conn, wire.ThreadClose, params)
	if !stopped {
		return params.ThreadID + " was not running.", cmp.Or(err, failure)
	}
	return params.ThreadID + " has stopped.", cmp.Or(err, failure)
}
