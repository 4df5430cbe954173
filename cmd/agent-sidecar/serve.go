package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/server"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Speak the editor protocol on stdin and stdout (the default outside a terminal)",
		Args:  cobra.NoArgs,
	}
	makeServe(cmd)
	return cmd
}

// makeServe has cmd serve an editor. The root command does so too.
func makeServe(cmd *cobra.Command) {
	cmd.Flags().Bool("stdio", false, "speak the editor protocol on stdin and stdout, even in a terminal; language clients pass this")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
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

	ctx, stop := program.UntilSignalled(ctx)
	defer stop()
	return serve(ctx, log)
}
