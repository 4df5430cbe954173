package executor

import (
	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/envs/execserver"
)

func forwardCommand() *cobra.Command {
	var f execserver.Forward
	cmd := &cobra.Command{
		Use:   "forward",
		Short: "Make an executor that is already running reachable through a rendezvous",
		Long: `Make an executor that is already running reachable through a rendezvous.
Messages are passed on unread. The destination owns the processes, so they outlive this one.`,
		Example: "  agent-sidecar exec-server forward --connect ws://127.0.0.1:7070 --remote https://meet.example.com --environment-id ci",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := program.UntilSignalled(cmd.Context())
			defer stop()
			return f.Run(ctx, cmd.OutOrStdout())
		},
	}
	dialOutFlags(cmd, &f.Remote)
	flags := cmd.Flags()
	flags.StringVar(&f.Destination, "connect", "", "the executor's `address`: ws://, wss:// or unix://")
	flags.StringVar(&f.TokenFile, "connect-token-file", "", "the `file` with its token (default $"+execserver.TokenVariable+")")
	flags.StringVar(&f.CAFile, "connect-ca-file", "", "trust only the certificates in this `file` for it")
	cmd.MarkFlagsRequiredTogether("connect", "remote")
	cmd.MarkFlagsOneRequired("connect")
	return cmd
}
