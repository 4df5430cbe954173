package session

// This file holds what the user does about machines from an editor.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/envs/job"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
)

// Machines lists all that environments.toml now names, with what the thread has on each. It dials none.
func (s *Session) Machines() ([]thread.Machine, error) {
	setup, loadErr := s.host.load()
	set, err := discover.Find(s.host.dirs.Config)
	if loadErr != nil {
		return nil, refuse(loadErr)
	} else if err != nil {
		return nil, refuse(err)
	}
	v := s.version()
	var machines []thread.Machine
	for _, id := range setup.Manager.IDs() {
		env, _ := setup.Manager.Environment(id)
		selection, selected := settings.Find(v.Settings.Environments, id)
		if !selected {
			selection = setup.Projects.Selection(setup.Manager, v.Workspace, id)
		}
		machines = append(machines, thread.Machine{
			Environment: describeEnvironment(id, env.Status()), Route: set.Route(id),
			Selected: selected, Primary: v.IsPrimary(id), Folder: selection.Folder(), Mirror: selection.Mirror,
			Forwards:  slices.DeleteFunc(slices.Clone(s.Forwards()), func(f thread.Forward) bool { return f.EnvironmentID != id }),
			Terminals: slices.DeleteFunc(s.terminals.List(), func(t thread.Terminal) bool { return t.EnvironmentID != id }),
		})
	}
	return machines, nil
}

// AddMachine does what `env add` does in the thread's folder, and selects the machine.
// One that cannot be reached is not kept, so that the user can correct a typing mistake and try again.
func (s *Session) AddMachine(ctx context.Context, m thread.NewMachine) (report string, _ error) {
	h := s.host
	if _, err := h.load(); err != nil {
		return "", refuse(err)
	}
	entry := discover.Entry{
		ID: m.ID, Workdir: m.Folder, SSH: m.SSH, SSHArgs: m.SSHArgs,
		Container: m.Container, Engine: m.Engine, User: m.User, Pod: m.Pod, Namespace: m.Namespace, Context: m.Context,
	}
	entry.SandboxMode = sandbox.Mode(m.SandboxMode)
	if len(m.Program) > 0 {
		entry.Program, entry.Args = m.Program[0], m.Program[1:]
	}
	use, report, err := h.pool.Enrol(ctx, discover.Newcomer{Entry: entry, From: s.version().Workspace, Mirror: m.Mirror, Everywhere: m.Everywhere})
	if err != nil {
		return "", refuse(err)
	}
	env, err := h.knownMachine(m.ID)
	if err == nil {
		_, err = env.Info(ctx)
	}
	if err == nil && use != nil {
		var assigned string
		assigned, err = h.pool.Assign(ctx, *use)
		report += "\n" + assigned
	}
	if err != nil {
		if stuck := discover.Remove(h.dirs.Config, m.ID); stuck != nil {
			return "", refuse(errors.Join(err, stuck))
		}
		_, _ = h.load() // so that its connection is let go
		h.closeUnusedMachines()
		return "", refuse(fmt.Errorf("%s was not added: %w", m.ID, err))
	}
	return report, s.reselect(m.ID, placeLast)
}

// UseMachine does what `env use` does in the thread's folder, and selects the machine.
func (s *Session) UseMachine(ctx context.Context, selection thread.Selection, primary bool) (report string, _ error) {
	if _, err := s.host.load(); err != nil {
		return "", refuse(err)
	}
	report, err := s.host.pool.Assign(ctx, discover.Use{Project: s.version().Workspace, Selection: selection, Primary: primary})
	if err != nil {
		return "", refuse(err)
	} else if primary {
		return report, s.reselect(selection.EnvironmentID, placeFirst)
	}
	return report, s.reselect(selection.EnvironmentID, placeLast)
}

// RemoveMachine does what `env remove` does in the thread's folder, and deselects the machine.
func (s *Session) RemoveMachine(id string, onlyProject bool) (report string, err error) {
	if _, err := s.host.load(); err != nil {
		return "", refuse(err)
	}
	if onlyProject {
		report, err = s.host.pool.Unassign(s.version().Workspace, id)
	} else {
		report, err = fmt.Sprintf("Removed %s. Its files are as they were, mirrors included.", id), discover.Remove(s.host.dirs.Config, id)
	}
	if err != nil {
		return "", refuse(err)
	}
	defer s.host.closeUnusedMachines()
	return report, s.reselect(id, placeNowhere)
}

// A placement says where among a thread's selections a machine goes.
type placement int

const (
	placeLast placement = iota // unless it has a place already
	placeFirst
	placeNowhere
)

// reselect has the thread follow the user's files, and gives one machine the folder that they now name.
func (s *Session) reselect(id string, where placement) error {
	if err := s.Update(thread.Update{}); err != nil {
		return err
	}
	selections := slices.Clone(s.version().Settings.Environments)
	at := slices.Index(settings.IDsOf(selections), id)
	switch {
	case at >= 0:
		selections = slices.Delete(selections, at, at+1)
	case where == placeNowhere:
		return nil
	default:
		at = len(selections)
	}
	if where == placeFirst {
		at = 0
	}
	if where != placeNowhere {
		selections = slices.Insert(selections, at, thread.Selection{EnvironmentID: id})
	}
	return s.Update(thread.Update{Environments: &selections})
}

// knownMachine returns one that environments.toml now names.
func (h *Host) knownMachine(id string) (envs.Environment, error) {
	setup, err := h.load()
	if err != nil {
		return nil, refuse(err)
	}
	env, known := setup.Manager.Environment(id)
	if !known {
		return nil, thread.Errorf(thread.NotFound, "there is no machine %q", id)
	}
	return env, nil
}

// Jobs lists those that run on a machine, for any thread.
func (h *Host) Jobs(ctx context.Context, environmentID string) ([]thread.Job, error) {
	env, err := h.knownMachine(environmentID)
	if err != nil {
		return nil, err
	}
	records, err := job.List(ctx, env)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) { // such an executor has none
		return nil, err
	}
	var jobs []thread.Job
	for _, record := range records {
		if record.Running {
			jobs = append(jobs, thread.Job{JobID: record.ID, ThreadID: record.ThreadID, Command: record.Line, StartedAt: record.StartedAt})
		}
	}
	return jobs, nil
}

// StopJob returns once a job has ended.
func (h *Host) StopJob(ctx context.Context, environmentID, jobID string) error {
	env, err := h.knownMachine(environmentID)
	if err != nil {
		return err
	}
	return job.Stop(ctx, env, job.StopParams{ID: jobID})
}
