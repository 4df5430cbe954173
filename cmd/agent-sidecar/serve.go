package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"agent-sidecar/server"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Speak the editor protocol on stdin and stdout (the default)",
		Args:  cobra.NoArgs,
	}
	makeServe(cmd)
	return cmd
}

// makeServe has cmd serve an editor. The root command does so too.
func makeServe(cmd *cobra.Command) {
	stdio := cmd.Flags().Bool("stdio", false, "use stdin and stdout, as it does anyway; language clients pass this")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*stdio && !cmd.HasParent() && term.IsTerminal(int(os.Stdin.Fd())) {
			return cmd.Help() // a person, not an editor
		}
		return serveStdio(cmd.Context(), func(ctx context.Context, log *slog.Logger) error {
			return server.Serve(ctx, os.Stdin, os.Stdout, log)
		})
	}
}

// serveStdio runs a front end with a log on stderr, until it returns or a signal asks it to.
func serveStdio(ctx context.Context, serve func(context.Context, *slog.Logger) error) error {
	var level slog.Level
	if name := os.Getenv("AGENT_SIDECAR_LOG"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return fmt.Errorf("AGENT_SIDECAR_LOG is %q, but must be debug, info, warn or error", name)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	slog.SetDefault(log)

	ctx, stop := untilSignalled(ctx)
	defer stop()
	return serve(ctx, log)
}
