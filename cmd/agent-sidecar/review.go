package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// statusFindings is for a review that has found what --fail-on names.
const statusFindings = 3

// A reviewReport is what review --json prints.
type reviewReport struct {
	ThreadID string           `json:"threadId"`
	Findings []thread.Finding `json:"findings"`
}

func reviewCommand() *cobra.Command {
	var f threadFlags
	var params wire.CodeReviewParams
	var asJSON bool
	var failOn string
	cmd := &cobra.Command{
		Use:   "review [flags] [FOCUS]",
		Short: "Look for faults in uncommitted work, a branch or a commit, and change nothing",
		Example: `  agent-sidecar review
  agent-sidecar review --base main "the locking"
  agent-sidecar review --env devbox --commit HEAD --json --fail-on 1`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := f.settings(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("base") && params.Base == "" || cmd.Flags().Changed("commit") && params.Commit == "" {
				return errors.New("--base and --commit cannot be empty")
			}
			params.Focus = strings.Join(args, " ")
			var report reviewReport
			run := console.Run{Stdout: cmd.OutOrStdout(), Resume: f.resume}
			if asJSON {
				run.Stdout = io.Discard
			}
			run.Completed = func(item thread.Item) { report.Findings = append(report.Findings, item.Findings...) }
			run.Start = func(ctx context.Context, editor *client.Editor, threadID string) (thread.Outcome, error) {
				params.ThreadID, report.ThreadID = threadID, threadID
				return client.Run(ctx, editor, wire.CodeReview, threadID, params)
			}
			if err := runAlone(cmd, &run, settings); err != nil {
				return err
			}
			if asJSON {
				err = json.MarshalEncode(jsontext.NewEncoder(cmd.OutOrStdout()), report)
			}
			if err == nil && failOn != "" && len(report.Findings) > 0 && report.Findings[0].Priority <= int(failOn[0]-'0') {
				return exitStatus(statusFindings)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.Bool("uncommitted", false, "review the work that is not committed, which is the default")
	flags.StringVar(&params.Base, "base", "", "review all that has changed since this branch left `BRANCH`")
	flags.StringVar(&params.Commit, "commit", "", "review the commit `SHA`")
	flags.BoolVar(&asJSON, "json", false, "print the findings as JSON")
	flags.IntVar(&params.Budget.Steps, "max-steps", 0, "fail rather than make more than `N` model requests")
	choiceFlag(cmd, &failOn, "fail-on", "exit with 3 on a finding of this priority or a graver one", "0", "1", "2", "3")
	cmd.MarkFlagsMutuallyExclusive("uncommitted", "base", "commit")
	f.addChoiceOfPlace(cmd)
	return cmd
}

// runAlone runs a turn that takes no message.
func runAlone(cmd *cobra.Command, run *console.Run, settings thread.Update) (err error) {
	ctx, stop := program.UntilInterrupted(cmd.Context())
	defer stop()
	if run.Sidecar, err = sidecarHere(cmd.ErrOrStderr()); err != nil {
		return err
	}
	outcome, err := run.Turn(ctx, func() (wire.TurnStartParams, error) { return wire.TurnStartParams{Settings: settings}, nil })
	return exitFor(ctx, outcome, err)
}
