package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"agent-sidecar/cmd/agent-sidecar/doctor"
	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/internal/termtext"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, model, sandbox, machines and MCP servers, and say how to mend them",
		Long: `Check the configuration, the model, each machine and its sandbox, and each MCP server,
and say how to mend what fails. It spends no tokens. It exits with 1 if a check fails.`,
		Example: `  agent-sidecar doctor
  agent-sidecar doctor --json | jq '.checks[] | select(.status != "ok")'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			report := doctor.Examine(ctx)
			if ctx.Err() != nil {
				return exitStatus(statusInterrupted)
			}
			text := termtext.Visible(describeChecks(report))
			if asJSON {
				data, err := json.Marshal(report, jsontext.AllowInvalidUTF8(true))
				if err != nil {
					return err
				}
				text = termtext.VisibleJSON(string(data))
			}
			fmt.Fprintln(cmd.OutOrStdout(), text)
			if slices.ContainsFunc(report.Checks, func(c doctor.Check) bool { return c.Status == doctor.Failed }) {
				return exitStatus(1)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func describeChecks(report doctor.Report) string {
	const indent = "\n         "
	lines := []string{"agent-sidecar " + report.Version}
	for _, check := range report.Checks {
		text := check.Name + ": " + check.Detail
		if check.Fix != "" {
			text += "\nFix: " + check.Fix
		}
		lines = append(lines, fmt.Sprintf("%-8s %s", check.Status, strings.ReplaceAll(text, "\n", indent)))
	}
	return strings.Join(lines, "\n")
}
