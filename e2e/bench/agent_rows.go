package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func benchStartup(c *contender) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	first := a.run("")
	c.note("initialize (ms)", ms(a.spawned, a.initialized))
	c.note("first model request (ms)", ms(a.spawned, first.requests[0]))
	settle()
	c.note("idle RSS (MB)", a.memory("VmRSS"))
	c.note("idle heap and stacks (MB)", a.memory("RssAnon"))
	for range 5 {
		warm := a.run("")
		c.note("warm prompt (ms)", ms(warm.prompted, warm.requests[0]))
	}
	a.run(succeeded, shell("true")) // which starts the keeper
	settle()
	c.note("idle RSS after a command (MB)", a.memory("VmRSS"))
}

func benchSteps(c *contender) {
	for _, suffix := range []string{"", ", sandboxed"} {
		a := c.startAgent(agentSetup{sandboxed: suffix != ""})
		outside := filepath.Join(c.freshDir("outside"), "file")
		a.run("exited with code", shell("touch "+outside))
		_, err := os.Stat(outside)
		check((err != nil) == (suffix != ""), "the sandbox is not as configured; -dir must not be a temporary folder")
		c.note("shell step"+suffix+" (ms)", a.run(succeeded, slices.Repeat([]step{shell("true")}, 7)...).steps()...)

		file := filepath.Join(a.work, "a.txt")
		must(os.WriteFile(file, []byte("v0\n"), 0o644))
		var patches []step
		for i := range 7 {
			patches = append(patches, patch(i, i+1))
		}
		c.note("patch step"+suffix+" (ms)", a.run("a.txt", patches...).steps()...)
		text, _ := os.ReadFile(file)
		check(string(text) == "v7\n", "the patches were not applied")
		a.close()
	}
}

func benchStreams(c *contender) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	a.run("")
	var words []string
	for i := range 20_000 {
		words = append(words, fmt.Sprint("w", i, " "))
	}
	streamed := a.turn("", say(words...))
	c.note("20,000 deltas (ms)", ms(streamed.requests[0], streamed.lastText))

	flood := fmt.Sprintf("yes %s | head -c 200000000", strings.Repeat("x", 99))
	c.note("200 MB of output (ms)", a.run(succeeded, shell(flood)).steps()...)
	c.note("its peak RSS (MB)", a.memory("VmHWM"))
	c.note("heap and stacks after it (MB)", a.memory("RssAnon"))
	if !c.isCodex {
		began := time.Now()
		must(exec.Command("sh", "-c", flood+" | cat >/dev/null").Run())
		c.note("the same output into cat, with no agent (ms)", ms(began, time.Now()))
	}
}

func benchLongTurn(c *contender) { longTurn(c, 200) }

func longTurn(c *contender, steps int) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	took := a.run(succeeded, slices.Repeat([]step{shell("true")}, steps)...).steps()
	c.note(fmt.Sprintf("step %d of a turn (ms)", steps), took[steps-10:]...)
	c.note(fmt.Sprintf("peak RSS over %d steps (MB)", steps), a.memory("VmHWM"))
	c.note(fmt.Sprintf("heap and stacks after %d steps (MB)", steps), a.memory("RssAnon"))
}
