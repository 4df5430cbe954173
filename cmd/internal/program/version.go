package program

import (
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/internal/version"
)

// VersionCommand prints a line that a sidecar checks after an upload.
func VersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "agent-sidecar", version.Version)
		},
	}
}
