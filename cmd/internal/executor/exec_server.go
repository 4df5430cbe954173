// Package executor has the subcommands that run on other machines.
package executor

import (
	"time"

	"github.com/spf13/cobra"

	"agent-sidecar/cmd/internal/program"
	"agent-sidecar/envs/execserver"
)

// ServerCommand is exec-server.
func ServerCommand() *cobra.Command {
	var c execserver.Config
	cmd := &cobra.Command{
		Use:   "exec-server",
		Short: "Run an executor, through which a sidecar works on this machine",
		Long: `Run an executor: let a sidecar run commands and edit files on this machine, with your rights.
Approvals and policy stay with the sidecar. A listener prints its address once it is ready.`,
		Example: `  agent-sidecar exec-server --listen stdio
  agent-sidecar exec-server --listen unix://$HOME/.cache/agent-sidecar/exec.sock
  agent-sidecar exec-server --listen wss://0.0.0.0:7070 --ws-token-file token --tls-cert cert.pem --tls-key key.pem
  agent-sidecar exec-server --remote https://meet.example.com --environment-id ci --remote-token-file token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := program.UntilSignalled(cmd.Context())
			defer stop()
			return c.Run(ctx, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.Listen, "listen", "stdio", "stdio, unix://PATH, ws://HOST:PORT or wss://HOST:PORT")
	flags.DurationVar(&c.Options.Linger, "linger", 10*time.Minute, "how long a lost client's processes run on, waiting for it")
	flags.DurationVar(&c.Options.IdleAfter, "exit-when-idle", 0, "exit after this long without clients or their work (default never)")
	flags.StringVar(&c.Auth, "ws-auth", "capability-token", "capability-token, or none to let anyone who reaches the port run commands")
	flags.StringVar(&c.TokenFile, "ws-token-file", "", "the `file` with the token that clients must present (default $"+execserver.TokenVariable+")")
	flags.StringVar(&c.CertFile, "tls-cert", "", "the certificate `file` for wss://")
	flags.StringVar(&c.KeyFile, "tls-key", "", "the key `file` for wss://")
	dialOutFlags(cmd, &c.Remote)
	directFlags(cmd, &c.Remote)
	cmd.MarkFlagsMutuallyExclusive("listen", "remote")
	cmd.AddCommand(forwardCommand())
	return cmd
}

func dialOutFlags(cmd *cobra.Command, d *execserver.DialOut) {
	flags := cmd.Flags()
	flags.StringVar(&d.URL, "remote", "", "dial out to the rendezvous at this `URL`, in place of listening")
	flags.StringVar(&d.EnvironmentID, "environment-id", "", "this machine's `id` at the rendezvous")
	flags.StringVar(&d.TokenFile, "remote-token-file", "", "the `file` with the executor token (default $AGENT_SIDECAR_API_KEY)")
	flags.StringVar(&d.CAFile, "remote-ca-file", "", "trust only the certificates in this `file`")
	flags.StringVar(&d.IdentityFile, "identity-file", "", "keep the executor's key in this `file`, which clients pin (default executor-identity.json in the state folder)")
	cmd.MarkFlagsRequiredTogether("remote", "environment-id")
}

func directFlags(cmd *cobra.Command, d *execserver.DialOut) {
	flags := cmd.Flags()
	flags.StringVar(&d.Transport, "remote-transport", "noise", "noise, or direct: no end-to-end encryption, and needs --aws-sigv4")
	flags.BoolVar(&d.SigV4, "aws-sigv4", false, "sign requests with AWS credentials, in place of a token")
	flags.StringVar(&d.AWSRegion, "aws-region", "", "the `region` to sign for (default $AWS_REGION)")
	flags.StringVar(&d.AWSService, "aws-service", "execute-api", "the `service` to sign for")
	flags.StringVar(&d.AWSCommand, "aws-credential-command", "", "a shell `line` that prints credentials (default $AWS_ACCESS_KEY_ID and the rest)")
}
