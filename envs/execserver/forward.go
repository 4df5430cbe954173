package execserver

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
)

// Forward makes an executor that is already running reachable through a rendezvous.
type Forward struct {
	Remote DialOut
	// Destination is the executor's address. TokenFile and CAFile are for it.
	Destination, TokenFile, CAFile string
}

// Run passes each client's messages on, unread, until ctx ends.
func (f *Forward) Run(ctx context.Context, stdout io.Writer) error {
	dial, err := destinationDialer(f.Destination, f.TokenFile, f.CAFile)
	if err != nil {
		return fmt.Errorf("--connect: %w", err)
	}
	return f.Remote.Run(ctx, stdout, func(client rpc.Transport) {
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
}

func destinationDialer(destination, tokenFile, caFile string) (func(context.Context) (rpc.Transport, error), error) {
	if strings.HasPrefix(destination, "unix://") {
		socket, err := SocketPath(destination)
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
	token, err := takeToken(tokenFile, TokenVariable)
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
