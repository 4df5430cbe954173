package session

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"reflect"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/terminal"
)

// A Session runs one thread, one turn at a time. It is safe for concurrent use.
type Session struct {
	id           string
	host         *Host
	out          *outbox
	rollout      *rollout.Log
	terminals    *terminal.Table
	orchestrator *orchestrator
	servers      *mcp.Pool
	warned       warnOnce
	fileIndex    fileIndex
	edits        edits
	secrets      *secret.Masker

	ctx       context.Context // ends when the Session closes
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	// These belong to whichever turn is running. Each waits for the one before it.
	history  []*model.Entry
	masked   int // how many entries of history have been masked
	memo     model.Memo
	briefed  map[string]string // by topic, what the model was last told
	surveyor surveyor
	gauge    gauge
	reopened string // what the model has yet to hear of its earlier commands

	mu            sync.Mutex // guards the rest; no I/O happens under it
	current       configuration
	turns         []*turnContext
	active        *turnContext
	title         string
	planReady     bool
	contextTokens int
	closed        bool
}

func newSession(host *Host, log *rollout.Log, initial configuration) *Session {
	id := log.Header().ThreadID
	s := &Session{id: id, host: host, rollout: log, current: initial, briefed: map[string]string{}, surveyor: surveyor{}}
	s.out = &outbox{editor: host.editor, record: s.recordEvent}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.secrets = secret.NewMasker(host.salt)
	s.learnOwnSecrets(initial)
	log.Mask(s.secrets.Mask)
	s.terminals = terminal.NewTable(id, s.out.send, s.secrets)
	s.servers = mcp.NewPool(host.log.With("thread", id), s.warn)
	s.orchestrator = newOrchestrator(s)
	s.current.files, s.edits.ledger = s.files, newLedger(host.store, id)
	return s
}

// State describes the thread as it stands.
func (s *Session) State() thread.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := thread.State{
		ThreadID: s.id, Title: s.title, Settings: s.current.settings, FullAccess: s.current.fullAccess(),
		PlanReady:     s.planReady,
		ContextTokens: s.contextTokens,
		ContextWindow: s.current.catalog.Info(s.current.settings.Model).ContextWindow,
	}
	if s.active != nil {
		enforced := s.active.settings
		enforced.Environments = s.active.selections()
		state.ActiveTurnID, state.Pending = s.active.id, differences(enforced, state.Settings)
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

// announce tells the editor the State, as it is when its turn in the outbox comes.
func (s *Session) announce() {
	s.out.sendLatest(func() thread.Event { return thread.StateChanged{State: s.State()} })
}

// Update changes the settings. A running turn keeps its own.
func (s *Session) Update(update thread.Update) error {
	setup, err := s.host.load()
	if err != nil {
		return refuse(err)
	}
	return s.reconfigure(func(c configuration) (configuration, error) { return c.apply(setup, update) })
}

// Configure gives an owner's config for a selected environment. It resolves a
// pending one at the running turn's next step; all else waits for the next turn.
func (s *Session) Configure(environmentID string, config thread.EnvironmentConfig) error {
	return s.reconfigure(func(c configuration) (_ configuration, err error) {
		if _, err := ownerRules(environmentID, config); err != nil {
			return c, err
		}
		if c.environments, err = c.environments.Configure(environmentID, config); err != nil {
			return c, err
		}
		c.settings.Environments = c.environments.Selections()
		if s.active != nil {
			s.active.answers.give(environmentID, config)
		}
		return c, nil
	})
}

// reconfigure stores what change, which runs under the lock, makes of the configuration.
func (s *Session) reconfigure(change func(configuration) (configuration, error)) error {
	s.mu.Lock()
	next, err := change(s.current)
	if err == nil {
		s.current = next
	}
	s.mu.Unlock()
	if err != nil {
		return refuse(err)
	}
	s.recordSettings()
	s.contribute()
	s.announce()
	return nil
}

func (s *Session) configuration() configuration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Interrupt stops the running turn, if there is one, and the processes it started.
func (s *Session) Interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active != nil {
		s.active.cancel()
	}
}

// report returns the frozen rules of a turn or, for "", of the latest.
func (s *Session) report(turnID string) (thread.TurnReport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range slices.Backward(s.turns) {
		if turnID == "" || t.id == turnID {
			return thread.TurnReport{Frozen: t.frozen(), Outcome: t.recorder.outcome()}, nil
		}
	}
	return thread.TurnReport{}, thread.Errorf(thread.NotFound, "this thread has no turn %q", turnID)
}

// Terminals are the thread's live processes.
func (s *Session) Terminals() *terminal.Table { return s.terminals }

// Close interrupts the running turn and ends all of the thread's processes.
func (s *Session) Close() {
	s.closeOnce.Do(func() {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		s.cancel()
		s.workers.Wait()
		s.terminals.Close()
		s.servers.Close()
		s.out.flush()
		s.closeRollout()
		s.host.forget(s)
	})
}

// warn tells the user something, once in the life of the Session.
func (s *Session) warn(message string) {
	if s.warned.first(message) {
		s.host.log.Warn(message, "thread", s.id)
		s.out.send(thread.Warning{ThreadID: s.id, Message: message})
	}
}

func newID() string { return randomHex(8) }

func randomHex(bytes int) string {
	id := make([]byte, bytes)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}
