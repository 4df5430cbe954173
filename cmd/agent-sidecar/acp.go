package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/server/acp"
)

func acpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "acp",
		Short: "Speak the Agent Client Protocol on stdin and stdout, for Zed, JetBrains IDEs and others",
		Example: `  # In Zed's settings.json:
  "agent_servers": {"agent-sidecar": {"type": "custom", "command": "agent-sidecar", "args": ["acp"]}}`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serveStdio(cmd.Context(), func(ctx context.Context, log *slog.Logger) error {
				return acp.Serve(ctx, os.Stdin, os.Stdout, log)
			})
		},
	}
}
