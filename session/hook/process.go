package hook

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
)

const (
	// maxOutput bounds what a hook may print on stdout. A rewritten call may hold a whole file.
	maxOutput = 4 << 20
	// exitWait bounds the wait for a hook that has been told to end.
	exitWait = 5 * time.Second
)

// Output is what a hook's process has printed, and how it ended.
type Output struct {
	Stdout, Stderr string
	Exit           *machine.Exit // nil if that is not known
}

// Converse gives a hook its input and waits for its exit. If ctx ends first, so does the
// hook. observe gets the events that are neither output nor the exit. Reap must follow.
func Converse(ctx context.Context, process envs.Process, input []byte, observe func(machine.Event)) (out Output, failure error) {
	feeding, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	go func() {
		_ = process.Write(feeding, input) // a hook need not read it
		_ = process.CloseStdin(feeding)
	}()

	var stdout, stderr strings.Builder
	for reading := ctx; ; {
		event, err := process.Next(reading)
		switch {
		case err != nil && failure != nil:
			return out, failure
		case err != nil && ctx.Err() != nil:
			failure = context.Cause(ctx)
		case err != nil:
			return out, err
		case event.Exit != nil:
			var plain termtext.Stream
			return Output{Stdout: stdout.String(), Stderr: plain.Text([]byte(stderr.String())), Exit: event.Exit}, failure
		case event.Dropped:
			failure = errors.New("some of its output was lost while the link was down")
		case event.Stream == machine.Stderr:
			stderr.Write(event.Data[:min(len(event.Data), maxOutput-stderr.Len())])
		case stdout.Len()+len(event.Data) > maxOutput:
			failure = fmt.Errorf("it printed more than the limit of %d MiB", maxOutput>>20)
		case event.Data != nil:
			stdout.Write(event.Data)
		default:
			observe(event)
		}
		if failure != nil && reading == ctx {
			var cancel func()
			reading, cancel = envs.UntilStall(context.WithoutCancel(ctx), process, exitWait, envs.GenerousSlack)
			defer cancel()
			_ = process.Terminate(reading) // Next tells
		}
	}
}

// Reap waits for what a hook has left running, and ends that once ctx has ended.
func Reap(ctx context.Context, process envs.Process, observe func(machine.Event)) {
	drain := func(ctx context.Context) {
		for event, err := process.Next(ctx); err == nil; event, err = process.Next(ctx) {
			observe(event)
		}
	}
	if drain(ctx); ctx.Err() != nil {
		ending, cancel := envs.UntilStall(context.WithoutCancel(ctx), process, exitWait, envs.GenerousSlack)
		defer cancel()
		_ = process.Terminate(ending) // nobody is left to tell
		drain(ending)
	}
}
