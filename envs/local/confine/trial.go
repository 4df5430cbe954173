package confine

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"syscall"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// trialTimeout bounds each command that a probe runs.
const trialTimeout = 30 * time.Second

// trial confines a command that does nothing, and reports what went wrong.
func (b *backend) trial() error {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", ":")
	cmd.Dir, cmd.Env = "/", []string{}
	// It hides no socket, since one that happens to vanish must not fail the probe.
	hidesNoSocket := &Confinement{} // as a failed attempt, it limits the sockets to its own
	c, err := b.confine(cmd, sandbox.Profile{Network: sandbox.Proxied}, Options{Failed: hidesNoSocket, Announce: func(machine.Dial) {}})
	if err != nil {
		return err
	}
	defer c.Close()
	return runQuietly(cmd)
}

// runQuietly runs cmd. If that fails, the error is the first line that it wrote.
func runQuietly(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = trialTimeout
	output, err := cmd.CombinedOutput()
	if line, _, _ := bytes.Cut(bytes.TrimSpace(output), []byte("\n")); err != nil && len(line) > 0 {
		return errors.New(string(line))
	}
	return err
}
