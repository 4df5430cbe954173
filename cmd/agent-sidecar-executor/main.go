// Agent-sidecar-executor is the part of agent-sidecar that runs on other machines.
// It is half the size, so a sidecar that has it uploads it in place of itself.
package main

import (
	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/executor"
	"agent-sidecar/cmd/internal/program"
)

func main() {
	root := &cobra.Command{
		Use:               "agent-sidecar",
		Short:             "The executor of agent-sidecar, without the agent",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(executor.ServerCommand(), executor.RelayCommand(), program.VersionCommand())
	if err := root.Execute(); err != nil {
		program.Fail(err)
	}
}
