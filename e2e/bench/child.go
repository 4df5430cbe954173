package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"agent-sidecar/internal/rpc"
)

// A child is a contender that speaks JSON-RPC on its stdio, a message to a line.
type child struct {
	cmd     *exec.Cmd
	conn    *rpc.Conn
	spawned time.Time
}

func spawn(dir, home string, notified func(method string, params []byte), argv ...string) *child {
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "SHELL=/bin/bash", "LANG=C.UTF-8",
		"HOME=" + home, "CODEX_HOME=" + home, "AGENT_SIDECAR_HOME=" + home,
	}
	stdin, err := cmd.StdinPipe()
	must(err)
	stdout, err := cmd.StdoutPipe()
	must(err)
	c := &child{cmd: cmd, spawned: time.Now()}
	must(cmd.Start())
	c.conn = rpc.NewConn(rpc.Lines(stdout, stdin), rpc.Options{Dialect: rpc.ExecServer, Log: slog.New(slog.DiscardHandler)})
	c.conn.Start(&rpc.Routes{Unrouted: notified})
	return c
}

// patience only turns a hang into a failure.
const patience = 5 * time.Minute

func (c *child) call(method string, params object, result any) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := c.conn.Call(ctx, method, params, result); err != nil {
		must(fmt.Errorf("%s: %w", method, err))
	}
}

func (c *child) notify(method string) { must(c.conn.Notify(context.Background(), method, object{})) }

func receive[T any](c *child, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-c.conn.Done():
		check(false, "it has exited")
	case <-time.After(patience):
		check(false, "it has stopped answering")
	}
	return value
}

func (c *child) stop() {
	_ = c.conn.Close()
	kill := time.AfterFunc(5*time.Second, func() { _ = c.cmd.Process.Kill() })
	defer kill.Stop()
	_ = c.cmd.Wait()
}

// memory adds up a field of /proc/PID/status, in MB, over the contender's own
// processes: those that run its binary, and not the commands that it started.
func (c *child) memory(field string) float64 {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", c.cmd.Process.Pid))
	kB := 0
	for pending := []string{strconv.Itoa(c.cmd.Process.Pid)}; len(pending) > 0; pending = pending[1:] {
		dir := "/proc/" + pending[0]
		if exe, _ := os.Readlink(dir + "/exe"); exe != program {
			continue
		}
		status, _ := os.ReadFile(dir + "/status")
		_, rest, _ := strings.Cut(string(status), "\n"+field+":")
		var n int
		_, _ = fmt.Sscan(rest, &n)
		kB += n
		lists, _ := filepath.Glob(dir + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pending = append(pending, strings.Fields(string(children))...)
		}
	}
	check(kB > 0, "memory is read from /proc, which needs Linux")
	return float64(kB) * 1024 / 1e6
}

// settle lets start-up work end before idle memory is read.
func settle() { time.Sleep(500 * time.Millisecond) }
