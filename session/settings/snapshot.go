package settings

import (
	"cmp"
	"context"
	"os"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// A TurnEnvironmentSnapshot is a turn's machines. Its selections are frozen. Two things
// are filled in later, each at most once: an owner's answer to a pending config, and
// what a selection means on its machine. It is safe for concurrent use.
type TurnEnvironmentSnapshot struct {
	version Version
	// overlay lays the editor's unsaved text over this machine's files.
	overlay func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem

	// Mirror, if set before the first use, gives a mirror's Place the Files that keep it up to date. It must not wait.
	Mirror func(thread.Selection, *envs.Place) envs.Reader

	mu       sync.Mutex // guards the rest
	answers  map[string]thread.EnvironmentConfig
	answered chan struct{} // closed and replaced at each answer
	places   map[string]*envs.Place
}

// Snapshot freezes v's machines. Work outside a turn takes one of its own.
func (v Version) Snapshot(overlay func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem) *TurnEnvironmentSnapshot {
	return &TurnEnvironmentSnapshot{
		version: v, overlay: overlay, answered: make(chan struct{}),
		answers: map[string]thread.EnvironmentConfig{}, places: map[string]*envs.Place{},
	}
}

// Selections are the frozen ones, with the answers to those that were pending.
func (s *TurnEnvironmentSnapshot) Selections() []thread.Selection {
	s.mu.Lock()
	defer s.mu.Unlock()
	var selections []thread.Selection
	for _, selection := range s.version.Settings.Environments {
		if answer, ok := s.answers[selection.EnvironmentID]; ok && selection.Config.State == thread.ConfigPending {
			selection.Config = answer
		}
		selections = append(selections, selection)
	}
	return selections
}

// Answer gives an owner's config. Only the first that is not pending counts.
func (s *TurnEnvironmentSnapshot) Answer(id string, config thread.EnvironmentConfig) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, answered := s.answers[id]; !answered && config.State != thread.ConfigPending {
		s.answers[id] = config
		close(s.answered)
		s.answered = make(chan struct{})
	}
}

// AwaitAnswer waits for an owner's config.
func (s *TurnEnvironmentSnapshot) AwaitAnswer(ctx context.Context, id string) (thread.EnvironmentConfig, error) {
	for {
		s.mu.Lock()
		config, ok := s.answers[id]
		answered := s.answered
		s.mu.Unlock()
		if ok {
			return config, nil
		}
		select {
		case <-answered:
		case <-ctx.Done():
			return config, context.Cause(ctx)
		}
	}
}

// Environment returns a selected machine.
func (s *TurnEnvironmentSnapshot) Environment(id string) envs.Environment {
	env, _ := s.version.Manager.Environment(id) // a Version selects none that its Manager lacks
	return env
}

// Place works out once what a selection means on its machine, so that not even
// an executor that restarts in another folder can make it drift.
func (s *TurnEnvironmentSnapshot) Place(selection thread.Selection, info machine.Info) *envs.Place {
	id := selection.EnvironmentID
	files := s.Environment(id).Files()
	if id == thread.LocalID { // the same path on another machine is another file
		files = s.overlay(files)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.places[id] == nil {
		s.places[id] = s.version.placeWith(selection, files, info, Openings{})
		if selection.Mirror && s.Mirror != nil {
			s.places[id].Files = s.Mirror(selection, s.places[id])
		}
	}
	return s.places[id]
}

// Opened returns one of the turn's places with further folders. The turn's own stays as it is.
func (s *TurnEnvironmentSnapshot) Opened(place *envs.Place, opened Openings) *envs.Place {
	selection, selected := Find(s.Selections(), place.ID)
	if !selected { // local, as the source of a mirror
		selection.EnvironmentID = place.ID
		selection.Config, _ = s.version.ConfigOf(place.ID)
	}
	selection.Cwd = place.Cwd
	return s.version.placeWith(selection, place.Files, place.Info, opened)
}

// ReadyPlace is Place, if the machine is connected and the selection has its rules. It never waits.
func (s *TurnEnvironmentSnapshot) ReadyPlace(ctx context.Context, selection thread.Selection) (*envs.Place, bool) {
	env := s.Environment(selection.EnvironmentID)
	if !HasRules(selection) || env.Status().State != thread.Ready {
		return nil, false
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel() // or Info would wait, should the link drop this instant
	info, err := env.Info(ctx)
	if err != nil {
		return nil, false
	}
	return s.Place(selection, info), true
}

// KnownPlace returns a machine's Place if it has had one in this turn, also while its link is down.
func (s *TurnEnvironmentSnapshot) KnownPlace(id string) (*envs.Place, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	place, ok := s.places[id]
	return place, ok
}

// UnselectedLocal is this machine for reading the user's attachments from disk, when the
// thread works elsewhere. What would be hidden if it were selected is hidden.
func (s *TurnEnvironmentSnapshot) UnselectedLocal(disk envs.ExecutorFileSystem) *envs.Place {
	selection := thread.Selection{EnvironmentID: thread.LocalID, Cwd: s.version.Workspace}
	selection.Config, _ = s.version.ConfigOf(thread.LocalID)
	home, _ := os.UserHomeDir()
	return s.version.placeWith(selection, s.overlay(disk), machine.Info{Home: cmp.Or(machine.Path(home), sandbox.AccountHome())}, Openings{})
}
