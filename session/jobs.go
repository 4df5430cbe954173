package session

// This file holds what a thread does about its jobs when it is resumed, interrupted or deleted.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
	"agent-sidecar/session/review"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/terminal"
)

const (
	// resumeWait is how long the first step after a resume waits to learn which jobs still run.
	resumeWait = 2 * time.Second
	// removeWait bounds the wait for the machines of a deleted thread's jobs.
	removeWait = 20 * time.Second

	gapResumedJob = "a detached command from before the thread was resumed was running"
)

func (h *Host) jobsOf(threadID string) *terminal.JobList {
	dir, err := h.store.Dir(threadID)
	if err != nil {
		return &terminal.JobList{}
	}
	return terminal.JobsIn(dir)
}

// machineOf never returns another machine than the one that the job was started on.
func machineOf(manager *envs.Manager, stored terminal.StoredJob) (envs.Environment, error) {
	env, known := manager.Environment(stored.EnvironmentID)
	if !known || manager.Fingerprint(stored.EnvironmentID) != stored.Fingerprint {
		return nil, fmt.Errorf("%s has since been removed or pointed elsewhere", stored.EnvironmentID)
	}
	return env, nil
}

// A resumedJob is one whose machine may not have answered yet.
type resumedJob struct{ running, ended <-chan struct{} }

// resumeJobs attaches to the jobs of a restored thread, and reports whether there are any. It waits for no machine.
func (s *Session) resumeJobs() bool {
	jobs, err := s.terminals.Unsettled()
	if err != nil {
		s.warn(err.Error() + ". `agent-sidecar jobs` lists them.")
	}
	for _, stored := range jobs {
		if err := s.resumeJob(stored); err != nil {
			s.warn(fmt.Sprintf("Job %s (%.60s) may still be running, but is not followed: %v.", stored.JobID, stored.Command, err))
		}
	}
	return len(s.resumedJobs) > 0
}

func (s *Session) resumeJob(stored terminal.StoredJob) error {
	env, err := machineOf(s.version().Manager, stored)
	if err != nil {
		return err
	}
	var process *job.Process
	dial, hosts := s.orchestrator.DialsOf(stored.Terminal, policy.Machine{Environment: stored.EnvironmentID, Fingerprint: stored.Fingerprint})
	_, err = s.terminals.Start(terminal.Launch{
		Terminal: stored.Terminal, Fingerprint: stored.Fingerprint, Profile: stored.Sandbox.Profile, Link: env.Status,
		Changes: &resumedChanges{session: s, job: stored},
		Spawn: func() (envs.Process, error) {
			process = job.Attach(env, job.AttachParams{ID: stored.JobID})
			return process, nil
		},
		Started: func(t *terminal.Terminal) {
			s.resumedJobs = append(s.resumedJobs, resumedJob{process.Found(), t.Ended()})
		},
		Hooks: terminal.Hooks{
			Output: func(string) {}, Warn: func(message string) { s.warn("On " + stored.EnvironmentID + ": " + message) },
			Listening: func(port int) { s.offerPort(stored.EnvironmentID, stored.ItemID, port) },
			Dial:      dial, Hosts: hosts, Ended: func(end terminal.End) { s.recordJobEnd(stored, end) },
		},
	})
	return err
}

// recordJobEnd completes the stored item of a job from before the resume. Clients
// have that item as completed already, so a message tells the user.
func (s *Session) recordJobEnd(stored terminal.StoredJob, end terminal.End) {
	if errors.Is(end.Err, job.ErrReleased) {
		return
	}
	item := thread.Item{ID: stored.ItemID, Type: thread.CommandRun, Status: thread.Completed, EnvironmentID: stored.EnvironmentID}
	end.Duration = 0 // which is only how long we have followed it
	end.Show(&item, thread.Command{
		Line: stored.Command, Cwd: stored.Cwd, TTY: stored.TTY, Detached: true, TerminalID: stored.TerminalID, Sandboxed: stored.Sandbox.Profile.Confines(),
	})
	s.record(rollout.Record{Type: rollout.Shown, TurnID: stored.TurnID, Item: &item})
	if !end.Outlived {
		s.warn(fmt.Sprintf("A detached command on %s %s: %.60s", stored.EnvironmentID, describeEnd(end), stored.Command))
	}
}

// awaitResumedJobs keeps the model from being told that a job runs which ended long ago.
func (s *Session) awaitResumedJobs(ctx context.Context) {
	if len(s.resumedJobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, resumeWait)
	defer cancel()
	for _, resumed := range s.resumedJobs {
		select {
		case <-resumed.running:
		case <-resumed.ended:
		case <-ctx.Done():
		}
	}
	s.resumedJobs = nil
}

// resumedChanges is the terminal.Changes of a job from before the resume, which no index watches.
type resumedChanges struct {
	terminal.Unwatched
	session *Session
	job     terminal.StoredJob
}

// Await names the job's folder as not covered in the review of a turn that waits for it or types into it.
func (c *resumedChanges) Await(_ context.Context, turnID string) error {
	if !c.job.Sandbox.Profile.Writes() {
		return nil
	}
	edits, cwd := &c.session.edits, c.job.Cwd
	edits.mu.Lock()
	defer edits.mu.Unlock()
	origin := review.Origin{EnvironmentID: c.job.EnvironmentID, Fingerprint: c.job.Fingerprint, Cwd: cwd, ResolvedCwd: cwd}
	return edits.ledger.RecordCheckpoint(turnID, origin, review.Checkpoint{Gaps: namedGaps(origin, []machine.Gap{{Path: cwd, Reason: gapResumedJob}})})
}

func (c *resumedChanges) Exited(machine.Checkpoint) { c.session.resumedJobEnded.Store(true) }

// fetchJobResults brings back what resumed jobs have changed in mirrors.
func (t *turnContext) fetchJobResults(ctx context.Context) {
	if links := t.session.mirrors.all(); len(links) > 0 && t.session.resumedJobEnded.Swap(false) {
		for _, link := range links {
			link.expect()
		}
		t.bringBack(ctx)
	}
}

func (c *resumedChanges) TakenBack(files []machine.Takeback) {
	c.session.tellTakebacks(c.job.EnvironmentID, c.job.Cwd, files)
}

// stopInterrupted spares the jobs: quitting interrupts a turn too, and they are meant to outlast that.
func (s *Session) stopInterrupted(started []*terminal.Terminal) {
	for _, t := range started {
		if !t.Detached() {
			continue
		}
		if t.Changes.Outlived(); s.ctx.Err() == nil {
			s.warn(fmt.Sprintf("A detached command on %s was not stopped (%.60s). Stop it in the list of running commands, or with: agent-sidecar jobs stop %s",
				t.EnvironmentID, s.secrets.Mask(t.Command), t.JobID))
		}
	}
	s.terminals.Stop(slices.DeleteFunc(slices.Clone(started), (*terminal.Terminal).Detached))
}

// removeJobs stops a deleted thread's jobs and removes their output. It fails only for one that may still run.
func (h *Host) removeJobs(jobs []terminal.StoredJob) error {
	if len(jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), removeWait)
	defer cancel()
	setup, loadErr := h.load()
	remove := func(stored terminal.StoredJob) error {
		if loadErr != nil {
			return loadErr
		}
		env, err := machineOf(setup.Manager, stored)
		if err != nil {
			return err
		}
		return job.Stop(ctx, env, job.StopParams{ID: stored.JobID, Remove: true})
	}
	failures := make([]error, len(jobs))
	var removing sync.WaitGroup
	for i, stored := range jobs {
		removing.Go(func() {
			if err := remove(stored); err != nil && !stored.Settled {
				problem, _ := envs.SplitRemedy(err)
				failures[i] = fmt.Errorf("the thread is deleted, but its job may still run (%s); later, try: agent-sidecar jobs stop %s:%s", problem, stored.EnvironmentID, stored.JobID)
			}
		})
	}
	removing.Wait()
	return errors.Join(failures...)
}
