package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
)

func forwardCommand() *cobra.Command {
	var remote remoteFlags
	var destination, tokenFile, caFile string
	cmd := &cobra.Command{
		Use:   "forward",
		Short: "Make an exec-server that is already running reachable through a rendezvous",
		Long: `Make an exec-server that is already running reachable through a rendezvous.
Messages are passed on unread. The destination owns the processes, so they outlive this one.`,
		Example: "  agent-sidecar exec-server forward --connect ws://127.0.0.1:7070 --remote https://relay.example.com --environment-id ci",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dial, err := destinationDialer(destination, tokenFile, caFile)
			if err != nil {
				return fmt.Errorf("--connect: %w", err)
			}
			ctx, stop := untilSignalled(cmd.Context())
			defer stop()
			return remote.run(ctx, cmd.OutOrStdout(), func(client rpc.Transport) {
				dialing, cancel := context.WithTimeout(ctx, 10*time.Second)
				defer cancel()
				server, err := dial(dialing)
				if err != nil {
					fmt.Fprintln(os.Stderr, "agent-sidecar: cannot reach the destination:", err)
					_ = client.Close()
					return
				}
				defer context.AfterFunc(ctx, func() { _ = server.Close() })()
				if err := transport.Forward(client, server); err != nil {
					fmt.Fprintln(os.Stderr, "agent-sidecar: a client was disconnected:", err)
				}
			})
		},
	}
	remote.declare(cmd)
	flags := cmd.Flags()
	flags.StringVar(&destination, "connect", "", "the exec-server's `address`: ws://, wss:// or unix://")
	flags.StringVar(&tokenFile, "connect-token-file", "", "the `file` with its token (default $"+execServerTokenVariable+")")
	flags.StringVar(&caFile, "connect-ca-file", "", "trust only the certificates in this `file` for it")
	cmd.MarkFlagsRequiredTogether("connect", "remote")
	cmd.MarkFlagsOneRequired("connect")
	return cmd
}

func destinationDialer(destination, tokenFile, caFile string) (func(context.Context) (rpc.Transport, error), error) {
	if strings.HasPrefix(destination, "unix://") {
		socket, err := socketPath(destination)
		return func(context.Context) (rpc.Transport, error) {
			conn, err := transport.DialUnix(socket)
			if err != nil {
				return nil, err
			}
			return rpc.Lines(conn, conn), nil
		}, err
	}
	address, err := transport.ParseURL(destination, "ws", "wss", "unix")
	if err != nil {
		return nil, err
	}
	token, err := takeToken(tokenFile, execServerTokenVariable)
	if err == nil && token != "" {
		err = transport.Confidential(address)
	}
	if err != nil {
		return nil, err
	}
	client, err := transport.HTTPClient(caFile)
	return func(ctx context.Context) (rpc.Transport, error) {
		conn, err := transport.DialWebsocket(ctx, client, destination, transport.Bearer(token))
		if err != nil {
			return nil, err
		}
		return transport.Websocket(conn), nil
	}, err
}
