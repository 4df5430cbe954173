package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func sourceName(i int) string {
	return fmt.Sprintf("area%d/package%d/source_file_%d.go", i/1000, i/20, i)
}

// benchCheckout times whole sandboxed steps in a large project, beside a shadow repository's snapshots of it.
func benchCheckout(c *contender) {
	if c.isCodex {
		return
	}
	dir := c.checkout()
	label := func(name string) string { return fmt.Sprintf("%d files: %s", *checkoutFiles, name) }
	var edits []step
	for i := range 8 {
		edits = append(edits, shell(fmt.Sprintf("echo %d > %s", i, sourceName(0))))
	}

	a := c.startAgent(agentSetup{sandboxed: true, work: dir})
	took := a.run("Files changed: updated", edits...)
	c.note(label("start to the end of the first command (ms)"), ms(a.spawned, took.requests[1]))
	c.note(label("sandboxed step that changes a file (ms)"), took.steps()[1:]...)
	c.note(label("peak RSS (MB)"), a.memory("VmHWM"))
	a.close()

	shadow := c.freshDir("shadow")
	snapshot := "export GIT_DIR=" + shadow + " GIT_WORK_TREE=.; git add -A; git write-tree"
	c.note(label("first shadow snapshot (ms)"), timeScript(dir, "git init -q --bare "+shadow+"; "+snapshot))
	for i := range 7 {
		must(os.WriteFile(filepath.Join(dir, sourceName(0)), []byte(strconv.Itoa(i)), 0o644))
		c.note(label("next shadow snapshot (ms)"), timeScript(dir, snapshot))
	}
	timeScript(dir, "git checkout -q .")
}

// checkout returns a clean, packed checkout with 20 files of about 2 KB in each folder. It makes that once.
func (c *contender) checkout() string {
	dir := filepath.Join(c.root, "checkout")
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range *checkoutFiles {
		var text []byte
		for range 20 + random.IntN(80) {
			text = fmt.Appendf(text, "\tvalue%d := compute(%d, state)\n", random.IntN(1000), random.IntN(100_000))
		}
		path := filepath.Join(dir, sourceName(i))
		must(os.MkdirAll(filepath.Dir(path), 0o755))
		must(os.WriteFile(path, text, 0o644))
	}
	timeScript(dir, strings.Join([]string{
		"git init -q",
		"git -c core.bigFileThreshold=1 add -A", // straight into a pack
		"git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm first",
	}, "; "))
	return dir
}

func timeScript(dir, script string) float64 {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	began := time.Now()
	output, err := cmd.CombinedOutput()
	check(err == nil, "%s: %v: %s", script, err, output)
	return ms(began, time.Now())
}
