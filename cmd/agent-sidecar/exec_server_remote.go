package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous"
	"agent-sidecar/envs/transport/rendezvous/awsauth"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// remoteFlags make an executor dial out, in place of listening.
type remoteFlags struct {
	url, environmentID              string
	tokenFile, caFile, identityFile string

	transport                         string
	sigV4                             bool
	awsRegion, awsService, awsCommand string
}

func (f *remoteFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "remote", "", "dial out to the rendezvous at this `URL`, in place of listening")
	flags.StringVar(&f.environmentID, "environment-id", "", "this machine's `id` at the rendezvous")
	flags.StringVar(&f.tokenFile, "remote-token-file", "", "the `file` with the executor token (default $AGENT_SIDECAR_API_KEY)")
	flags.StringVar(&f.caFile, "remote-ca-file", "", "trust only the certificates in this `file`")
	flags.StringVar(&f.identityFile, "identity-file", "", "keep the executor's key in this `file`, which clients pin (default executor-identity.json in the state folder)")
	cmd.MarkFlagsRequiredTogether("remote", "environment-id")
}

func (f *remoteFlags) declareDirect(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.transport, "remote-transport", "noise", "noise, or direct: no end-to-end encryption, and needs --aws-sigv4")
	flags.BoolVar(&f.sigV4, "aws-sigv4", false, "sign requests with AWS credentials, in place of a token")
	flags.StringVar(&f.awsRegion, "aws-region", "", "the `region` to sign for (default $AWS_REGION)")
	flags.StringVar(&f.awsService, "aws-service", "execute-api", "the `service` to sign for")
	flags.StringVar(&f.awsCommand, "aws-credential-command", "", "a shell `line` that prints credentials (default $AWS_ACCESS_KEY_ID and the rest)")
}

// run stays connected until ctx ends, and hands each client to serve.
func (f *remoteFlags) run(ctx context.Context, stdout io.Writer, serve func(rpc.Transport)) error {
	address, err := transport.ParseConfidential(f.url, "http", "https")
	if err != nil {
		return fmt.Errorf("--remote: %w", err)
	}
	client, err := transport.HTTPClient(f.caFile)
	if err != nil {
		return err
	}
	executor := &rendezvous.Executor{
		Registry: rendezvous.Registry{URL: f.url, EnvironmentID: f.environmentID, Client: client},
		Serve:    serve,
		Report: func(err error) {
			if err != nil {
				fmt.Fprintln(os.Stderr, "agent-sidecar: not connected, and trying again:", err)
			} else {
				fmt.Fprintf(stdout, "connected to %s as %s\n", address.Host, f.environmentID)
			}
		},
	}
	switch f.transport {
	case "", "noise":
		return f.runNoise(ctx, executor, stdout)
	case "direct":
		return f.runDirect(ctx, executor)
	default:
		return fmt.Errorf("--remote-transport %q is not noise or direct", f.transport)
	}
}

func (f *remoteFlags) runNoise(ctx context.Context, executor *rendezvous.Executor, stdout io.Writer) error {
	if f.sigV4 || f.awsRegion+f.awsCommand != "" {
		return errors.New("the --aws flags need --remote-transport direct")
	}
	token, err := takeToken(f.tokenFile, "AGENT_SIDECAR_API_KEY", "CODEX_API_KEY")
	if err != nil {
		return err
	}
	if token == "" {
		return errors.New("--remote needs an executor token: give --remote-token-file, or set AGENT_SIDECAR_API_KEY")
	}
	executor.Authorize = rendezvous.WithHeader(transport.Bearer(token))
	identity, err := f.identity()
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "executor_public_key = %q\n", identity.Public().Fingerprint())
	return executor.RunNoise(ctx, identity)
}

// identity outlasts the process where it can, since clients refuse a key that has changed.
func (f *remoteFlags) identity() (*noise.Identity, error) {
	if f.identityFile != "" {
		return loadIdentity(f.identityFile)
	}
	dirs, err := home.Find()
	if err == nil {
		var identity *noise.Identity
		if identity, err = loadIdentity(filepath.Join(dirs.State, "executor-identity.json")); err == nil {
			return identity, nil
		}
	}
	// Many containers have no home that can be written.
	fmt.Fprintln(os.Stderr, "agent-sidecar: this key cannot be kept, so clients will refuse the next start's; give --identity-file:", err)
	return noise.NewIdentity(noise.NewSeed())
}

func loadIdentity(path string) (*noise.Identity, error) {
	sandbox.Reserve(path)
	return rendezvous.LoadIdentity(path)
}

func (f *remoteFlags) runDirect(ctx context.Context, executor *rendezvous.Executor) error {
	switch {
	case !f.sigV4:
		return errors.New("--remote-transport direct needs --aws-sigv4")
	case f.tokenFile+f.identityFile != "":
		return errors.New("--remote-transport direct cannot be used with --remote-token-file or --identity-file")
	}
	signer, err := awsauth.New(ctx, f.awsRegion, f.awsService, f.awsCommand)
	if err != nil {
		return err
	}
	executor.Authorize = signer.Sign
	return executor.RunDirect(ctx)
}
