package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/console"
	"agent-sidecar/editors/harness"
)

const demoPreface = `The model's replies and the answers to approvals are scripted, so this needs no key.
Everything else is real, and is checked: the sidecar, the commands, the patches, and "devbox",
which is an executor in a separate process. It works in scratch folders.`

func demoCommand() *cobra.Command {
	var printOnly, keep bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the agent work on two machines, with a scripted model and no key",
		Long:  "Watch the agent work on two machines and in a mirror, and an undo.\n\n" + demoPreface,
		Example: `  agent-sidecar demo
  agent-sidecar demo --print > my.toml    # a scenario to start from`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			if printOnly {
				_, err := fmt.Fprint(out, harness.DemoText)
				return err
			}
			scenario, err := harness.Demo()
			if err != nil {
				return err
			}
			options := harness.Options{Stderr: cmd.ErrOrStderr(), Console: console.New(out), Keep: keep}
			if options.Program, err = os.Executable(); err != nil {
				return err
			}
			ctx, stop := program.UntilInterrupted(cmd.Context())
			defer stop()
			options.Console.Note(demoPreface)
			if !playScenario(ctx, scenario, options, scenarioTimeout, out) {
				return exitStatus(1)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the scenario, and do not play it")
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the scratch folders")
	return cmd
}
