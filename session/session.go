package session

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/filesearch"
	"agent-sidecar/session/gate"
	"agent-sidecar/session/history"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/ports"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/window"
)

// A Session runs one thread, one turn at a time. It is safe for concurrent use.
type Session struct {
	id           string
	host         *Host
	events       *feed.Feed
	rollout      *rollout.Log
	terminals    *terminal.Table
	ports        *ports.Table
	orchestrator *gate.Orchestrator
	approvals    gate.Approvals
	servers      *mcp.Pool
	signIns      signIns
	secrets      *secret.Masker
	warned       warnOnce
	fileIndex    filesearch.Index
	edits        edits
	checkpoints  checkpoints
	// resumedJobEnded means that a mirror may hold changes which no checkpoint has announced.
	resumedJobEnded atomic.Bool
	mirrors         mirrors
	// subagent is set if the thread works for a turn of another. hasSubagents means that one has worked for this.
	subagent     *subagent
	hasSubagents atomic.Bool

	ctx       context.Context // ends when the Session begins to close
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	// These belong to whichever turn is running. Each waits for the one before it.
	history       *history.History
	window        *window.Tracker
	guidanceCache guidanceCache
	refusedTools  map[refusedTool]bool
	reopened      string       // what the model has yet to hear of its commands from before a resume
	resumedJobs   []resumedJob // that have yet to be waited for
	hooksStarted  bool         // its SessionStart hooks have run
	hookedTurn    *turnContext // the last that took a message. Unlike latest, it outlasts a rewind

	// changing is held while the next settings are worked out, which may take a while.
	changing sync.Mutex
	// takingBack is held through an undo, a redo or a rewind.
	takingBack sync.Mutex

	mu            sync.Mutex // guards the rest; no I/O happens under it
	current       settings.Version
	latest        *turnContext // earlier turns are in the rollout only
	active        *turnContext // latest, while it runs
	held          bool         // no turn may start, because of takingBack
	attached      []*Attachment
	hadClient     bool
	leftIn        *turnContext // the turn that was running when the last client left
	title         string
	planReady     bool
	contextTokens int
	costUSD       float64
	shownWindow   shownWindow
}

func newSession(host *Host, log *rollout.Log, initial settings.Version) *Session {
	return newSessionFor(nil, host, log, initial)
}

// newSessionFor gives a subagent, if there is one, those parts of its parent's thread that they share.
func newSessionFor(a *subagent, host *Host, log *rollout.Log, initial settings.Version) *Session {
	id := log.Header().ThreadID
	s := &Session{id: id, host: host, rollout: log, current: initial, subagent: a, guidanceCache: guidanceCache{}, refusedTools: map[refusedTool]bool{}}
	s.events = feed.New(s.recordEvent)
	s.approvals.Changed = host.Stir
	if parent := s.top(); a != nil {
		s.ctx, s.cancel = context.WithCancel(a.parent.Ctx)
		s.secrets, s.ports, s.servers, s.orchestrator = parent.secrets, parent.ports, parent.servers, parent.orchestrator.For(gatedThread{s})
	} else {
		s.ctx, s.cancel = context.WithCancel(context.Background())
		s.secrets, s.ports = secret.NewMasker(host.salt), ports.NewTable(s.announce, s.warn)
		s.servers, s.orchestrator = mcp.NewPool(host.log.With("thread", id), s.warn, mcp.Accounts{Store: host.credentials, Learn: s.learnKeys}), gate.New(gatedThread{s})
		s.learnOwnSecrets(initial)
	}
	log.Mask(s.secrets.Mask)
	s.history = history.New(s.secrets.Mask)
	s.window = window.NewTracker(s.ctx, window.NewCache(host.dirs.State))
	s.terminals = terminal.NewTable(id, s.events, s.secrets)
	s.terminals.Jobs = host.jobsOf(id)
	s.edits.ledger = newLedger(host.store, id)
	return s
}

// ID is the thread's.
func (s *Session) ID() string { return s.id }

// State describes the thread as it stands.
func (s *Session) State() thread.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := thread.State{
		ThreadID: s.id, Title: s.title, Workspace: s.current.Workspace, Settings: s.current.Settings, FullAccess: s.current.FullAccess(),
		PlanReady:     s.planReady,
		Forwards:      s.ports.List(),
		ContextTokens: s.contextTokens,
		CostUSD:       s.costUSD,
		ContextWindow: s.contextWindowLocked(),
		InWorktree:    s.host.worktreeName(s.current) != "",
		OtherClients:  max(len(s.attached)-1, 0),
	}
	if s.active != nil {
		enforced := s.active.Settings
		enforced.Environments = s.active.Environments.Selections()
		state.ActiveTurnID, state.Pending = s.active.Ref.TurnID, differences(enforced, state.Settings)
	}
	return state
}

// differences names the settings in which a and b differ, as an Update spells them.
func differences(a, b thread.Settings) []string {
	var names []string
	for field, value := range reflect.ValueOf(a).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

// announce tells the clients the State.
func (s *Session) announce() {
	s.events.PublishState(s.State)
	s.host.Stir()
}

// Update changes the settings. A running turn keeps its own.
func (s *Session) Update(update thread.Update) error {
	return s.change(s.host.load, settings.Change{Update: update})
}

// Configure gives an owner's config for a selected environment. It resolves a
// pending one at the running turn's next step; all else waits for the next turn.
func (s *Session) Configure(environmentID string, config thread.EnvironmentConfig) error {
	return s.change(s.loaded, settings.Change{Configure: map[string]thread.EnvironmentConfig{environmentID: config}})
}

// AddMCPServers gives this thread servers that the editor has configured. Those
// in config.toml win over any of the same name.
func (s *Session) AddMCPServers(servers map[string]config.MCPServer) error {
	return s.change(s.loaded, settings.Change{MCPServers: servers})
}

// loaded is the thread's present reading of the user's files.
func (s *Session) loaded() (*settings.Setup, error) { return s.version().Setup, nil }

// change stores the next settings, under the user's files as load gives them.
func (s *Session) change(load func() (*settings.Setup, error), change settings.Change) error {
	if s.IsSubagent() {
		return errSubagent
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	setup, err := load()
	if err != nil {
		return refuse(err)
	}
	next, err := s.version().Apply(setup, change)
	if err != nil {
		return refuse(err)
	}
	s.mu.Lock()
	s.current = next
	active := s.active
	s.mu.Unlock()

	for id := range change.Configure {
		if config, _ := next.ConfigOf(id); active != nil {
			active.Environments.Answer(id, config)
		}
	}
	s.recordSettings()
	s.followSettings(next)
	s.announce()
	return nil
}

// followSettings does what a new version calls for. It runs outside the lock, and waits for nothing.
func (s *Session) followSettings(v settings.Version) {
	if s.IsSubagent() { // its parent has
		return
	}
	for _, warning := range v.Warnings {
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: warning})
	}
	connect(v.Manager, v.Settings.Environments)
	s.stopOutdatedForwards(v)
	s.syncServers()
	s.terminals.RefreshHosts()
}

func (s *Session) version() settings.Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Interrupt stops the running turn, if there is one, and the processes it started.
func (s *Session) Interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active != nil {
		s.active.Cancel()
	}
}

// report returns the frozen rules of a turn or, for "", of the latest.
func (s *Session) report(turnID string) (thread.TurnReport, error) {
	s.mu.Lock()
	t := s.latest
	s.mu.Unlock()
	if t != nil && (turnID == "" || turnID == t.Ref.TurnID) {
		return thread.TurnReport{Frozen: t.frozen(), Outcome: t.recorder.outcome()}, nil
	} else if !s.rollout.Begun() {
		return thread.TurnReport{}, thread.Errorf(thread.NotFound, "this thread has no turn %q", turnID)
	}
	return s.host.store.Report(s.id, turnID)
}

// Terminals are the thread's live processes.
func (s *Session) Terminals() *terminal.Table { return s.terminals }

// BeginClose interrupts the running turn and refuses new ones, without waiting. Close must follow.
func (s *Session) BeginClose() {
	s.mu.Lock() // so that no turn is starting
	s.cancel()
	s.mu.Unlock()
	s.events.Hurry()
}

// Close ends the thread's turn and all of its processes but its jobs, and waits for that. It waits for no client.
func (s *Session) Close() { s.closeWith(s.closeRollout) }

// closeWith calls endLog when nothing more is written, and before any client hears of the end. A second call does nothing.
func (s *Session) closeWith(endLog func()) {
	s.closeOnce.Do(func() {
		s.BeginClose()
		s.workers.Wait()
		s.endSession()
		s.terminals.Close()
		if !s.IsSubagent() {
			s.ports.Close()
			s.servers.Close()
		}
		if !s.rollout.Begun() { // nothing has been done there, and no thread is left to find it by
			s.host.dropWorktree(s.id)
		}
		endLog()
		s.events.Close()
		s.host.forget(s)
		s.host.closeUnusedMachines()
	})
}

// warn tells the user something, once in the life of the Session.
func (s *Session) warn(message string) {
	if s.warned.first(message) {
		s.host.log.Warn(message, "thread", s.id)
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: message})
	}
}

// warnOnce remembers what the user has been told.
type warnOnce struct{ told sync.Map }

func (w *warnOnce) first(message string) bool {
	_, told := w.told.LoadOrStore(message, true)
	return !told
}

// refuse marks err as the caller's to mend.
func refuse(err error) *thread.Error {
	if refusal, ok := errors.AsType[*thread.Error](err); ok {
		return new(*refusal)
	}
	return &thread.Error{Kind: thread.BadRequest, Cause: err}
}
