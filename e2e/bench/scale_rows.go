package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
)

const linkDelay = 50 * time.Millisecond

// benchScale measures ten times the usual size, on the sidecar alone.
func benchScale(c *contender) {
	if c.isCodex {
		return
	}
	longTurn(c, 2000)
	for _, n := range []int{5, 50} {
		manyEnvironments(c, n)
	}
	for _, n := range []int{6, 60} {
		manyTerminals(c, n)
	}
	slowLink(c)
	stalledMachine(c)
}

func remoteEntry(id, workdir string, argv ...string) string {
	return fmt.Sprintf("[[environments]]\nid = %q\nworkdir = %q\nprogram = %q\nargs = %s\n", id, workdir, argv[0], encode(argv[1:]))
}

func waitFor(id string) step { return call("wait_for_environment", object{"environment_id": id}) }

func manyEnvironments(c *contender, n int) {
	var setup agentSetup
	var waits []step
	workdir := c.freshDir("remote")
	for i := range n {
		setup.environments += remoteEntry(fmt.Sprint("m", i), workdir, c.executor, "exec-server", "--listen", "stdio")
		waits = append(waits, waitFor(fmt.Sprint("m", i)))
	}
	a := c.startAgent(setup)
	defer a.close()
	first := a.run(`ready\"}`, waits...)
	c.note(fmt.Sprintf("first model request, %d environments (ms)", n), ms(a.spawned, first.requests[0]))
	c.note(fmt.Sprintf("shell step, %d environments (ms)", n), a.run(succeeded, slices.Repeat([]step{shell("true")}, 7)...).steps()...)
}

func manyTerminals(c *contender, n int) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	a.run("session ID", slices.Repeat([]step{call("exec_command", object{"cmd": "exec cat", "tty": true, "yield_time_ms": 1})}, n)...)
	c.note(fmt.Sprintf("shell step, %d live terminals (ms)", n), a.run(succeeded, slices.Repeat([]step{shell("true")}, 7)...).steps()...)
	c.note(fmt.Sprintf("RSS, %d live terminals (MB)", n), a.memory("VmRSS"))
}

func slowLink(c *contender) {
	self, err := os.Executable()
	must(err)
	workdir := c.freshDir("remote")
	must(os.WriteFile(workdir+"/a.txt", []byte("v0\n"), 0o644))
	a := c.startAgent(agentSetup{environments: "default = 'far'\n" + remoteEntry("far", workdir, self, delayCommand, c.executor, "exec-server", "--listen", "stdio")})
	defer a.close()
	a.run(`ready\"}`, waitFor("far"))
	inRoundTrips := func(name string, t timeline) {
		for _, took := range t.steps() {
			c.note(name+" over a 50 ms link (round trips)", took/float64(linkDelay.Milliseconds()))
		}
	}
	inRoundTrips("shell step", a.run(succeeded, shell("true"), shell("true"), shell("true")))
	inRoundTrips("patch step", a.run("M a.txt", patch(0, 1), patch(1, 2), patch(2, 3)))
}

func stalledMachine(c *contender) {
	workdir := c.freshDir("remote")
	launch := fmt.Sprintf(`echo $$ >%q/pid; exec "$0" exec-server --listen stdio`, workdir)
	a := c.startAgent(agentSetup{environments: remoteEntry("frozen", workdir, "sh", "-c", launch, c.executor)})
	defer a.close()
	a.run(`ready\"}`, waitFor("frozen"))
	signal := func(name string) step { return shell(fmt.Sprintf("kill -%s $(cat %q/pid)", name, workdir)) }
	steps := a.run(succeeded, signal("STOP"), shell("true"), shell("true"), signal("CONT")).steps()
	c.note("shell step in which another machine stalls (ms)", steps[0])
	c.note("shell step beside a stalled machine (ms)", steps[1:3]...)

	a.run("session ID", call("exec_command", object{"cmd": "exec cat", "tty": true, "yield_time_ms": 1, "environment_id": "frozen"}))
	a.run(succeeded, signal("STOP"))
	began := time.Now()
	a.stop()
	check(a.cmd.ProcessState.Success(), "it did not exit by itself")
	c.note("exit with a terminal on a stalled machine (ms)", ms(began, time.Now()))
}

// With delayCommand, this program runs another and holds its output back by linkDelay.
const delayCommand = "delay-link"

func delayLink(argv []string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = os.Stdin
	output, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())

	type packet struct {
		due  time.Time
		data []byte
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadBytes('\n')
			if err == io.EOF {
				return
			}
			must(err)
			inFlight <- packet{time.Now().Add(linkDelay), line}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = os.Stdout.Write(p.data)
	}
	_ = cmd.Wait()
}
