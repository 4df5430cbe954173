package execserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous"
	"agent-sidecar/envs/transport/rendezvous/awsauth"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// DialOut makes an executor connect to a rendezvous, in place of listening.
type DialOut struct {
	URL, EnvironmentID              string
	TokenFile, CAFile, IdentityFile string

	Transport                         string // noise or direct
	SigV4                             bool
	AWSRegion, AWSService, AWSCommand string
}

// Run stays connected until ctx ends, and hands each client to serve.
func (d *DialOut) Run(ctx context.Context, stdout io.Writer, serve func(rpc.Transport)) error {
	address, err := transport.ParseConfidential(d.URL, "http", "https")
	if err != nil {
		return fmt.Errorf("--remote: %w", err)
	}
	client, err := transport.HTTPClient(d.CAFile)
	if err != nil {
		return err
	}
	executor := &rendezvous.Executor{
		Registry: rendezvous.Registry{URL: d.URL, EnvironmentID: d.EnvironmentID, Client: client},
		Serve:    serve,
		Report: func(err error) {
			if err != nil {
				fmt.Fprintln(os.Stderr, "agent-sidecar: not connected, and trying again:", err)
			} else {
				fmt.Fprintf(stdout, "connected to %s as %s\n", address.Host, d.EnvironmentID)
			}
		},
	}
	switch d.Transport {
	case "", "noise":
		return d.runNoise(ctx, executor, stdout)
	case "direct":
		return d.runDirect(ctx, executor)
	default:
		return fmt.Errorf("--remote-transport %q is not noise or direct", d.Transport)
	}
}

func (d *DialOut) runNoise(ctx context.Context, executor *rendezvous.Executor, stdout io.Writer) error {
	if d.SigV4 || d.AWSRegion+d.AWSCommand != "" {
		return errors.New("the --aws flags need --remote-transport direct")
	}
	token, err := takeToken(d.TokenFile, "AGENT_SIDECAR_API_KEY", "CODEX_API_KEY")
	if err != nil {
		return err
	}
	if token == "" {
		return errors.New("--remote needs an executor token: give --remote-token-file, or set AGENT_SIDECAR_API_KEY")
	}
	executor.Authorize = rendezvous.WithHeader(transport.Bearer(token))
	identity, err := d.identity()
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "executor_public_key = %q\n", identity.Public().Fingerprint())
	return executor.RunNoise(ctx, identity)
}

// identity outlasts the process where it can, since clients refuse a key that has changed.
func (d *DialOut) identity() (*noise.Identity, error) {
	if d.IdentityFile != "" {
		return loadIdentity(d.IdentityFile)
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

func (d *DialOut) runDirect(ctx context.Context, executor *rendezvous.Executor) error {
	switch {
	case !d.SigV4:
		return errors.New("--remote-transport direct needs --aws-sigv4")
	case d.TokenFile+d.IdentityFile != "":
		return errors.New("--remote-transport direct cannot be used with --remote-token-file or --identity-file")
	}
	signer, err := awsauth.New(ctx, d.AWSRegion, d.AWSService, d.AWSCommand)
	if err != nil {
		return err
	}
	executor.Authorize = signer.Sign
	return executor.RunDirect(ctx)
}
