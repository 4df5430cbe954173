// Bench measures the sidecar's overhead against a model that answers at once, and
// Codex's beside it if given its path. It prints a Markdown table of medians.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

var suites = []struct {
	name string
	run  func(*contender)
}{
	{"startup", benchStartup},
	{"steps", benchSteps},
	{"streams", benchStreams},
	{"long", benchLongTurn},
	{"executor", benchExecutor},
	{"scale", benchScale},
	{"checkout", benchCheckout},
	{"copies", benchCopies},
	{"ports", benchPorts},
	{"mirrors", benchMirrors},
}

var checkoutFiles = flag.Int("files", 30_000, "how many files the checkout suite's project has")

var forwardMB = flag.Int("forward-mb", 200, "how much the ports suite moves each way")

var copyMB = flag.Int("copy-mb", 1000, "the size of the copies suite's large file")

// A contender is one binary and its samples. In every row, less is better.
type contender struct {
	binary   string
	executor string    // the binary that other machines run
	far      *exec.Cmd // that executor, behind the open sshLink
	isCodex  bool
	root     string
	rows     []string
	samples  map[string][]float64
}

func main() {
	if len(os.Args) > 2 && os.Args[1] == delayCommand {
		delayLink(os.Args[2:])
		return
	}
	cache, _ := os.UserCacheDir()
	sidecar := flag.String("sidecar", "bin/agent-sidecar", "the binary to measure")
	executor := flag.String("executor", "bin/agent-sidecar-executor-linux-"+runtime.GOARCH, "its executor")
	codex := flag.String("codex", "", "Codex's native binary, to measure beside it")
	only := flag.String("only", "", "the suites to run: startup, steps, streams, long, executor, scale, checkout, ports, copies or mirrors, with commas")
	rounds := flag.Int("rounds", 5, "how often to run each, in a fresh process")
	parent := flag.String("dir", cache, "where to work; not a temporary folder, which sandboxes may write")
	flag.Parse()

	root, err := os.MkdirTemp(*parent, "agent-sidecar-bench-")
	must(err)
	defer os.RemoveAll(root) //nolint:errcheck // scratch
	contenders := []*contender{newContender(*sidecar, *executor, filepath.Join(root, "sidecar"), false)}
	if *codex != "" {
		contenders = append(contenders, newContender(*codex, *codex, filepath.Join(root, "codex"), true))
	}
	for _, suite := range suites {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), suite.name) {
			continue
		}
		for range *rounds { // taking turns, so that both meet the same noise
			for _, c := range contenders {
				suite.run(c)
			}
		}
	}
	printTable(contenders)
}

func newContender(binary, executor, root string, isCodex bool) *contender {
	binary, err := filepath.Abs(binary)
	must(err)
	executor, err = filepath.Abs(executor)
	must(err)
	c := &contender{binary: binary, executor: executor, isCodex: isCodex, root: root, samples: map[string][]float64{}}
	c.freshDir("home")
	first := c.startAgent(agentSetup{}) // a first launch sets up its home, and is no sample
	defer first.close()
	first.run("")
	return c
}

func (c *contender) home() string { return filepath.Join(c.root, "home") }

func (c *contender) freshDir(name string) string {
	dir := filepath.Join(c.root, name)
	must(os.RemoveAll(dir))
	must(os.MkdirAll(dir, 0o755))
	return dir
}

func (c *contender) note(row string, samples ...float64) {
	if c.samples[row] == nil {
		c.rows = append(c.rows, row)
	}
	c.samples[row] = append(c.samples[row], samples...)
}

func (c *contender) median(row string) float64 {
	sorted := slices.Sorted(slices.Values(c.samples[row]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func printTable(contenders []*contender) {
	ours, other := contenders[0], contenders[len(contenders)-1]
	fmt.Println("| | agent-sidecar | Codex | Times less |\n|---|--:|--:|--:|")
	for _, row := range ours.rows {
		theirs, ratio := "", ""
		if other.isCodex && other.samples[row] != nil {
			theirs, ratio = figure(other.median(row)), fmt.Sprintf("%.1f", other.median(row)/ours.median(row))
		}
		fmt.Printf("| %s | %s | %s | %s |\n", row, figure(ours.median(row)), theirs, ratio)
	}
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func ms(from, to time.Time) float64 { return float64(to.Sub(from)) / float64(time.Millisecond) }

// check stops the benchmark: work that was not done has no figure.
func check(ok bool, format string, args ...any) {
	if !ok {
		must(fmt.Errorf(format, args...))
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
