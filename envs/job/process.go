package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

const (
	// startGrace is how long an interrupted start still waits to learn whether the job runs.
	startGrace = 2 * time.Second
	// linkPoll is how often a job without a link looks whether there is one again.
	linkPoll = 100 * time.Millisecond

	// longestSecret bounds what is left out of the word in which a gap ends.
	longestSecret = 512

	gapLinkBroke = "a detached command ran on while the link was down"
)

// ErrReleased ends a Process whose job has been left to run on.
var ErrReleased = errors.New("the job runs on, but is no longer followed here")

// A Process follows a job, and attaches again whenever the link has broken.
type Process struct {
	machine Machine
	id      string
	ctx     context.Context // ends with Release, or with the job
	cancel  context.CancelCauseFunc
	events  chan machine.Event
	found   chan struct{} // closed once the job is known to run

	hosts       atomic.Pointer[machine.Hosts]
	terminating atomic.Bool
	wishes      chan struct{} // holds a token when one of those two has changed

	stream  atomic.Pointer[envs.Stream] // nil without a link
	sending sync.Mutex                  // keeps each Request whole

	// Only follow uses these.
	params    AttachParams
	exited    bool
	takenBack []machine.Takeback // which each stream repeats
	ports     []uint16           // reported so far
	watch     *machine.Watch
	gaps      []machine.Gap // what the watch has missed
}

var _ envs.Process = (*Process)(nil)

func newProcess(m Machine, params AttachParams) *Process {
	p := &Process{machine: m, id: params.ID, params: params, events: make(chan machine.Event), found: make(chan struct{}), wishes: make(chan struct{}, 1)}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p
}

// Start runs a command that has a Job.
func Start(ctx context.Context, m Machine, cmd machine.Command, profile sandbox.Profile) (*Process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := newProcess(m, AttachParams{ID: cmd.Job.ID})
	p.watch = cmd.Watch
	patience, cancel := envs.Outlasting(ctx, startGrace)
	defer cancel()
	defer context.AfterFunc(patience, p.Release)()

	stream, err := m.OpenStream(p.ctx, StartStream, StartParams{
		Job: *cmd.Job, Argv: cmd.Argv, Cwd: cmd.Cwd, Env: cmd.Env, EnvPolicy: cmd.EnvPolicy, Login: cmd.Login, TTY: cmd.TTY,
		SecretRoots: cmd.SecretRoots, Watch: cmd.Watch, After: cmd.After,
	}, profile)
	if err == nil {
		var first Event
		if first, err = transfer.ReadValue[Event](stream); errors.Is(err, envs.ErrLinkBroken) || err != nil && patience.Err() != nil {
			err = fmt.Errorf("%w: job %s may have started on %s (%w)", envs.ErrOutcomeUnknown, cmd.Job.ID, m.ID(), err)
		} else if err == nil && first.Record == nil {
			err = errors.New(first.Failure)
		}
	}
	if err != nil {
		p.Release()
		return nil, explain(m, err)
	}
	close(p.found)
	p.stream.Store(&stream)
	go p.run(stream)
	return p, nil
}

// Attach follows a job that was started earlier. It does not wait for the machine.
func Attach(m Machine, params AttachParams) *Process {
	p := newProcess(m, params)
	go p.run(nil)
	return p
}

func (p *Process) run(stream envs.Stream) {
	go p.sendWishes()
	for {
		var err error
		if stream == nil {
			stream, err = p.attach()
		}
		if err == nil {
			err = p.follow(stream)
			p.stream.Store(nil)
			_ = stream.Close()
		}
		if !errors.Is(err, envs.ErrLinkBroken) && !errors.Is(err, envs.ErrUnreachable) || p.ctx.Err() != nil {
			p.cancel(explain(p.machine, err))
			return
		}
		if stream = nil; p.watch != nil {
			for _, root := range p.watch.Roots {
				p.gaps = append(p.gaps, machine.Gap{Path: root, Reason: gapLinkBroke})
			}
			p.watch = nil
		}
	}
}

// attach waits for a link without calling for one, which would hurry the pauses between logins.
func (p *Process) attach() (envs.Stream, error) {
	for p.machine.Connect(); !ready(p.machine); {
		select {
		case <-time.After(linkPoll):
		case <-p.ctx.Done():
			return nil, p.ctx.Err()
		}
	}
	stream, err := p.machine.OpenStream(p.ctx, AttachStream, p.params, sandbox.Profile{})
	if err == nil {
		p.stream.Store(&stream)
		p.wish()
	}
	return stream, err
}

func ready(m Machine) bool { return m.Status().State == thread.Ready }

// follow hands one stream's events to Next, and returns why there are no more.
func (p *Process) follow(stream envs.Stream) error {
	for {
		event, err := transfer.ReadValue[Event](stream)
		switch {
		case err != nil:
			return err
		case event.Closed && event.Failure != "":
			return errors.New(event.Failure)
		case event.Closed:
			return io.EOF
		case event.Record != nil:
			if event.Record.Running && !p.wasFound() {
				close(p.found)
			}
		case event.Exit != nil && !p.exited:
			exit := machine.Exit(*event.Exit)
			p.exited, exit.Checkpoint.Gaps = true, append(exit.Checkpoint.Gaps, p.gaps...)
			p.emit(machine.Event{Exit: &exit})
		case event.Dial != nil:
			p.emit(machine.Event{Dial: (*machine.Dial)(event.Dial)})
		case event.Secrets != nil || event.Warning != "":
			p.emit(machine.Event{Secrets: event.Secrets, Warning: event.Warning})
		case event.Listening != 0:
			if !slices.Contains(p.ports, event.Listening) {
				p.ports = append(p.ports, event.Listening)
				p.emit(machine.Event{Listening: event.Listening})
			}
		case event.TakenBack != nil:
			if news := slices.DeleteFunc(event.TakenBack, func(t machine.Takeback) bool { return slices.Contains(p.takenBack, t) }); len(news) > 0 {
				p.takenBack = append(p.takenBack, news...)
				p.emit(machine.Event{TakenBack: news})
			}
		case event.Data != nil:
			if event.Skipped > 0 {
				// The gap may end within a secret, whose rest could not be masked.
				if end := bytes.IndexAny(event.Data, " \"\t\r\n"); end > 0 && end <= longestSecret {
					event.Data, event.Skipped = event.Data[end:], event.Skipped+int64(end)
				}
				p.emit(machine.Event{Data: fmt.Appendf(nil, "\n[%d bytes of output were not kept]\n", event.Skipped)})
			}
			p.params.From = event.Next
			p.emit(machine.Event{Data: event.Data})
		}
	}
}

func (p *Process) emit(event machine.Event) {
	select {
	case p.events <- event:
	case <-p.ctx.Done():
	}
}

// Found is closed once the job is known to run. For one that has ended, it stays open.
func (p *Process) Found() <-chan struct{} { return p.found }

func (p *Process) wasFound() bool {
	select {
	case <-p.found:
		return true
	default:
		return false
	}
}

// Release lets go of the job, which runs on.
func (p *Process) Release() { p.cancel(ErrReleased) }

// Next implements [envs.Process]. The job never waits for it: a slow caller misses output.
func (p *Process) Next(ctx context.Context) (machine.Event, error) {
	select {
	case event := <-p.events:
		return event, nil
	case <-p.ctx.Done():
		return machine.Event{}, context.Cause(p.ctx)
	case <-ctx.Done():
		return machine.Event{}, ctx.Err()
	}
}

// AllowHosts replaces what the job may reach while nobody is attached, as soon as the machine can be told.
func (p *Process) AllowHosts(hosts machine.Hosts) {
	p.hosts.Store(&hosts)
	p.wish()
}

// Terminate returns once the job has ended: unlike other commands, it would not end by
// itself if the machine never heard. After an error it is told as soon as it can be.
func (p *Process) Terminate(ctx context.Context) error {
	p.terminating.Store(true)
	p.wish()
	err := fmt.Errorf("%w %s", envs.ErrUnreachable, p.machine.ID())
	if ready(p.machine) {
		err = Stop(ctx, p.machine, StopParams{ID: p.id})
	}
	if err != nil {
		problem, _ := envs.SplitRemedy(err)
		return fmt.Errorf("the job may still run (%s). It is stopped if the link returns while this thread is open; otherwise run: agent-sidecar jobs stop %s:%s",
			problem, p.machine.ID(), p.id)
	}
	return nil
}

func (p *Process) wish() {
	select {
	case p.wishes <- struct{}{}:
	default:
	}
}

// sendWishes sends what must get through a broken link. Each new stream repeats it.
func (p *Process) sendWishes() {
	for {
		select {
		case <-p.wishes:
			_ = p.send(Request{Hosts: p.hosts.Load(), Terminate: p.terminating.Load()})
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *Process) send(request Request) error {
	stream := p.stream.Load()
	if stream == nil {
		return cmp.Or(context.Cause(p.ctx), fmt.Errorf("%w %s", envs.ErrUnreachable, p.machine.ID()))
	}
	p.sending.Lock()
	defer p.sending.Unlock()
	return transfer.WriteValue(*stream, request)
}

// request stops waiting when ctx ends, though the request may still arrive.
func (p *Process) request(ctx context.Context, request Request) error {
	sent := make(chan error, 1)
	go func() { sent <- p.send(request) }()
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Write types the model's input.
func (p *Process) Write(ctx context.Context, input []byte) error {
	return p.request(ctx, Request{Input: input})
}

// WriteAsUser is Write for input whose echo must not be kept.
func (p *Process) WriteAsUser(ctx context.Context, input []byte) error {
	return p.request(ctx, Request{Input: input, ByUser: true})
}

// CloseStdin has nothing to close: a job has a terminal, or no input.
func (*Process) CloseStdin(context.Context) error { return nil }

// Resize changes the size of the job's terminal.
func (p *Process) Resize(ctx context.Context, size machine.Size) error {
	return p.request(ctx, Request{Size: &size})
}

// AnswerDial implements [envs.Process].
func (p *Process) AnswerDial(ctx context.Context, id string, allow bool) error {
	return p.request(ctx, Request{DialID: id, Allow: allow})
}

// Interrupt sends SIGINT.
func (p *Process) Interrupt(ctx context.Context) error {
	return p.request(ctx, Request{Interrupt: true})
}

// UntilStall implements [envs.StallWatcher].
func (p *Process) UntilStall(ctx context.Context, slack time.Duration) context.Context {
	return p.machine.UntilStall(ctx, slack)
}
