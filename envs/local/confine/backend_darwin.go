package confine

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"sync"

	"agent-sidecar/internal/sandbox"
)

const seatbeltProgram = "/usr/bin/sandbox-exec"

// seatbeltGap is what no profile can rule out.
const seatbeltGap = "macOS's sandbox cannot keep a command from a server that you start while it runs, from changing a file through a hard link " +
	"or one of your temporary files, or from leaking data through the service that checks certificates. Your tools may run a setting or git hook that it has written " +
	"before that is taken back, and one in a temporary or ignored folder may stay."

var probed struct {
	sync.Once
	seatbelt *backend
	err      error
}

func findBackend(name string) (*backend, error) {
	if name != "" && name != sandbox.Seatbelt {
		return nil, fmt.Errorf("there is no %s sandbox on macOS", name)
	}
	probed.Do(func() {
		b := &backend{proxy: newLoopbackProxy(), ownLoopback: true, wrap: wrapInSeatbelt}
		b.Backend, b.Gap = sandbox.Seatbelt, seatbeltGap
		if err := b.trial(); err != nil {
			probed.err = fmt.Errorf("sandbox-exec does not work here (%w)", err)
			return
		}
		if findServers(netstat) == nil {
			b.Caveat = "Confined commands cannot use servers of their own, because netstat does not show which ones are yours."
		}
		probed.seatbelt = b
	})
	return probed.seatbelt, probed.err
}

func wrapInSeatbelt(cmd *exec.Cmd, c *Confinement) error {
	port := 0
	if c.gate != nil {
		port = c.gate.address.Port
	}
	options := seatbeltOptions(c.profile.WithAbsentTriggers(c.layout), c.profile.TopSettingRules(), c.network, port, findServers(netstat))
	cmd.Args = slices.Concat([]string{seatbeltProgram}, options, []string{"--", cmd.Path}, cmd.Args[1:])
	cmd.Path = seatbeltProgram
	return nil
}

// netstat lists the servers of all users, which lsof does only for root.
func netstat() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	return exec.CommandContext(ctx, "/usr/sbin/netstat", "-an").Output()
}

func withoutCapabilities(f func() error) error { return f() }
