package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/editors/chat"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
)

func chatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chat [flags] [PROMPT]",
		Short: "Hold a conversation in this terminal (the default there)",
		Long:  "Hold a conversation in this terminal. PROMPT is its first message. There, /help lists the commands and keys.",
		Example: `  agent-sidecar
  agent-sidecar "fix the failing test"
  agent-sidecar chat --env devbox --resume last`,
	}
	makeChat(cmd)
	return cmd
}

// makeChat has cmd hold a conversation. The root command does so too, in a terminal.
func makeChat(cmd *cobra.Command) {
	var f threadFlags
	f.addTo(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !hasTerminal() {
			return errors.New(`a conversation needs a terminal; without one, use: agent-sidecar run "PROMPT"`)
		}
		options := chat.Options{Resume: f.resume, Worktree: f.worktree}
		if options.Settings, err = f.settings(cmd); err != nil {
			return err
		}
		if len(args) == 0 && len(f.images) > 0 {
			return errors.New("--image needs a prompt to go with")
		} else if len(args) > 0 {
			if options.First, err = f.withImages([]thread.Input{{Type: thread.TextInput, Text: strings.Join(args, " ")}}); err != nil {
				return err
			}
		}
		return converse(cmd, options)
	}
}

func hasTerminal() bool {
	return console.IsTerminal(os.Stdin) && console.IsTerminal(os.Stdout) && os.Getenv("TERM") != "dumb"
}

func converse(cmd *cobra.Command, options chat.Options) (err error) {
	ctx, stop := program.UntilSignalled(cmd.Context())
	defer stop()
	if options.Sidecar, err = sidecarHere(nil); err != nil {
		return err
	}
	return chat.Run(ctx, options)
}
