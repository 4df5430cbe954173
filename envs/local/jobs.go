package local

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/jobhost"
	"agent-sidecar/envs/local/loginshell"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// Entering here makes any program that has this machine the host of its own jobs.
func init() {
	jobhost.TakeOver(func() jobhost.Executor {
		m := New()
		m.jobs = jobhost.Store{} // it is given its localhost, and must not ask itself
		return jobExecutor{m}
	})
	guard.TellOthers = func(path machine.Path, text []byte) {
		dirs, _ := home.Find() // without a state folder there are no jobs
		jobhost.NewStore(dirs.State).Saved(path, text)
	}
}

// A jobExecutor is this machine within a job's host.
type jobExecutor struct{ *Machine }

// Start uses a Watch only to guard the roots. The starter follows the changes for undo.
func (e jobExecutor) Start(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
	p, err := e.Machine.Start(ctx, cmd, profile)
	if err == nil && cmd.Watch != nil {
		_, _ = e.index.Checkpoint(ctx, cmd.Watch.Owner, true)
	}
	return p, err
}

func (jobExecutor) Join(profile sandbox.Profile, handle *os.File) (*os.File, error) {
	if err := confine.JoinLocalhost(profile.Thread, handle); err != nil {
		return nil, fmt.Errorf("cannot join the sandbox's localhost: %w", err)
	}
	return confine.LocalhostHandle(profile)
}

func (e jobExecutor) Saved(path machine.Path, text []byte) { e.guard.Saved(path, text) }

// joinJobs gives the commands of a thread the localhost of those of its jobs that an earlier executor started.
func (l *Machine) joinJobs(profile sandbox.Profile) {
	if profile.Thread == "" || !profile.Confines() {
		return
	}
	l.jobs.Localhosts(profile.Thread, func(handle *os.File) {
		if err := confine.JoinLocalhost(profile.Thread, handle); err != nil {
			slog.Warn("commands cannot reach a job's servers", "thread", profile.Thread, "error", err)
		}
	})
}

// startDetached is Start for a command that has a Job.
func (l *Machine) startDetached(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
	p, err := job.Start(ctx, l, cmd, profile)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// hostJob serves a job.StartStream. The job's changes are watched by this process, for as long as the stream lasts.
func (l *Machine) hostJob(ctx context.Context, stream envs.Stream, params job.StartParams, profile sandbox.Profile) error {
	cmd, first, err := l.withLogin(ctx, params.Command(), profile)
	if err != nil {
		return err
	}
	if cmd.Env, err = childVariables(cmd, loginshell.ByName(os.Environ())); err != nil {
		return err
	}
	if cmd.After != "" {
		if err := l.replicas.AwaitPush(ctx, cmd.After); err != nil {
			return err
		}
	}
	// Its output may be read when nobody else knows these any more.
	secrets, _ := l.Secrets(ctx, envs.SecretSearch{Roots: cmd.SecretRoots, Folders: envs.FullSearch}, profile) // the turn's own search reports a failure
	for name, value := range cmd.Env {
		secrets = append(secrets, secret.InVariables([]string{name + "=" + value})...)
	}
	first = append(first, machine.Event{Secrets: secrets})
	launch := jobhost.Launch{Job: params.Job, Command: cmd, Profile: profile, First: first}
	l.joinJobs(profile)
	if launch.Localhost, err = confine.LocalhostHandle(profile); err != nil {
		return err
	}
	if cmd.Watch != nil {
		watch, err := l.index.Begin(ctx, *cmd.Watch, profile)
		if err != nil {
			return err
		}
		defer watch.End()
		launch.Command.Watch, launch.Checkpoint = nil, func() machine.Checkpoint {
			checkpoint := watch.Checkpoint()
			if cmd.Watch.Mirror != nil {
				checkpoint.Mirror = l.replicas.BriefSurvey(*cmd.Watch.Mirror)
			}
			return checkpoint
		}
		if profile.WritesEverywhere() {
			defer l.guard.Excuse(cmd.Watch.Roots, watch.Watched)()
		} else {
			launch.Command.Watch = &machine.Watch{Owner: cmd.Watch.Owner, Roots: cmd.Watch.Roots, Hidden: cmd.Watch.Hidden}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.jobs.Start(ctx, stream, launch)
}
