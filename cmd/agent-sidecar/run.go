package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/termtext"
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
	json            bool
	approve, resume string
	environments    []string
	images          []string
	outputSchema    string

	model, provider, effort, mode, sandbox, approvalPolicy string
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
  agent-sidecar run --output-schema todo.json "list the TODOs" | jq .`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			turn, err := f.request(cmd, args)
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			results := &resultWriter{w: cmd.OutOrStdout(), failed: stop}
			var declined atomic.Bool
			options, err := f.editorOptions(results, cmd.ErrOrStderr(), &declined)
			if err != nil {
				return err
			}
			outcome, err := runTurn(ctx, options, f.resume, turn)
			switch {
			case results.err != nil:
				return results.err
			case err == nil && outcome.Status == thread.Completed && declined.Load() && f.approve == "":
				fmt.Fprintln(cmd.ErrOrStderr(), "agent-sidecar: an action was declined because there is no terminal to ask on; choose with --approve all or --approve none")
				return exitStatus(statusUnasked)
			case err == nil && outcome.Status == thread.Completed:
				return nil
			case outcome.Status == thread.Interrupted || ctx.Err() != nil:
				return exitStatus(statusInterrupted)
			case err != nil:
				return err
			}
			return errors.New(cmp.Or(outcome.Error, "the turn "+string(outcome.Status)))
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, `print each protocol notification as a {"method","params"} line`)
	flags.StringArrayVarP(&f.environments, "env", "e", nil, "work on the environment with this `ID`; repeat it for more, the primary first")
	flags.StringVar(&f.resume, "resume", "", "go on with this `THREAD`, or with this folder's latest if it is \"last\"")
	flags.StringArrayVarP(&f.images, "image", "i", nil, "attach the image in this `FILE`; repeat it for more")
	flags.StringVar(&f.outputSchema, "output-schema", "", "make the answer JSON that fits the JSON Schema in this `FILE`")
	flags.StringVarP(&f.model, "model", "m", "", "use the model with this `NAME`")
	flags.StringVar(&f.provider, "provider", "", "use the model provider with this `ID`")
	flags.StringVar(&f.effort, "effort", "", "reason at this `LEVEL`, such as low, medium or high")
	choiceFlag(cmd, &f.approve, "approve", "how to answer approval requests, by default ask in a terminal and else none", "ask", "all", "none")
	choiceFlag(cmd, &f.approvalPolicy, "approval-policy", "when approval is needed", thread.Untrusted, thread.OnRequest, thread.Never)
	choiceFlag(cmd, &f.sandbox, "sandbox", "what commands may write", sandbox.ReadOnly, sandbox.WorkspaceWrite, sandbox.FullAccess)
	choiceFlag(cmd, &f.mode, "mode", "whether to act or only to propose", thread.DefaultMode, thread.PlanMode)
	_ = cmd.RegisterFlagCompletionFunc("env", completeEnvironments)
	return cmd
}

// A resultWriter is stdout. Once that fails, nobody will get the turn's result.
type resultWriter struct {
	w      io.Writer
	failed func()
	err    error
}

func (r *resultWriter) Write(data []byte) (n int, err error) {
	if n, err = r.w.Write(data); err != nil {
		r.err = err
		r.failed()
	}
	return n, err
}

// sidecarHere has a headless editor start this program, in the current folder.
func sidecarHere(stderr io.Writer) (options client.Options, err error) {
	options.Stderr = stderr
	if options.Program, err = os.Executable(); err == nil {
		options.Workspace, err = os.Getwd()
	}
	return options, err
}

// editorOptions says how the turn is shown and how its approvals are answered.
// It sets declined when one is declined without asking.
func (f runFlags) editorOptions(stdout *resultWriter, stderr io.Writer, declined *atomic.Bool) (options client.Options, err error) {
	if options, err = sidecarHere(stderr); err != nil {
		return options, err
	}
	screen := stdout.w
	if f.json || !console.IsTerminal(stdout.w) {
		screen = stderr
	}
	view := console.New(screen)
	options.Notified = view.Show
	if f.json {
		options.Notified = func(method string, params []byte, _ thread.Event) {
			fmt.Fprintf(stdout, "{\"method\":%q,\"params\":%s}\n", method, termtext.VisibleJSON(string(params)))
		}
	} else if !console.IsTerminal(stdout.w) {
		view.Answer = stdout
	}
	options.Approve, err = approver(f.approve, view, screen, declined)
	return options, err
}

func approver(how string, view *console.Console, screen io.Writer, declined *atomic.Bool) (func(context.Context, thread.Approval) thread.Answer, error) {
	if (how == "" || how == "ask") && console.IsTerminal(screen) {
		if keyboard, err := console.OpenKeyboard(); err == nil {
			return func(ctx context.Context, approval thread.Approval) thread.Answer {
				return view.Ask(ctx, keyboard, approval)
			}, nil
		}
	}
	if how == "ask" {
		return nil, errors.New("--approve ask needs a terminal; use --approve all or --approve none")
	}
	return func(_ context.Context, approval thread.Approval) thread.Answer {
		if how == "all" {
			view.Decided(approval, "Accepted, by --approve all.")
			return thread.Answer{Decision: thread.Accept}
		}
		declined.Store(true)
		view.Decided(approval, "Declined, by --approve none, which is the default without a terminal.")
		return thread.Answer{Decision: thread.Decline, Feedback: "This run is unattended, so nothing that needs approval can be done."}
	}, nil
}

func runTurn(ctx context.Context, options client.Options, resume string, turn request) (_ thread.Outcome, err error) {
	if err := turn.attachPiped(ctx, options.Stderr); err != nil {
		return thread.Outcome{}, err
	}
	editor, err := client.Start(ctx, options)
	if err != nil {
		return thread.Outcome{}, err
	}
	defer func() {
		if exit := editor.Close(); exit != nil {
			err = exit // a crash is the cause of any other error
		}
	}()
	if turn.ThreadID, err = openThread(ctx, editor.Conn(), resume, turn.Settings); err != nil {
		return thread.Outcome{}, err
	}
	outcome, err := editor.RunTurn(ctx, turn.TurnStartParams)
	return outcome, cmp.Or(err, turn.piped.missed())
}

func openThread(ctx context.Context, conn *rpc.Conn, resume string, settings thread.Update) (id string, err error) {
	switch resume {
	case "":
		state, err := rpc.Call(ctx, conn, wire.ThreadStart, wire.ThreadStartParams{Settings: settings})
		return state.ThreadID, err
	case "last":
		list, err := rpc.Call(ctx, conn, wire.ThreadList, wire.ThreadListParams{Limit: 1})
		if err != nil || len(list.Threads) == 0 {
			return "", cmp.Or(err, errors.New("this folder has no thread to resume"))
		}
		resume = list.Threads[0].ThreadID
	}
	snapshot, err := rpc.Call(ctx, conn, wire.ThreadResume, wire.ThreadParams{ThreadID: resume})
	return snapshot.ThreadID, err
}
