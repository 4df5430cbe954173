package confine

import (
	"errors"
	"net/netip"
	"syscall"

	"agent-sidecar/envs/forward"
	"agent-sidecar/internal/sandbox"
)

// hasOwnLocalhost reports whether p keeps commands from the machine's servers.
func hasOwnLocalhost(p sandbox.Profile) bool { return p.Confines() && p.Network != sandbox.Open }

// refuseForwardedPort keeps leave to reach this machine's localhost from standing for another machine's.
func refuseForwardedPort(_, address string, _ syscall.RawConn) error {
	if target, err := netip.ParseAddrPort(address); err == nil && forward.IsEntrance(target) {
		return errors.New("that port is forwarded for the user, not for commands")
	}
	return nil
}
