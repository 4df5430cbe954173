package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous"
)

func rendezvousCommand() *cobra.Command {
	var listen, tokensFile, publicURL, certFile, keyFile string
	cmd := &cobra.Command{
		Use:   "rendezvous",
		Short: "Connect sidecars to executors that accept no inbound connection",
		Long: `Connect sidecars to executors that accept no inbound connection.
It sees only ciphertext, but it decides who may use each executor. The tokens file is TOML:

  [[tokens]]
  role = "executor"            # or "client"
  environments = ["ci-*"]
  token_file = "executor.token"`,
		Example: "  agent-sidecar rendezvous --tokens tokens.toml --listen https://0.0.0.0:8443 --tls-cert cert.pem --tls-key key.pem",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := transport.ParseConfidential(listen, "http", "https")
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			if publicURL != "" {
				public, err := transport.ParseConfidential(publicURL, "http", "https")
				if err != nil {
					return fmt.Errorf("--public-url: %w", err)
				}
				publicURL = public.String()
			}
			grants, err := rendezvous.ReadGrants(tokensFile)
			if err != nil {
				return err
			}
			listener, url, err := transport.ListenTCP(address, certFile, keyFile)
			if err != nil {
				return err
			}
			ctx, stop := program.UntilSignalled(cmd.Context())
			defer stop()
			fmt.Fprintln(cmd.OutOrStdout(), url)
			return transport.ServeHTTP(ctx, listener, rendezvous.NewServer(grants, publicURL, slog.New(slog.NewTextHandler(os.Stderr, nil))))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "http://127.0.0.1:7071", "https://HOST:PORT, or http:// on loopback")
	flags.StringVar(&tokensFile, "tokens", "", "the `file` that says who may do what")
	flags.StringVar(&publicURL, "public-url", "", "the `URL` that a proxy in front of it serves it at")
	flags.StringVar(&certFile, "tls-cert", "", "the certificate `file` for https://")
	flags.StringVar(&keyFile, "tls-key", "", "the key `file` for https://")
	cobra.CheckErr(cmd.MarkFlagRequired("tokens"))
	return cmd
}
