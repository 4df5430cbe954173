// Agent-sidecar is a coding agent that editors launch like a language server.
// The same binary is its remote executor and its command-line client.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/version"
)

func main() {
	err := rootCommand().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "agent-sidecar:", termtext.Visible(err.Error())) // it may quote a model or a remote
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "agent-sidecar",
		Short: "A coding agent that works on several machines in one turn",
		Example: `  agent-sidecar demo                      # watch it work; this needs no key
  agent-sidecar doctor                    # check your setup
  agent-sidecar run "fix the failing test"
  source <(agent-sidecar completion bash)`,
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	makeServe(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	addGroup(root, "Use it",
		cpCommand(),
		demoCommand(),
		inFolder(doctorCommand()),
		envCommand(),
		jobsCommand(),
		forwardPortCommand(),
		inFolder(runCommand()),
		inFolder(skillsCommand()),
		inFolder(threadsCommand()),
	)
	addGroup(root, "Review and undo",
		inFolder(diffCommand()),
		inFolder(undoCommand()),
		inFolder(redoCommand()),
		inFolder(rewindCommand()),
	)
	addGroup(root, "For editors",
		acpCommand(),
		harnessCommand(),
		serveCommand(),
	)
	addGroup(root, "On other machines",
		execServerCommand(),
		rendezvousCommand(),
		stdioToUDSCommand(),
	)
	root.AddCommand(
		applyPatchCommand(),
		execpolicyCommand(),
		versionCommand(),
	)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// An exitStatus ends the program with that status, when the cause has been shown already.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }
