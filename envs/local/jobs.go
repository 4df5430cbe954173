package local

import (
	"context"
	"os"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/jobhost"
	"agent-sidecar/envs/local/loginshell"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Entering here makes any program that has this machine the host of its own jobs.
func init() {
	jobhost.TakeOver(func() jobhost.Executor { return jobExecutor{New()} })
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

func (e jobExecutor) Saved(path machine.Path, text []byte) { e.guard.Saved(path, text) }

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
	launch := jobhost.Launch{Job: params.Job, Command: cmd, Profile: profile, First: first}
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
