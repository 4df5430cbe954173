package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

// An openThread is a stored thread that a sidecar has opened for one command.
type openThread struct {
	id   string
	conn *rpc.Conn
}

// onThread gives cmd a --thread flag, and has it run act with that thread open.
func onThread(cmd *cobra.Command, act func(ctx context.Context, t openThread, args []string) error) *cobra.Command {
	name := cmd.Flags().String("thread", "last", "the thread with this `ID`, or this folder's latest")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, stop := program.UntilInterrupted(cmd.Context())
		defer stop()
		options, err := sidecarHere(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		options.Notified = func(_ string, _ []byte, event thread.Event) {
			if warning, ok := event.(thread.Warning); ok {
				cmd.PrintErrln("warning:", termtext.Visible(warning.Message))
			}
		}
		editor, err := client.Start(ctx, options)
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(editor.Close(), err) }() // a crash is the cause of any other error

		if *name == "" {
			return fmt.Errorf("--thread is empty; see %s --help", cmd.CommandPath())
		}
		id, err := console.OpenThread(ctx, editor.Conn(), *name, thread.Update{})
		if client.Refused(err, thread.Locked) {
			return errors.New("the thread is open in an editor that does not share it, and may hold unsaved text; use its own command there, or close the thread there first")
		} else if err != nil {
			return err
		}
		return act(ctx, openThread{id, editor.Conn()}, args)
	}
	return cmd
}
