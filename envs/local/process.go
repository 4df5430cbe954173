package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/loginshell"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/pty"
)

// Start runs cmd confined to profile. A missing program or folder is an fs.ErrNotExist.
func (l *Machine) Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
	if cmd.Job != nil {
		return l.startDetached(ctx, cmd, profile)
	}
	cmd, first, err := l.withLogin(ctx, cmd, profile)
	if err != nil {
		return nil, err
	}
	if cmd.After != "" {
		if err := l.replicas.AwaitPush(ctx, cmd.After); err != nil {
			return nil, err
		}
	}
	l.joinJobs(profile)
	overseen, err := l.oversee(ctx, cmd.Watch, profile)
	if err != nil {
		return nil, err
	}
	p, err := l.startConfined(ctx, cmd, profile, overseen.guard())
	if err != nil {
		overseen.abandon()
		return nil, err
	}
	p.first, p.oversight = first, overseen
	if cmd.Watch != nil && cmd.Watch.Mirror != nil {
		p.survey = func() *machine.Survey { return l.replicas.BriefSurvey(*cmd.Watch.Mirror) }
	}
	if cmd.ReportPorts {
		p.watchPorts()
	}
	go overseen.follow(p)
	return l.watchSecrets(p, cmd.SecretRoots, profile), nil
}

func (l *Machine) startConfined(ctx context.Context, cmd machine.Command, profile sandbox.Profile, sentry *guard.Sentry) (*process, error) {
	// A path can vanish while the sandbox is built around it. The command has not run then.
	const attempts = 20
	var failed *confine.Confinement
	for attempt := 1; ; attempt++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p, err := l.start(cmd, sentry.Profile(profile), sentry, failed)
		if err != nil {
			return nil, err
		}
		if !p.confinement.SetupFailed(ctx) || attempt == attempts {
			return p, nil
		}
		for range p.tree.Events() { //nolint:revive // its complaint is of no use
		}
		failed = p.confinement
	}
}

func (l *Machine) start(cmd machine.Command, profile sandbox.Profile, sentry *guard.Sentry, failed *confine.Confinement) (*process, error) {
	launch, err := resolveCommand(cmd)
	if err != nil {
		return nil, err
	}
	p := &process{}
	if profile.Confines() {
		p.dials, p.ended, p.released = make(chan machine.Dial), make(chan struct{}), make(chan struct{})
	} else if dir := namedTemp(cmd); dir != "" {
		launch.Env = append(slices.DeleteFunc(launch.Env, func(entry string) bool { return strings.HasPrefix(entry, "TMPDIR=") }), "TMPDIR="+string(dir))
	}
	if p.confinement, err = confine.Command(launch, profile.Using(l.index), confine.Options{Announce: p.announce, Sentry: sentry, Failed: failed}); err != nil {
		return nil, err
	}
	sentry.Post(p.confinement.Layout())
	p.tree, err = l.processes.Start(pty.Command{
		Program: launch.Path, Argv: launch.Args, Env: launch.Env, Dir: launch.Dir, Files: launch.ExtraFiles,
		TTY: cmd.TTY, Size: cmd.Size, PipeStdin: cmd.PipeStdin, WholeTree: cmd.WholeTree, Shielded: p.confinement.Shielded(),
	})
	if err != nil {
		p.confinement.Close()
		return nil, err
	}
	if p.confinement != nil {
		l.releasing.RLock()
		go func() {
			defer l.releasing.RUnlock()
			<-p.Gone()
			close(p.released)
			p.confinement.Close()
		}()
	}
	return p, nil
}

// namedTemp returns the TMPDIR of the project's confined commands, if cmd speaks of that variable. Outside the sandbox
// it has to mean the same folder: unset, it would turn $TMPDIR/* into /*. Other commands' tools keep to the user's.
func namedTemp(cmd machine.Command) machine.Path {
	if !slices.ContainsFunc(cmd.Argv, func(word string) bool { return strings.Contains(word, "TMPDIR") }) {
		return ""
	} else if cmd.Watch != nil && len(cmd.Watch.Roots) > 0 {
		return sandbox.FindOwnTemp(cmd.Watch.Roots[0])
	}
	return sandbox.FindOwnTemp(cmd.Cwd)
}

// resolveCommand checks cmd against this machine. The result only describes the
// process: it is never run by package exec.
func resolveCommand(cmd machine.Command) (*exec.Cmd, error) {
	if err := cmd.Validate(); err != nil {
		return nil, err
	}
	variables, err := childVariables(cmd, loginshell.ByName(os.Environ()))
	if err != nil {
		return nil, err
	}
	// The trailing slash makes a file fail too.
	if _, err := os.Stat(string(cmd.Cwd) + "/"); err != nil {
		return nil, fmt.Errorf("cannot work in %s: %w", cmd.Cwd, errors.Unwrap(err))
	}
	program, err := findProgram(cmd.Argv[0], cmd.Cwd, cmp.Or(variables["PATH"], os.Getenv("PATH")))
	if err != nil {
		return nil, err
	}
	argv := slices.Clone(cmd.Argv)
	argv[0] = cmp.Or(cmd.Arg0, argv[0])
	return &exec.Cmd{Path: program, Args: argv, Env: environ(variables), Dir: string(cmd.Cwd)}, nil
}

// findProgram looks as the child would: by its PATH and from its folder, not ours.
func findProgram(name string, cwd machine.Path, searchPath string) (string, error) {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return string(cwd) + "/" + path // not cleaned: a ".." may follow a link
	}
	if strings.Contains(name, "/") {
		if _, err := os.Stat(absolute(name)); err != nil {
			return "", fmt.Errorf("cannot start %s: %w", name, errors.Unwrap(err))
		}
		return absolute(name), nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path := absolute(cmp.Or(dir, ".") + "/" + name); isProgram(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot find %q in PATH: %w", name, fs.ErrNotExist)
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

type process struct {
	tree      *pty.Process
	oversight *oversight      // nil without a machine.Watch
	first     []machine.Event // ours, which come before its own
	// survey is nil unless the Watch asks about a mirror.
	survey    func() *machine.Survey
	listening chan uint16 // nil unless its ports are watched

	// The rest is for confined processes only.
	confinement *confine.Confinement
	dials       chan machine.Dial
	ended       chan struct{} // closed once Next has nothing more to say
	released    chan struct{} // closed once no descendant is left
	tail        []byte        // the last output, which tells a denial from a failure
}

func (p *process) Next(ctx context.Context) (machine.Event, error) {
	if len(p.first) > 0 {
		event := p.first[0]
		p.first = p.first[1:]
		return event, nil
	}
	select {
	case event, ok := <-p.tree.Events():
		if p.confinement != nil {
			p.observe(event, ok)
		}
		if !ok {
			if news := p.oversight.lastNews(p); news != nil {
				return machine.Event{TakenBack: news}, nil
			}
			return event, p.tree.Err()
		}
		if event.Exit != nil {
			if event.Exit.Checkpoint = p.oversight.checkpoint(); p.survey != nil {
				event.Exit.Checkpoint.Mirror = p.survey()
			}
			if news := p.oversight.guard().News(); news != nil {
				p.first, event = append(p.first, event), machine.Event{TakenBack: news}
			}
		}
		return event, nil
	case <-p.oversight.guard().HasNews():
		if news := p.oversight.guard().News(); news != nil {
			return machine.Event{TakenBack: news}, nil
		}
		return p.Next(ctx)
	case port := <-p.listening:
		return machine.Event{Listening: port}, nil
	case dial := <-p.dials:
		return machine.Event{Dial: &dial}, nil
	case <-ctx.Done():
		return machine.Event{}, ctx.Err()
	}
}

func (p *process) observe(event machine.Event, ok bool) {
	switch {
	case !ok:
		select {
		case <-p.ended:
		default:
			close(p.ended)
		}
	case event.Exit != nil:
		event.Exit.SandboxDenied = p.confinement.Denied(event.Exit.Code, p.tail)
		event.Exit.RefusedInTemp = p.confinement.RefusedInTemp()
	default:
		last := func(data []byte) []byte { return data[max(0, len(data)-confine.DenialTail):] }
		p.tail = last(append(p.tail, last(event.Data)...))
	}
}

// announce passes a dial to Next, or refuses it if nobody is left to ask.
func (p *process) announce(dial machine.Dial) {
	select {
	case p.dials <- dial:
	case <-p.ended:
		p.confinement.AnswerDial(dial.ID, false)
	case <-p.released:
	}
}

func (p *process) AnswerDial(_ context.Context, id string, allow bool) error {
	p.confinement.AnswerDial(id, allow)
	return nil
}

func (p *process) Write(ctx context.Context, input []byte) error {
	return p.tree.Write(ctx, input)
}

func (p *process) CloseStdin(ctx context.Context) error { return p.tree.CloseStdin(ctx) }

func (p *process) Resize(_ context.Context, size machine.Size) error {
	return p.tree.Resize(size)
}

func (p *process) Interrupt(context.Context) error { return p.tree.Interrupt() }

func (p *process) Terminate(context.Context) error { return p.tree.Terminate() }

// The exec-server uses these two beside the methods of Process.

func (p *process) Gone() <-chan struct{}     { return p.tree.Gone() }
func (p *process) TryWrite(input []byte) int { return p.tree.TryWrite(input) }

func (*process) UntilStall(ctx context.Context, _ time.Duration) context.Context { return ctx }
