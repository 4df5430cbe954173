package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/envs/remote"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// benchCopies copies over ssh beside rsync, and types into a terminal on the same link meanwhile.
func benchCopies(c *contender) {
	if c.isCodex {
		return
	}
	big := c.noise("big", *copyMB)
	for _, link := range []sshLink{{name: "no delay"}, {name: "50 ms", delay: linkDelay}} {
		ssh, stop := link.open(c)
		c.timeCopy(fmt.Sprintf("copy of %d MB, %s", *copyMB, link.name), ssh, big)
		c.timeCopy(fmt.Sprintf("copy of %d files, %s", *checkoutFiles, link.name), ssh, c.checkout())
		c.timeEcho(link.name, ssh, big)
		stop()
	}
	slow := sshLink{name: "50 ms and 20 Mbit/s", delay: linkDelay, rate: 2.5e6}
	ssh, stop := slow.open(c)
	defer stop()
	c.timeCopy("copy of 20 MB, "+slow.name, ssh, c.noise("small", 20))
	c.timeEcho(slow.name, ssh, c.noise("small", 20))
}

// noise returns a file that does not compress. It makes that once.
func (c *contender) noise(name string, megabytes int) string {
	path := filepath.Join(c.root, name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	file, err := os.Create(path)
	must(err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), int64(megabytes)*1e6)
	must(err)
	must(file.Close())
	return path
}

// timeCopy times whole commands, the connection included. ssh is the launcher, up to the host's name.
func (c *contender) timeCopy(label string, ssh []string, source string) {
	entry := remoteEntry("far", c.root, slices.Concat(ssh, []string{"far", c.remoteCommand()})...)
	must(os.WriteFile(c.home()+"/environments.toml", []byte(entry), 0o600))
	destination := filepath.Join(c.root, "copied", filepath.Base(source))
	run := func(argv ...string) (seconds, megabytes float64) {
		c.freshDir("copied")
		syscall.Sync() // so that neither pays for the other's writes
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "AGENT_SIDECAR_HOME="+c.home()), os.Stderr
		began := time.Now()
		must(cmd.Run())
		seconds = time.Since(began).Seconds()
		check(exec.Command("diff", "-r", source, destination).Run() == nil, "%s made a wrong copy", argv[0])
		return seconds, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
	}
	seconds, megabytes := run(c.binary, "cp", source, "far:"+destination)
	c.note(label+" (s)", seconds)
	c.note(label+": peak RSS of cp (MB)", megabytes)
	var shell []string
	for _, word := range ssh {
		shell = append(shell, strconv.Quote(word))
	}
	seconds, _ = run("rsync", "-a", "-e", strings.Join(shell, " "), source, "far:"+filepath.Dir(destination))
	c.note(label+": rsync (s)", seconds)
}

// timeEcho types a key 50 ms after each echo: on an idle link, and during a copy in each direction.
func (c *contender) timeEcho(label string, ssh []string, source string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	launcher := transport.Program{Name: ssh[0], Args: slices.Concat(ssh[1:], []string{"far", c.remoteCommand()})}
	here, far := local.New(), remote.Connect(remote.Options{ID: "far", Dial: func(context.Context) (rpc.Transport, error) { return launcher.Dial() }})
	defer here.Close()
	defer far.Close()
	terminal, err := far.Start(ctx, machine.Command{Argv: []string{"/bin/sh", "-c", "stty -icanon; exec cat >/dev/null"}, Cwd: "/", TTY: true, Env: map[string]string{"PATH": "/usr/bin:/bin"}}, sandbox.Unconfined())
	must(err)

	typeDuring := func(when string, work func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			work()
		}()
		took := typeUntil(ctx, terminal, done)
		slices.Sort(took)
		c.note(fmt.Sprintf("echo %s, %s: median (ms)", when, label), took[len(took)/2])
		c.note(fmt.Sprintf("echo %s, %s: 95th percentile (ms)", when, label), took[len(took)*95/100])
	}
	copying := func(from, to envs.Environment) func() {
		end := func(env envs.Environment, path string) transfer.End {
			return transfer.End{Machine: env, Path: machine.Path(path), Profile: sandbox.Unconfined()}
		}
		plan, err := transfer.Prepare(ctx, end(from, source), end(to, c.freshDir("copied")+"/file"))
		must(err)
		return func() { must(plan.Run(ctx, nil)) }
	}
	typeDuring("when idle", func() { time.Sleep(2 * time.Second) })
	typeDuring("during an upload", copying(here, far))
	typeDuring("during a download", copying(far, here))

	c.note(fmt.Sprintf("peak RSS of the executor after both, %s (MB)", label), (&child{cmd: c.far}).memory("VmHWM"))
}

func typeUntil(ctx context.Context, terminal envs.Process, done <-chan struct{}) (took []float64) {
	for {
		began := time.Now()
		must(terminal.Write(ctx, []byte("k")))
		for echoed := false; !echoed; {
			event, err := terminal.Next(ctx)
			must(err)
			echoed = len(event.Data) > 0
		}
		took = append(took, ms(began, time.Now()))
		select {
		case <-done:
			return took
		case <-time.After(50 * time.Millisecond):
		}
	}
}
