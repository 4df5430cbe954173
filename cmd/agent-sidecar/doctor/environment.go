package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

const noSandbox = "none"

// An EnvironmentReport is what was learned about one environment.
type EnvironmentReport struct {
	ID        string            `json:"id"`
	Status    thread.Connection `json:"status"` // ready or failed
	LatencyMs float64           `json:"latencyMs,omitzero"`
	OS        string            `json:"os,omitzero"`
	Executor  string            `json:"executor,omitzero"` // its version
	Shell     string            `json:"shell,omitzero"`
	Workdir   string            `json:"workdir,omitzero"`

	ShellCaveat   string `json:"shellCaveat,omitzero"`
	Sandbox       string `json:"sandbox,omitzero"`
	SandboxCaveat string `json:"sandboxCaveat,omitzero"`

	Problem string `json:"problem,omitzero"`
	Fix     string `json:"fix,omitzero"`
}

// Reach waits for the connection to one of m's environments, and times a round trip.
func Reach(ctx context.Context, m *envs.Manager, selection thread.Selection) EnvironmentReport {
	return report(ctx, m, selection, (*trial).reach)
}

// Try is Reach, and then looks at the workdir, runs a shell there and probes the sandbox.
func Try(ctx context.Context, m *envs.Manager, selection thread.Selection) EnvironmentReport {
	return report(ctx, m, selection, (*trial).reach, (*trial).findWorkdir, (*trial).runShell, (*trial).probeSandbox)
}

type trial struct {
	EnvironmentReport
	environment envs.Environment
	selection   thread.Selection
}

func report(ctx context.Context, m *envs.Manager, selection thread.Selection, steps ...func(*trial, context.Context) error) EnvironmentReport {
	id := selection.EnvironmentID
	environment, _ := m.Environment(id)
	t := trial{EnvironmentReport{ID: id, Status: thread.Ready}, environment, selection}
	for _, step := range steps {
		if err := step(&t, ctx); err != nil {
			t.Status = thread.Unreachable
			problem, remedy := envs.SplitRemedy(err)
			t.Problem = transport.Printable(problem)
			t.Fix = cmp.Or(transport.Printable(remedy), "check its entry in environments.toml, and that it leads to a running executor")
			break
		}
	}
	return t.EnvironmentReport
}

func (t *trial) reach(ctx context.Context) error {
	info, err := t.environment.Info(ctx)
	if err != nil {
		return err
	}
	t.selection.Cwd = t.selection.CwdOn(info)
	t.OS, t.Executor, t.Shell, t.Workdir = info.OS, info.Version, info.Shell.Path, string(t.selection.Cwd)
	latency, err := t.environment.Ping(ctx)
	t.LatencyMs = float64(latency.Microseconds()) / 1000
	return err
}

func (t *trial) findWorkdir(ctx context.Context) error {
	files, err := t.environment.Files().Read(ctx, []machine.Path{t.selection.Cwd}, 0, sandbox.Unconfined())
	if err != nil {
		return err
	}
	if t.selection.Mirror && files[0].Kind == machine.Missing { // its first thread makes it
		t.selection.Cwd = "/"
	} else if files[0].Err == nil && files[0].Kind != machine.Directory {
		return envs.WithRemedy(fmt.Errorf("%s is not a folder on %s", t.Workdir, t.ID), "create it, or correct workdir in environments.toml or projects.toml")
	}
	return files[0].Err
}

func (t *trial) runShell(ctx context.Context) error {
	process, err := t.environment.Start(ctx, machine.Command{
		Argv: []string{t.Shell, "-c", ":"}, Cwd: t.selection.Cwd, EnvPolicy: &machine.EnvPolicy{Inherit: "core"}, Login: t.selection.Config.LoginShell,
	}, sandbox.Unconfined())
	for err == nil {
		var event machine.Event
		if event, err = process.Next(ctx); event.Exit != nil && event.Exit.Code != 0 {
			err = fmt.Errorf("exit status %d", event.Exit.Code)
		}
		t.ShellCaveat += transport.Printable(event.Warning)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return envs.WithRemedy(fmt.Errorf("cannot run %s: %w", t.Shell, err), "the machine needs a working bash, zsh or sh")
}

func (t *trial) probeSandbox(ctx context.Context) error {
	wanted := t.selection.Config.SandboxBackend
	support, err := t.environment.Sandbox(ctx, wanted)
	t.Sandbox, t.SandboxCaveat = cmp.Or(support.Backend, noSandbox), strings.TrimSpace(support.Caveat+" "+support.Gap)
	if err == nil && wanted != "" && support.Backend == "" {
		return envs.WithRemedy(errors.New(support.Caveat), "make "+wanted+" work there, or remove sandbox_backend")
	}
	return err
}
