package confine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"agent-sidecar/envs/forward"
	"agent-sidecar/internal/sandbox"
)

// Locate finds what listens on a port. Seatbelt cannot tell whose a server is, so all count as outside.
func Locate(port uint16, _ sandbox.Profile) (forward.Server, error) {
	table, err := netstat()
	ports := parseNetstat(string(table)).ports
	unknown := err != nil || len(ports) == 0
	return forward.Server{Side: forward.Outside, Listening: unknown || slices.Contains(ports, int(port)), Direct: true}, nil
}

// Dial finds no server that is known to be a confined command's.
func Dial(context.Context, uint16, string) (*net.TCPConn, error) { return nil, syscall.ECONNREFUSED }

func backendOfHandle(*os.File) (*backend, error) { return nil, errors.ErrUnsupported }

// Expose has nothing to do for commands whose network is open, and cannot serve the others.
func Expose(_, _ uint16, p sandbox.Profile) (inside []*net.TCPListener, shut func(), err error) {
	if hasOwnLocalhost(p) {
		return nil, nil, fmt.Errorf("a port cannot be opened for commands that Seatbelt confines: %w", errors.ErrUnsupported)
	}
	return nil, func() {}, nil
}
