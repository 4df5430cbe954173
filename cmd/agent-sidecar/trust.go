package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func trustCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "trust [FINGERPRINT...]",
		Short: "See the hooks and MCP servers of this folder's repository, and choose whether they run",
		Long: `See the hooks and MCP servers of this folder's repository on each of its machines, and choose whether they run.
Without a terminal it only shows them. A script can trust content that you have seen, by the fingerprint at its end.`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, fingerprints []string) error {
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			view, unmatched := console.New(cmd.OutOrStdout()), slices.Clone(fingerprints)
			defer view.EndLine()
			keyboard, noTerminal := console.OpenKeyboard()
			err := sendTrust(ctx, cmd, view, func(ctx context.Context, question thread.Approval) thread.Answer {
				shown := question.Command[strings.LastIndexByte(question.Command, ' ')+1:]
				switch {
				case question.Kind == thread.TrustApproval && slices.Contains(fingerprints, shown):
					unmatched = slices.DeleteFunc(unmatched, func(given string) bool { return given == shown })
					view.Decided(question, "Trusted, by its fingerprint.")
					return thread.Answer{Decision: thread.AcceptAlways}
				case question.Kind != thread.TrustApproval: // about starting a server, which this thread has no use for
					return thread.Answer{Decision: thread.Decline}
				case len(fingerprints) > 0 || noTerminal != nil || !console.IsTerminal(cmd.OutOrStdout()):
					view.Decided(question, "Left as it is. To trust it: agent-sidecar trust "+shown)
					return thread.Answer{Decision: thread.Cancel}
				}
				question.Choices = []thread.Decision{thread.AcceptAlways, thread.Decline, thread.Cancel} // the thread ends at once
				return view.Ask(ctx, keyboard, question)
			})
			if err == nil && len(unmatched) > 0 {
				return fmt.Errorf("nothing here has the fingerprint %s; the content may have changed", unmatched[0])
			}
			return err
		},
	}
}

// sendTrust has the sidecar put its questions, in a thread that is not kept.
func sendTrust(ctx context.Context, cmd *cobra.Command, view *console.Console, answer func(context.Context, thread.Approval) thread.Answer) error {
	options, err := sidecarHere(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	options.Share, options.Approve = false, answer
	options.Notified = func(method string, params []byte, event thread.Event) {
		if _, ended := event.(thread.TurnCompleted); !ended {
			view.Show(method, params, event)
		}
	}
	editor, err := client.Start(ctx, options)
	if err != nil {
		return err
	}
	defer editor.Close()
	id, err := console.OpenThread(ctx, editor.Conn(), "", thread.Update{})
	if err != nil {
		return err
	}
	outcome, err := editor.RunTurn(ctx, wire.TurnStartParams{ThreadID: id, Input: []thread.Input{{Type: thread.TextInput, Text: "/trust"}}})
	if outcome.Status != "" {
		_, notDeleted := rpc.Call(context.WithoutCancel(ctx), editor.Conn(), wire.ThreadDelete, wire.ThreadParams{ThreadID: id})
		err = errors.Join(err, notDeleted)
	}
	return exitFor(ctx, outcome, err)
}
