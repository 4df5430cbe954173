// Agent-sidecar is a coding agent that editors launch like a language server.
// The same binary is its command-line client, and can be its executor on another machine.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/executor"
	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/version"
)

func main() {
	err := commandFor(os.Args[1:]).Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		program.Fail(err)
	}
}

// commandFor leaves the other commands out where a program waits for this one. To build them all takes a tenth of the start.
func commandFor(args []string) *cobra.Command {
	awaited := map[string]func() *cobra.Command{
		"serve": serveCommand, "acp": acpCommand, "exec-server": executor.ServerCommand, "stdio-to-uds": executor.RelayCommand,
	}
	root := bareRoot()
	switch {
	case slices.Equal(args, []string{"--stdio"}), len(args) == 0 && !console.IsTerminal(os.Stdin):
		makeServe(root)
	case len(args) > 0 && awaited[args[0]] != nil:
		root.AddCommand(awaited[args[0]]())
		showUsageOnBadArguments(root)
	default:
		addCommands(root)
	}
	return root
}

func bareRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "agent-sidecar [PROMPT]",
		Short: "A coding agent that works on several machines in one turn",
		Example: `  agent-sidecar demo                      # watch it work; this needs no key
  agent-sidecar login                     # choose a model, and store its key
  agent-sidecar doctor                    # check your setup
  agent-sidecar                           # hold a conversation in this terminal
  agent-sidecar run "fix the failing test"
  source <(agent-sidecar completion bash)`,
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addFolderFlag(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	return root
}

func addCommands(root *cobra.Command) {
	makeDefault(root)
	addGroup(root, "Use it",
		attachCommand(),
		chatCommand(),
		cpCommand(),
		demoCommand(),
		doctorCommand(),
		envCommand(),
		jobsCommand(),
		forwardPortCommand(),
		loginCommand(),
		logoutCommand(),
		mcpCommand(),
		runCommand(),
		skillsCommand(),
		threadsCommand(),
		trustCommand(),
	)
	addGroup(root, "Review and undo",
		diffCommand(),
		undoCommand(),
		redoCommand(),
		rewindCommand(),
		reviewCommand(),
		worktreeCommand(),
	)
	addGroup(root, "For editors",
		acpCommand(),
		harnessCommand(),
		serveCommand(),
	)
	addGroup(root, "On other machines",
		executor.ServerCommand(),
		rendezvousCommand(),
		executor.RelayCommand(),
	)
	root.AddCommand(
		applyPatchCommand(),
		execpolicyCommand(),
		program.VersionCommand(),
	)
	showUsageOnBadArguments(root)
}

// showUsageOnBadArguments adds the form of a subcommand to cobra's errors, which only count its arguments.
func showUsageOnBadArguments(parent *cobra.Command) {
	for _, command := range parent.Commands() {
		showUsageOnBadArguments(command)
		if check := command.Args; check != nil {
			command.Args = func(cmd *cobra.Command, args []string) error {
				if err := check(cmd, args); err != nil {
					return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
				}
				return nil
			}
		}
	}
}

// makeDefault has the bare command talk to a person in a terminal, and otherwise serve an editor.
func makeDefault(root *cobra.Command) {
	makeServe(root)
	serve := root.RunE
	makeChat(root)
	converse := root.RunE
	// A prompt is in quotes, and has several words. One word is more likely a misspelt command.
	root.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || strings.ContainsFunc(args[0], unicode.IsSpace) {
			return nil
		}
		cmd.SuggestionsMinimumDistance = 2
		if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
			return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
		}
		return fmt.Errorf("unknown command %q; see agent-sidecar --help, or put a prompt in quotes or after chat", args[0])
	}
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && (cmd.Flags().Changed("stdio") || !console.IsTerminal(os.Stdin)) {
			return serve(cmd, args)
		}
		return converse(cmd, args)
	}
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
