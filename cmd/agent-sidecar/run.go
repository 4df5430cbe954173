package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

const (
	// statusUnasked is for a turn that completed without an action, since nobody could approve it.
	statusUnasked = 3
	// statusInterrupted is what shells report for Ctrl-C.
	statusInterrupted = 130
)

type runFlags struct {
	threadFlags
	json, retry, background bool
	budget                  thread.Budget
	approve, outputSchema   string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] PROMPT",
		Short: "Run one turn in the current folder",
		Long: `Run one turn in the current folder, and exit with 0 if it completed,
or with 3 if an action was declined because there was no terminal to ask on.

What is piped in is attached to PROMPT, or is the prompt if there is none.
A - among the words puts it there, and waits for it however long it takes.
If stdout is not a terminal, it gets only the final answer, and stderr the rest.`,
		Example: `  agent-sidecar run "why does make test fail?"
  agent-sidecar run --env devbox --env local "run the tests on devbox and fix them"
  git diff | agent-sidecar run --sandbox read-only "review this"
  agent-sidecar run --resume last "now add a test"
  agent-sidecar run --background "upgrade the dependencies"
  agent-sidecar run --output-schema todo.json "list the TODOs" | jq .`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			turn, err := f.request(cmd, args)
			if err != nil {
				return err
			}
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			run := console.Run{Stdout: cmd.OutOrStdout(), JSON: f.json, Approve: f.approve, Resume: f.resume, Retry: f.retry, Worktree: f.worktree}
			if f.retry {
				run.Resume = cmp.Or(f.resume, "last")
			}
			if run.Sidecar, err = sidecarHere(cmd.ErrOrStderr()); err != nil {
				return err
			}
			if f.background {
				return leaveRunning(ctx, cmd, &run, turn)
			}
			outcome, err := run.Turn(ctx, func() (wire.TurnStartParams, error) {
				err := turn.attachPiped(ctx, cmd.ErrOrStderr())
				return turn.TurnStartParams, err
			})
			if err = cmp.Or(err, turn.piped.missed()); err == nil && outcome.Status == thread.Completed && run.Declined() && f.approve == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "agent-sidecar: an action was declined because there is no terminal to ask on; choose with --approve all or --approve none")
				return exitStatus(statusUnasked)
			}
			return exitFor(ctx, outcome, err)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, `print each protocol notification as a {"method","params"} line`)
	flags.BoolVar(&f.retry, "retry", false, "take up the failed turn of this folder's latest thread, or of the one to --resume")
	flags.IntVar(&f.budget.Steps, "max-steps", 0, "fail rather than make more than `N` model requests")
	flags.IntVar(&f.budget.Tokens, "max-tokens", 0, "fail rather than make another request after `N` tokens, in and out")
	flags.StringVar(&f.outputSchema, "output-schema", "", "make the answer JSON that fits the JSON Schema in this `FILE`")
	choiceFlag(cmd, &f.approve, "approve", "how to answer approval requests, by default ask in a terminal and else none", "ask", "all", "none")
	flags.BoolVar(&f.background, "background", false, "print the thread's id and return, while the turn goes on; its approvals wait for you to attach")
	f.addTo(cmd)
	cmd.MarkFlagsMutuallyExclusive("worktree", "retry")
	cmd.MarkFlagsMutuallyExclusive("background", "json")
	cmd.MarkFlagsMutuallyExclusive("background", "approve")
	return cmd
}

// exitFor returns what a command that has waited for a turn ends with.
func exitFor(ctx context.Context, outcome thread.Outcome, err error) error {
	switch {
	case err == nil && outcome.Status == thread.Completed:
		return nil
	case outcome.Status == thread.Interrupted || ctx.Err() != nil:
		return exitStatus(statusInterrupted)
	case err != nil:
		return err
	}
	return errors.New(cmp.Or(outcome.Error, "the turn "+string(outcome.Status)))
}

func leaveRunning(ctx context.Context, cmd *cobra.Command, run *console.Run, turn request) error {
	if err := turn.attachPiped(ctx, cmd.ErrOrStderr()); err != nil {
		return err
	}
	id, err := run.Leave(ctx, turn.TurnStartParams)
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), id)
	cmd.PrintErrln("To join it: agent-sidecar attach", id)
	return turn.piped.missed()
}

// sidecarHere has a headless editor start this program, in the current folder.
func sidecarHere(stderr io.Writer) (options client.Options, err error) {
	options.Stderr, options.ConnectLate, options.Share = stderr, true, true
	if options.Program, err = os.Executable(); err == nil {
		options.Workspace, err = os.Getwd()
	}
	return options, err
}
