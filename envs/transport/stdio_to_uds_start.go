package transport

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// startServer runs this binary as an exec-server on the socket, and returns once
// it listens. It is detached, so it outlives our link, and it exits when idle.
func startServer(socket string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// It must hold none of our own streams, or ssh would wait for it.
	output, childOutput, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(self, "exec-server", "--listen", "unix://"+socket, "--exit-when-idle", "1m")
	cmd.Stdout, cmd.Stderr = childOutput, childOutput
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	_ = childOutput.Close()
	if err != nil {
		return err
	}

	const ready = "unix://"
	said, _ := io.ReadAll(io.LimitReader(output, int64(len(ready))))
	if string(said) == ready {
		go func() { _ = cmd.Wait() }()
		return nil
	}
	rest, _ := io.ReadAll(output)
	return fmt.Errorf("the executor did not start (%w): %s", cmd.Wait(), bytes.TrimSpace(append(said, rest...)))
}
