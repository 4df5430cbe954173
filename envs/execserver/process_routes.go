package execserver

import (
	"context"
	"runtime"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
)

// serveProcesses routes process/*. Each handler takes its place in the order of
// messages, and turns async before it waits for anything.
func (c *connection) serveProcesses(routes *rpc.Routes) {
	rpc.Handle(routes, execproto.ProcessStart, c.start)
	rpc.Handle(routes, execproto.ProcessRead, c.read)
	rpc.Handle(routes, execproto.ProcessWrite, c.write)
	rpc.Handle(routes, execproto.ProcessSignal, c.signal)
	rpc.Handle(routes, execproto.ProcessTerminate, c.terminate)
	rpc.Handle(routes, execproto.ProcessResize, c.resize)
	rpc.Handle(routes, execproto.ProcessAnswerDial, c.answerDial)
	rpc.Listen(routes, execproto.ProcessAcknowledge, c.acknowledge)
}

// process returns the process with that id once it has started, or nil.
func (c *connection) process(ctx context.Context, id string) *process {
	p := c.session.Load().lookup(id)
	if p == nil {
		return nil
	}
	if p.starting() {
		rpc.Async(ctx)
	}
	if !p.exists() {
		return nil
	}
	return p
}

func (c *connection) start(ctx context.Context, params execproto.StartParams) (result execproto.StartResult, err error) {
	profile, err := execproto.DecodeIntent(params.Sandbox)
	switch {
	case err != nil:
		return result, badParams("%v", err)
	case params.ProcessID == "":
		return result, badParams("processId is empty")
	case params.EnforceManagedNetwork:
		return result, badRequest("this executor cannot enforce a managed network")
	}
	s := c.session.Load()
	p, err := s.reserve(c, params)
	if err != nil {
		return result, err
	}
	rpc.Async(ctx)
	defer close(p.started)

	started, err := c.server.local.Start(s.ctx, machine.Command{
		Argv: params.Argv, Arg0: params.Arg0, Cwd: params.Cwd, EnvPolicy: params.EnvPolicy, Env: params.Env,
		TTY: params.TTY, Size: params.Size, PipeStdin: params.PipeStdin, WholeTree: params.WholeTree, SecretRoots: params.SecretRoots,
		Watch: params.Watch, After: params.After, Login: params.Login,
		ReportPorts: params.ReportPorts,
	}, profile)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.processes, p.id)
		return result, execproto.EncodeStartError(err)
	}
	p.child = started.(child)
	rpc.AfterReply(ctx, func() { go p.pump() })
	return execproto.StartResult{ProcessID: p.id, SandboxType: sandboxType(profile)}, nil
}

// sandboxType is Codex's name for any sandbox of this system.
func sandboxType(profile sandbox.Profile) string {
	switch {
	case !profile.Confines():
		return "none"
	case runtime.GOOS == "darwin":
		return "macosSeatbelt"
	}
	return "linuxSeccomp"
}

func (c *connection) read(ctx context.Context, params execproto.ReadParams) (execproto.ReadResult, error) {
	p := c.process(ctx, params.ProcessID)
	if p == nil {
		return execproto.ReadResult{}, badRequest("unknown process id %q", params.ProcessID)
	}
	rpc.Async(ctx)
	ctx, cancel := context.WithTimeout(ctx, milliseconds(params.WaitMs))
	defer cancel()
	return p.read(ctx, params), nil
}

func (c *connection) write(ctx context.Context, params execproto.WriteParams) (result execproto.WriteResult, err error) {
	if params.WriteID == "" {
		return result, badParams("writeId is empty")
	}
	p := c.session.Load().lookup(params.ProcessID)
	if p == nil {
		return execproto.WriteResult{Status: execproto.UnknownProcess}, nil
	}
	w, err := p.enqueue(params)
	if err != nil {
		return result, err
	}
	if w.done != nil {
		rpc.Async(ctx)
		select {
		case <-w.done:
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
	return execproto.WriteResult{Status: w.status}, w.err
}

func (c *connection) signal(ctx context.Context, params execproto.SignalParams) (_ execproto.Empty, err error) {
	if params.Signal != execproto.Interrupt {
		err = badParams("the signal is %q, not %q", params.Signal, execproto.Interrupt)
	} else if p := c.process(ctx, params.ProcessID); p != nil {
		err = p.child.Interrupt(ctx)
	}
	return execproto.Empty{}, err
}

func (c *connection) terminate(ctx context.Context, params execproto.ProcessRef) (execproto.TerminateResult, error) {
	p := c.process(ctx, params.ProcessID)
	if p == nil {
		return execproto.TerminateResult{}, nil
	}
	running := !p.exited()
	return execproto.TerminateResult{Running: running}, p.child.Terminate(ctx)
}

func (c *connection) resize(ctx context.Context, params execproto.ResizeParams) (_ execproto.Empty, err error) {
	if p := c.process(ctx, params.ProcessID); p != nil {
		err = p.child.Resize(ctx, params.Size)
	}
	return execproto.Empty{}, err
}

func (c *connection) answerDial(ctx context.Context, params execproto.AnswerDialParams) (_ execproto.Empty, err error) {
	if p := c.process(ctx, params.ProcessID); p != nil {
		err = p.child.AnswerDial(ctx, params.DialID, params.Allow)
	}
	return execproto.Empty{}, err
}

func (c *connection) acknowledge(_ context.Context, params execproto.AcknowledgeParams) error {
	if p := c.session.Load().lookup(params.ProcessID); p != nil && p.acknowledged {
		p.acknowledge(params.Seq)
	}
	return nil
}
