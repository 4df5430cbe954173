package executor

import (
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/transport"
)

// RelayCommand is stdio-to-uds.
func RelayCommand() *cobra.Command {
	var start bool
	cmd := &cobra.Command{
		Use:   "stdio-to-uds SOCKET",
		Short: "Relay stdin and stdout to an executor's Unix socket",
		Long: `Relay stdin and stdout to an executor's Unix socket. Run it behind ssh or
docker exec: when that link drops, only the relay ends, and the work goes on.`,
		Example: `  ssh devbox agent-sidecar stdio-to-uds /home/me/exec.sock
  docker exec -i web agent-sidecar stdio-to-uds --start /run/agent-sidecar/exec.sock`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			socket, err := execserver.SocketPath(args[0])
			if err != nil {
				return err
			}
			return transport.StdioToUDS(socket, start, os.Stdin, os.Stdout)
		},
	}
	cmd.Flags().BoolVar(&start, "start", false, "if nothing listens, start a detached executor that exits when idle")
	return cmd
}
