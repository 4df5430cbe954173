package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// benchMirrors keeps a mirror of the large checkout over ssh, beside rsync on the same link.
func benchMirrors(c *contender) {
	if c.isCodex {
		return
	}
	for _, link := range []sshLink{{name: "no delay"}, {name: "50 ms", delay: linkDelay}} {
		ssh, stop := link.open(c)
		label := func(name string) string {
			return fmt.Sprintf("mirror of %d files, %s: %s", *checkoutFiles, link.name, name)
		}
		c.timeMirror(label, ssh)
		c.timeRsync(label, ssh)
		stop()
		timeScript(c.checkout(), "git checkout -q .")
	}
}

func (c *contender) timeMirror(label func(string) string, ssh []string) {
	source, mirror := c.checkout(), filepath.Join(c.freshDir("mirrored"), "app")
	projects := filepath.Join(c.home(), "projects.toml")
	must(os.WriteFile(projects, fmt.Appendf(nil, "[[projects]]\npath = %q\nenvironments = [{ id = 'local' }, { id = 'far', workdir = %q, mirror = true }]\n", source, mirror), 0o600))
	defer os.Remove(projects) //nolint:errcheck // scratch
	syscall.Sync()

	a := c.startAgent(agentSetup{sandboxed: true, work: source, environments: remoteEntry("far", c.root, slices.Concat(ssh, []string{"far", c.remoteCommand()})...)})
	defer a.close()
	there := func(cmd string) step {
		return call("exec_command", object{"cmd": cmd, "environment_id": "far", "yield_time_ms": 30_000})
	}
	filled := whenThere(filepath.Join(mirror, lastSourceName()))
	ran := a.run(succeeded, there("true")).requests[1]
	c.note(label("start to the last file's arrival (s)"), ms(a.spawned, <-filled)/1000)
	c.note(label("start to the end of the first command there (s)"), ms(a.spawned, ran)/1000)
	c.note(label("peak RSS (MB)"), a.memory("VmHWM"))
	check(exec.Command("diff", "-r", "-x", ".git", "-x", ".agent-sidecar-mirror", source, mirror).Run() == nil, "the mirror differs")
	a.run(succeeded, there("touch "+sourceName(1))) // the first that can write waits for the index there

	for i := range 7 {
		// Saved once the model has been asked, so that it has to travel with the command.
		text := "saved " + strconv.Itoa(i)
		read := there("cat " + sourceName(0))
		read.before = func() { must(os.WriteFile(filepath.Join(source, sourceName(0)), []byte(text), 0o644)) }
		c.note(label("step that needs one changed file (ms)"), a.run(text, read).steps()...)
		c.note(label("step with nothing to send (ms)"), a.run(succeeded, there("cat "+sourceName(0))).steps()...)
		c.note(label("step that sends one file back (ms)"), a.run("From far to local", there(fmt.Sprintf("echo %d > %s", i, sourceName(1)))).steps()...)
	}
}

// lastSourceName is the file that a mirror gets last, since it goes by name.
func lastSourceName() (last string) {
	for i := range *checkoutFiles {
		last = max(last, sourceName(i))
	}
	return last
}

func whenThere(path string) <-chan time.Time {
	appeared := make(chan time.Time, 1)
	go func() {
		for _, err := os.Stat(path); err != nil; _, err = os.Stat(path) {
			time.Sleep(5 * time.Millisecond)
		}
		appeared <- time.Now()
	}()
	return appeared
}

// timeRsync includes the connection, and no command.
func (c *contender) timeRsync(label func(string) string, ssh []string) {
	var shell []string
	for _, word := range ssh {
		shell = append(shell, strconv.Quote(word))
	}
	source, destination := c.checkout(), c.freshDir("mirrored")
	rsync := func() float64 {
		began := time.Now()
		must(exec.Command("rsync", "-a", "--delete", "--exclude", ".git", "-e", strings.Join(shell, " "), source+"/", "far:"+destination).Run())
		return ms(began, time.Now())
	}
	syscall.Sync()
	c.note(label("first rsync (s)"), rsync()/1000)
	for i := range 3 {
		must(os.WriteFile(filepath.Join(source, sourceName(0)), []byte(strings.Repeat("x", i+1)), 0o644))
		c.note(label("rsync of one changed file (ms)"), rsync())
	}
}
