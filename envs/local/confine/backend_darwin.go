package confine

import (
	"fmt"
	"os/exec"
	"slices"
	"sync"

	"agent-sidecar/internal/sandbox"
)

const seatbeltProgram = "/usr/bin/sandbox-exec"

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
		b := &backend{proxy: newLoopbackProxy(), wrap: wrapInSeatbelt}
		b.Backend = sandbox.Seatbelt
		if err := b.trial(); err != nil {
			probed.err = fmt.Errorf("sandbox-exec does not work here (%w)", err)
			return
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
	cmd.Args = slices.Concat([]string{seatbeltProgram}, seatbeltOptions(c.layout, c.network, port), []string{"--", cmd.Path}, cmd.Args[1:])
	cmd.Path = seatbeltProgram
	return nil
}

func withoutCapabilities(f func() error) error { return f() }
