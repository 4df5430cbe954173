package policy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Starlark counts steps, but one step may allocate gigabytes or never end, and
// a goroutine cannot be killed. So a file that computes is first tried in a
// process of its own. Starlark is deterministic: what fits there fits here.
const (
	trialProcess   = "agent-sidecar-rules"
	maxTrialMemory = 256 << 20
	maxTrialTime   = 10 * time.Second
)

// passedTrials holds the sums of the sources that fit, since rules are read again at each turn.
var passedTrials sync.Map

// init turns any binary that has this package into a trial, when it is started as one.
func init() {
	if len(os.Args) == 2 && os.Args[0] == trialProcess {
		name := os.Args[1]
		go enforceTrialLimits(name)
		source, err := io.ReadAll(os.Stdin)
		if err == nil {
			err = new(Rules).evaluate(name, source)
		}
		endTrial(cmp.Or(checkMemory(name), err))
	}
}

func endTrial(err error) {
	if err != nil {
		fmt.Printf("%.2000s", err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit lingers for a second under the race detector
}

// enforceTrialLimits polls, because macOS does not enforce a limit on memory.
func enforceTrialLimits(name string) {
	for began := time.Now(); time.Since(began) < maxTrialTime; time.Sleep(time.Millisecond) {
		if err := checkMemory(name); err != nil {
			endTrial(err)
		}
	}
	endTrial(fmt.Errorf("%s runs for longer than the limit of %v", name, maxTrialTime))
}

func checkMemory(name string) error {
	used := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	if metrics.Read(used); used[0].Value.Uint64()+used[1].Value.Uint64() > maxTrialMemory {
		return tooMuchMemory(name)
	}
	return nil
}

func tooMuchMemory(name string) error {
	return fmt.Errorf("%s needs more memory than the limit of %d MiB", name, maxTrialMemory>>20)
}

// trial returns nil if it is safe to evaluate source in this process.
func trial(name string, source []byte) error {
	sum := sha256.Sum256(source)
	if _, passed := passedTrials.Load(sum); passed {
		return nil
	}
	file, err := dialect().Parse(name, source, 0)
	if err == nil && slices.ContainsFunc(file.Stmts, computes) {
		err = trialInChild(name, source)
	}
	if err == nil {
		passedTrials.Store(sum, nil)
	}
	return err
}

func trialInChild(name string, source []byte) (err error) {
	program := "/proc/self/exe" // it outlasts an upgrade of the file
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return err
		}
	}
	child := exec.Cmd{
		Path: program, Args: []string{trialProcess, name}, Stdin: bytes.NewReader(source),
		// The limits need a thread that nothing stops, and a collection would stop it for as long as a huge copy takes.
		Env: []string{"GOMAXPROCS=2", "GOGC=off"},
	}
	verdict, err := child.Output()
	exit, died := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case len(verdict) > 0:
		return errors.New(string(verdict))
	case died && bytes.Contains(exit.Stderr, []byte("memory")): // the system refused an allocation
		return tooMuchMemory(name)
	}
	return fmt.Errorf("trying %s: %w", name, err)
}

// computes is false for a rule whose arguments are written out, which costs no more than its text.
func computes(statement syntax.Stmt) bool {
	line, ok := statement.(*syntax.ExprStmt)
	if !ok {
		return true
	}
	call, ok := line.X.(*syntax.CallExpr)
	if !ok {
		return true
	}
	function, ok := call.Fn.(*syntax.Ident)
	return !ok || starlark.Universe.Has(function.Name) || slices.ContainsFunc(call.Args, isComputed)
}

func isComputed(argument syntax.Expr) bool {
	switch e := argument.(type) {
	case *syntax.Literal, *syntax.Ident:
		return false
	case *syntax.ListExpr:
		return slices.ContainsFunc(e.List, isComputed)
	case *syntax.BinaryExpr:
		return e.Op != syntax.EQ || isComputed(e.Y) // EQ is the = of a named argument
	}
	return true
}
