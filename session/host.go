package session

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/envs/discover"
	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/rollout"
)

var errClosed = errors.New("the thread is closed")

// A Host holds what the sessions of one editor share: the user's configuration
// and the connections to their machines.
type Host struct {
	dirs     config.Dirs
	store    rollout.Store
	editor   Editor
	log      *slog.Logger
	warned   warnOnce
	patience patience
	// ownFiles reads the user's files on this machine, also when local is not an environment.
	ownFiles envs.ExecutorFileSystem

	salt            func() []byte // of the placeholders for secrets
	variableSecrets func() []secret.Value

	resuming sync.Mutex // is held while a stored thread is opened

	loading sync.Mutex // guards manager, and is held while it is discovered
	manager *envs.Manager
	pool    *discover.Pool

	mu       sync.Mutex // guards the rest
	sessions map[string]*Session
	closed   bool
}

// NewHost returns a Host that has read nothing yet.
func NewHost(dirs config.Dirs, editor Editor, log *slog.Logger) *Host {
	sandbox.Reserve(dirs.Config, dirs.State)
	h := &Host{
		dirs: dirs, store: rollout.NewStore(dirs.State), editor: editor, log: log, patience: usualPatience,
		ownFiles: local.New().Files(), sessions: map[string]*Session{},
		salt:            sync.OnceValue(func() []byte { return loadSalt(dirs.State) }),
		variableSecrets: sync.OnceValue(func() []secret.Value { return secret.InVariables(os.Environ()) }),
	}
	h.pool = discover.NewPool(dirs.Config, h.environmentChanged)
	return h
}

// AddWorkspace names a folder that threads will work in, so that no launcher is found in it.
func (h *Host) AddWorkspace(dir machine.Path) { h.pool.AddWorkspace(dir) }

// Environments lists the known machines. The first call starts connecting to them.
func (h *Host) Environments() ([]thread.Environment, error) {
	setup, err := h.load()
	if err != nil {
		return nil, refuse(err)
	}
	manager := setup.manager
	var list []thread.Environment
	for _, id := range manager.IDs() {
		env, _ := manager.Environment(id)
		list = append(list, describeEnvironment(id, env.Status()))
	}
	return list, nil
}

// discover tries again after an error, so that mending the file needs no restart.
// No launcher inherits the withheld variables.
func (h *Host) discover(withheld []string) (*envs.Manager, error) {
	h.loading.Lock()
	defer h.loading.Unlock()
	if h.manager != nil {
		return h.manager, nil
	}
	var err error
	h.manager, err = h.pool.Load(withheld)
	return h.manager, err
}

func (h *Host) environmentChanged(id string, status envs.Status) {
	h.log.Info("environment changed", "id", id, "state", status.State, "error", status.Err)
	h.editor.Notify(thread.EnvironmentChanged{Environment: describeEnvironment(id, status)})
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
	h.AddWorkspace(workspace)
	setup, err := h.load()
	if err != nil {
		return nil, refuse(err)
	}
	initial, err := newConfiguration(setup, workspace, update)
	if err != nil {
		return nil, refuse(err)
	}
	s := newSession(h, h.store.Create(rollout.Header{ThreadID: newID(), Cwd: workspace}), initial)
	if err := h.adopt(s); err != nil {
		return nil, err
	}
	return s, nil
}

// adopt makes a new Session reachable, and starts what its configuration needs.
func (h *Host) adopt(s *Session) error {
	h.mu.Lock()
	closed := h.closed
	if !closed {
		h.sessions[s.id] = s
	}
	h.mu.Unlock()
	if closed {
		s.Close()
		return errClosed
	}
	s.contribute()
	return nil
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

func (h *Host) open() []*Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.sessions))
}

func (h *Host) forget(s *Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions[s.id] == s {
		delete(h.sessions, s.id)
	}
}

// Close ends every turn and process, and then the connections.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()

	var closing sync.WaitGroup
	for _, s := range h.open() {
		closing.Go(s.Close)
	}
	closing.Wait()

	_ = h.pool.Close() // nobody is left to tell
}
