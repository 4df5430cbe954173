package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func benchStartup(c *contender) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	first := a.run("")
	c.note("initialize (ms)", ms(a.spawned, a.initialized))
	c.note("first model request (ms)", ms(a.spawned, first.requests[0]))
	settle()
	c.note("idle RSS (MB)", a.memory("VmRSS"))
	for range 5 {
		warm := a.run("")
		c.note("warm prompt (ms)", ms(warm.prompted, warm.requests[0]))
	}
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
}

func benchLongTurn(c *contender) { longTurn(c, 200) }

func longTurn(c *contender, steps int) {
	a := c.startAgent(agentSetup{})
	defer a.close()
	took := a.run(succeeded, slices.Repeat([]step{shell("true")}, steps)...).steps()
	c.note(fmt.Sprintf("step %d of a turn (ms)", steps), took[steps-10:]...)
	c.note(fmt.Sprintf("peak RSS over %d steps (MB)", steps), a.memory("VmHWM"))
}
