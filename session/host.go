package session

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/web"
	"agent-sidecar/session/worktree"
)

var errClosed = errors.New("the thread is closed")

// A Host holds what all open threads share: the user's configuration
// and the connections to their machines.
type Host struct {
	dirs        config.Dirs
	store       rollout.Store
	credentials *credential.Store
	pool        *discover.Pool
	worktrees   worktree.Store
	events      *feed.Feed // those that belong to no thread
	log         *slog.Logger
	warned      warnOnce
	patience    patience
	stirred     chan struct{}
	// own reads the user's files and runs their hooks on this machine, also when local is not an environment.
	own *local.Machine
	web web.Client

	salt            func() []byte // of the placeholders for secrets
	variableSecrets func() []secret.Value
	knowsWorkspaces atomic.Bool

	resuming sync.Mutex // is held while a stored thread is opened or deleted

	mu       sync.Mutex // guards the rest
	sessions map[string]*Session
	// grants are those of closed threads. Editors close one whenever the user looks at another.
	grants map[string]gate.Grants
	closed bool
}

// NewHost returns a Host that has read nothing yet.
func NewHost(dirs config.Dirs, log *slog.Logger) *Host {
	sandbox.Reserve(dirs.Config, dirs.State)
	h := &Host{
		dirs: dirs, store: rollout.NewStore(dirs.State), events: feed.New(func(thread.Event) {}), log: log, patience: usualPatience,
		own: local.New(), web: web.NewClient(), sessions: map[string]*Session{}, grants: map[string]gate.Grants{}, stirred: make(chan struct{}, 1),
		salt:            sync.OnceValue(func() []byte { return loadSalt(dirs.State) }),
		variableSecrets: sync.OnceValue(func() []secret.Value { return secret.InVariables(os.Environ()) }),
	}
	h.credentials = credential.NewStore(dirs.State)
	h.pool = discover.NewPool(dirs.Config, h.environmentChanged)
	h.worktrees = worktree.NewStore(dirs, h.TrustedSearchPath)
	return h
}

// AddWorkspace names a folder that threads will work in, so that no launcher is found in it.
func (h *Host) AddWorkspace(dir machine.Path) { h.pool.AddWorkspace(dir) }

// TrustedSearchPath returns our PATH without the folders of any workspace.
func (h *Host) TrustedSearchPath(ctx context.Context) (string, error) {
	if !h.knowsWorkspaces.Load() { // environments.toml names some too. Each turn reads it again
		if _, err := h.load(); err != nil {
			return "", err
		}
		h.knowsWorkspaces.Store(true)
	}
	return h.pool.LauncherSearchPath(ctx)
}

// Watch gives notify the events that belong to no thread, until the Host closes.
func (h *Host) Watch(notify func(thread.Event)) *feed.Subscription {
	subscription, resume := h.events.Subscribe(func([]thread.Turn) {})
	resume()
	go subscription.Deliver(notify)
	return subscription
}

// Connect starts to dial the machines that a new thread in workspace would select.
func (h *Host) Connect(workspace machine.Path) error {
	setup, err := h.load()
	if err != nil {
		return refuse(err)
	}
	connect(setup.Manager, setup.Defaults(workspace))
	return nil
}

func connect(manager *envs.Manager, selections []thread.Selection) {
	for _, selection := range selections {
		if env, known := manager.Environment(selection.EnvironmentID); known {
			env.Connect()
		}
	}
}

// Environments lists the known machines.
func (h *Host) Environments() ([]thread.Environment, error) {
	setup, err := h.load()
	if err != nil {
		return nil, refuse(err)
	}
	manager := setup.Manager
	var list []thread.Environment
	for _, id := range manager.IDs() {
		env, _ := manager.Environment(id)
		list = append(list, describeEnvironment(id, env.Status()))
	}
	return list, nil
}

// machine returns a selected machine or, for reading the user's own files, this one.
func (h *Host) machine(manager *envs.Manager, id string) envs.Environment {
	if id == thread.LocalID {
		return h.own
	}
	env, _ := manager.Environment(id)
	return env
}

// closeUnusedMachines lets go of those that environments.toml no longer names, once no thread has them.
func (h *Host) closeUnusedMachines() {
	var inUse []*envs.Manager
	for _, s := range h.Sessions() {
		s.mu.Lock()
		inUse = append(inUse, s.current.Manager)
		if s.active != nil {
			inUse = append(inUse, s.active.Manager)
		}
		s.mu.Unlock()
	}
	h.pool.CloseUnused(inUse...)
}

func (h *Host) environmentChanged(id string, status envs.Status) {
	h.log.Info("environment changed", "id", id, "state", status.State, "error", status.Err)
	h.events.Publish(thread.EnvironmentChanged{Environment: describeEnvironment(id, status)})
}

func describeEnvironment(id string, status envs.Status) thread.Environment {
	described := thread.Environment{ID: id, Status: status.State}
	if status.Err != nil {
		described.Error = status.Err.Error()
	}
	return described
}

// Start opens a new thread. workspace is its cwd on this machine, and update
// overrides the configured settings.
func (h *Host) Start(workspace machine.Path, update thread.Update) (*Session, error) {
	initial, err := h.initialSettings(workspace, update)
	if err != nil {
		return nil, err
	}
	return h.create(thread.NewID(), initial)
}

func (h *Host) initialSettings(workspace machine.Path, update thread.Update) (initial settings.Version, _ error) {
	h.AddWorkspace(workspace)
	setup, err := h.load()
	if err == nil {
		initial, err = settings.New(setup, workspace, update)
	}
	if err != nil {
		return initial, refuse(err)
	}
	return initial, nil
}

func (h *Host) create(id string, initial settings.Version) (*Session, error) {
	return h.adopt(newSession(h, h.store.Create(rollout.Header{ThreadID: id, Cwd: initial.Workspace}), initial))
}

// adopt makes a new Session reachable, and starts what its settings need.
func (h *Host) adopt(s *Session) (*Session, error) {
	h.mu.Lock()
	closed := h.closed
	if !closed {
		s.orchestrator.Restore(h.grants[s.id])
		h.sessions[s.id] = s
	}
	h.mu.Unlock()
	if closed {
		s.Close()
		return nil, errClosed
	}
	s.followSettings(s.version())
	return s, nil
}

// Session returns an open thread.
func (h *Host) Session(threadID string) (*Session, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s, ok := h.sessions[threadID]; ok {
		return s, nil
	}
	return nil, thread.Errorf(thread.NotFound, "no thread with the id %q is open", threadID)
}

// Sessions returns the open threads.
func (h *Host) Sessions() []*Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.sessions))
}

func (h *Host) forget(s *Session) {
	grants, given := s.orchestrator.Grants()
	h.mu.Lock()
	defer h.mu.Unlock()
	if given {
		h.grants[s.id] = grants
	}
	if h.sessions[s.id] == s {
		delete(h.sessions, s.id)
	}
	h.Stir()
}

// Close ends every turn and process, and then the connections.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()

	var closing sync.WaitGroup
	for _, s := range h.Sessions() {
		closing.Go(s.Close)
	}
	closing.Wait()
	defer h.events.Close()

	_ = errors.Join(h.pool.Close(), h.own.Close()) // nobody is left to tell
}
