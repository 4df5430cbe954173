package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/home"
)

func envTrustCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "trust ID FINGERPRINT",
		Short: "Accept a new key for a machine behind a rendezvous",
		Long: `Accept a new key for a machine behind a rendezvous, in place of the one that it had at first.
Take FINGERPRINT from what its executor prints when it starts.`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, fingerprint := args[0], args[1]
			dirs, err := home.Find()
			if err != nil {
				return err
			}
			set, err := discover.Find(dirs.Config)
			if err != nil {
				return err
			}
			if err := set.Trust(id, fingerprint); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s must now have the key %s.\n", id, fingerprint)
			return err
		},
	}
}
