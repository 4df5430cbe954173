package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// maxWrite is the most input that one request carries.
const maxWrite = 1 << 20

// A remoteProcess is a process in a remoteSession.
type remoteProcess struct {
	session *remoteSession
	id      string
	tty     bool
	paced   bool // the executor waits for our acknowledgements
	// unwatched are the roots of a Watch that the executor cannot keep.
	unwatched []machine.Gap

	terminating sync.Once

	writing   *semaphore.Weighted // keeps each Write whole, and guards lastWrite
	lastWrite int

	// Each of these holds a token when there is news for one goroutine.
	readable chan struct{} // for Next
	roomy    chan struct{} // for the link's reader
	due      chan struct{} // for tend

	mu     sync.Mutex
	events eventQueue // guarded by mu
}

// Start runs cmd confined to profile. The process outlives ctx, and a broken link.
func (r *Machine) Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
	if cmd.Job != nil {
		return r.startDetached(ctx, cmd, profile)
	}
	profile, err := r.enforceable(ctx, profile)
	if err != nil {
		return nil, err
	}
	link, err := r.await(ctx)
	if err != nil {
		return nil, err
	}
	s := link.session
	params, err := s.startParams(cmd, profile)
	if err != nil {
		return nil, err
	}
	p := &remoteProcess{
		writing: semaphore.NewWeighted(1), session: s, tty: cmd.TTY, paced: params.Acknowledged,
		readable: make(chan struct{}, 1), roomy: make(chan struct{}, 1), due: make(chan struct{}, 1),
	}
	if cmd.Watch != nil && params.Watch == nil {
		p.unwatched = r.tree.withoutIndex(*cmd.Watch)
	}
	s.add(p) // its events may overtake the reply
	params.ProcessID = p.id

	_, err = callOn(ctx, link, execproto.ProcessStart, params)
	if errors.Is(err, rpc.ErrClosed) {
		err = p.confirmStart(ctx, link.cause())
	}
	switch {
	case err == nil:
		go p.tend(link)
		return p, nil
	case ctx.Err() != nil || errors.Is(err, envs.ErrOutcomeUnknown):
		go p.discard(link)
		return nil, err
	}
	s.remove(p)
	return nil, execproto.DecodeStartError(err)
}

func (s *remoteSession) startParams(cmd machine.Command, profile sandbox.Profile) (params execproto.StartParams, err error) {
	if err := cmd.Validate(); err != nil {
		return params, err
	}
	words := slices.Concat(cmd.Argv, []string{cmd.Arg0}, slices.Collect(maps.Keys(cmd.Env)), slices.Collect(maps.Values(cmd.Env)))
	if !utf8.ValidString(strings.Join(words, " ")) {
		return params, fmt.Errorf("%w: only UTF-8 can be sent to another machine", machine.ErrInvalidCommand)
	}
	if !s.supports(execproto.CanLogIn) {
		cmd = cmd.WithLoginFlag()
	}
	params = execproto.StartParams{
		Argv: cmd.Argv, Arg0: cmd.Arg0, Cwd: cmd.Cwd, Env: cmd.Env, TTY: cmd.TTY, Size: cmd.Size, PipeStdin: cmd.PipeStdin, Login: cmd.Login,
		Acknowledged: s.supports(execproto.CanAcknowledge), WholeTree: cmd.WholeTree && s.supports(execproto.CanAwaitTree),
	}
	if s.supports(execproto.CanFindSecrets) {
		params.SecretRoots = cmd.SecretRoots
	}
	params.ReportPorts = cmd.ReportPorts && s.supports(execproto.CanStream)
	if s.supports(execproto.CanIndexTree) {
		params.Watch = cmd.Watch
	}
	if params.After = cmd.After; cmd.After != "" && !s.supports(execproto.CanMirror) {
		return params, errNoMirrors(s.remote.ID())
	}
	if cmd.EnvPolicy != nil {
		params.EnvPolicy = new(*cmd.EnvPolicy)
		params.EnvPolicy.Inherit = cmp.Or(cmd.EnvPolicy.Inherit, "all")
		params.EnvPolicy.Exclude = slices.Concat(cmd.EnvPolicy.Exclude, envs.OwnCredentials)
	}
	if cmd.TTY && cmd.Size != (machine.Size{}) && cmd.Arg0 == "" && !s.supports(execproto.CanSizeTerminal) {
		sized := fmt.Sprintf(`stty rows %d cols %d 2>/dev/null; exec "$@"`, cmp.Or(cmd.Size.Rows, 24), cmp.Or(cmd.Size.Cols, 80))
		params.Argv = append([]string{"/bin/sh", "-c", sized, "sh"}, cmd.Argv...)
	}
	params.Sandbox, err = execproto.EncodeIntent(profile)
	return params, err
}

// confirmStart asks the resumed session about a start whose reply was lost.
func (p *remoteProcess) confirmStart(ctx context.Context, cause error) error {
	r := p.session.remote
	waiting, cancel := context.WithTimeout(ctx, r.options.ConnectTimeout)
	defer cancel()
	switch err := p.catchUp(waiting); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return r.outcomeUnknown(cause)
}

// discard ends a process that may have started, and that nobody will read.
func (p *remoteProcess) discard(link *link) {
	ctx := p.session.ctx
	go func() {
		for err := error(nil); err == nil; {
			_, err = p.Next(ctx)
		}
	}()
	_ = p.Terminate(ctx)
	if err := p.catchUp(ctx); err != nil {
		p.update(func(q *eventQueue) { q.fail(err) })
	}
	p.tend(link)
}

func (p *remoteProcess) Write(ctx context.Context, input []byte) error {
	return p.write(ctx, input, false)
}

func (p *remoteProcess) CloseStdin(ctx context.Context) (err error) {
	switch {
	case p.session.supports(execproto.CanCloseStdin):
		err = p.write(ctx, nil, true)
	case p.tty:
		err = p.write(ctx, []byte("\x04"), false)
	default:
		err = p.unsupported("close a pipe")
	}
	if errors.Is(err, machine.ErrStdinClosed) {
		return nil
	}
	return err
}

// write may send a request again after a broken link, since its id keeps it from being applied twice.
func (p *remoteProcess) write(ctx context.Context, input []byte, thenClose bool) error {
	if err := p.reachable(ctx); err != nil {
		return err
	}
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writing.Release(1)
	for more := true; more; more = len(input) > 0 {
		p.lastWrite++
		params := execproto.WriteParams{ProcessID: p.id, WriteID: strconv.Itoa(p.lastWrite), Chunk: input[:min(len(input), maxWrite)]}
		input = input[len(params.Chunk):]
		params.CloseStdin = thenClose && len(input) == 0
		switch result, err := insist(ctx, p.session, execproto.ProcessWrite, params); {
		case err != nil:
			return err
		case result.Status != execproto.Accepted:
			return machine.ErrStdinClosed
		}
	}
	return nil
}

func (p *remoteProcess) Resize(ctx context.Context, size machine.Size) error {
	switch {
	case !p.tty:
		return machine.ErrNoTerminal
	case !p.session.supports(execproto.CanSizeTerminal):
		return p.unsupported("resize a terminal")
	}
	if err := p.reachable(ctx); err != nil {
		return err
	}
	_, err := insist(ctx, p.session, execproto.ProcessResize, execproto.ResizeParams{ProcessID: p.id, Size: size})
	return err
}

func (p *remoteProcess) AnswerDial(ctx context.Context, id string, allow bool) error {
	_, err := insist(ctx, p.session, execproto.ProcessAnswerDial, execproto.AnswerDialParams{ProcessID: p.id, DialID: id, Allow: allow})
	return err
}

// Interrupt is sent only once, since many programs give up their clean-up on a second.
func (p *remoteProcess) Interrupt(ctx context.Context) error {
	if err := p.reachable(ctx); err != nil {
		return err
	}
	link, err := p.session.await(ctx)
	if err != nil {
		return err
	}
	_, err = callOn(ctx, link, execproto.ProcessSignal, execproto.SignalParams{ProcessID: p.id, Signal: execproto.Interrupt})
	if errors.Is(err, rpc.ErrClosed) {
		return p.session.remote.outcomeUnknown(link.cause())
	}
	return err
}

// Terminate takes effect as soon as the machine can be reached.
func (p *remoteProcess) Terminate(context.Context) error {
	p.terminating.Do(func() {
		go func() {
			_, _ = insist(p.session.ctx, p.session, execproto.ProcessTerminate, execproto.ProcessRef{ProcessID: p.id})
		}()
	})
	return nil
}

// reachable keeps what a user types from being saved up through a long outage.
func (p *remoteProcess) reachable(ctx context.Context) error {
	if p.session.ctx.Err() != nil {
		return p.session.lost()
	}
	_, err := p.session.remote.await(ctx)
	return err
}

func (p *remoteProcess) unsupported(what string) error {
	return fmt.Errorf("the executor of %s cannot %s: %w", p.session.remote.ID(), what, errors.ErrUnsupported)
}
