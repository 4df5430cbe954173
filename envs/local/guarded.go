package local

import (
	"context"
	"time"

	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// goneDelay is how long after a command's exit its keeper may take to say that nothing of it is left.
const goneDelay = 20 * time.Millisecond

// An oversight follows what one command does to the workspace: for undo, and to take back
// what would run unasked. Its methods work on nil, for a command without a machine.Watch.
type oversight struct {
	watch   *tree.Command
	sentry  *guard.Sentry // nil unless it is confined
	excused func()        // ends the excuse of one that is not
	exited  chan struct{} // closed by checkpoint
	settled chan struct{} // closed once its exit has been dealt with
	over    chan struct{} // closed once its last process has been, too
}

func (l *Machine) oversee(ctx context.Context, watch *machine.Watch, profile sandbox.Profile) (*oversight, error) {
	if watch == nil {
		return nil, nil
	}
	command, err := l.index.Begin(ctx, *watch, profile)
	if err != nil {
		return nil, err
	}
	o := &oversight{
		watch: command, sentry: l.guard.Prepare(watch.Roots, profile), excused: func() {},
		exited: make(chan struct{}), settled: make(chan struct{}), over: make(chan struct{}),
	}
	if profile.WritesEverywhere() {
		o.excused = l.guard.Excuse(watch.Roots, command.Watched)
	}
	return o, nil
}

func (o *oversight) guard() *guard.Sentry {
	if o == nil {
		return nil
	}
	return o.sentry
}

// abandon is for a command that has not started.
func (o *oversight) abandon() {
	if o != nil {
		o.excused()
		o.watch.End()
		o.sentry.End()
	}
}

// follow returns once no process of p is left, whether or not anybody reads as far as its exit.
func (o *oversight) follow(p *process) {
	if o == nil {
		return
	}
	defer close(o.over)
	defer o.sentry.End()
	go o.sentry.Patrol(func() { _ = p.tree.Terminate() })
	select {
	case <-p.Gone():
	case <-o.exited:
	}
	outlived := false
	select {
	case <-p.Gone():
	case <-time.After(goneDelay):
		outlived = true
	}
	o.excused()
	if o.sentry.Inspect(o.watch.End) {
		o.watch.Amend() // so that undo and the model do not hear of files that are gone again
	}
	if close(o.settled); outlived {
		<-p.Gone()
		o.sentry.Inspect(func() {})
	}
}

// checkpoint is called once, for the command's exit.
func (o *oversight) checkpoint() machine.Checkpoint {
	if o == nil {
		return machine.Checkpoint{}
	}
	close(o.exited)
	<-o.settled
	return o.watch.Checkpoint()
}

// lastNews is for a process whose output has closed.
func (o *oversight) lastNews(p *process) []machine.Takeback {
	if o == nil {
		return nil
	}
	select {
	case <-p.Gone():
		<-o.over
	case <-time.After(goneDelay):
	}
	return o.sentry.News()
}

// guardedTree also tells the guard of the user's saves.
type guardedTree struct {
	*tree.Index
	guard *guard.Guard
}

func (t guardedTree) Disown(ctx context.Context, path machine.Path, saved []byte) {
	t.guard.Vouch(sandbox.FollowLinks(path), saved)
	t.Index.Disown(ctx, path, saved)
}
