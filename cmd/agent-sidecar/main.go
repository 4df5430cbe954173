// Agent-sidecar is a coding agent that editors launch like a language server.
// The same binary is its remote executor and its command-line client.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	err := rootCommand().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent-sidecar:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "agent-sidecar",
		Short:         "A coding agent that works on several machines in one turn",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	makeServe(root)
	root.AddCommand(
		runCommand(),
		demoCommand(),
		harnessCommand(),
		applyPatchCommand(),
		serveCommand(),
		acpCommand(),
		envCommand(),
		execServerCommand(),
		rendezvousCommand(),
		stdioToUDSCommand(),
		execpolicyCommand(),
		threadsCommand(),
		threadsCommand(),
		versionCommand(),
	)
	return root
}

// An exitStatus ends the program with that status, when the cause has been shown already.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }
