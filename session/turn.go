package session

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/terminal"
	"agent-sidecar/session/tool"
)

// A turnContext is all that one turn runs under. It is frozen when the turn
// starts: a change of settings reaches the next turn only.
type turnContext struct {
	// Identity
	id, traceID string
	metadata    map[string]string
	last        bool // see Prompt.Last

	// Model, policy and place
	configuration
	client    model.Client
	modelInfo thread.ModelInfo
	startedAt time.Time

	// Recorders note facts and decide nothing. Each synchronises itself.
	recorder recorder
	answers  answers
	skills   skillSet
	inbox    inbox
	searches fullSearches

	diagnosis diagnosis
	// calledFor holds each $name of the user's that no skill has answered yet. Only the turn's loop uses it.
	calledFor map[string]bool
	// primaryDeadline ends the first step's wait for the primary machine. It too is the loop's.
	primaryDeadline time.Time

	mu        sync.Mutex // guards places and terminals
	places    map[string]*tool.Place
	terminals []*terminal.Terminal // that this turn started

	session  *Session
	log      *slog.Logger
	ctx      context.Context // ends at an interrupt
	cancel   context.CancelFunc
	previous <-chan struct{} // the done of the turn before, if any
	done     chan struct{}
}

func newTurn(s *Session, id string, c configuration, client model.Client, info thread.ModelInfo, metadata map[string]string) *turnContext {
	t := &turnContext{
		id: id, traceID: randomHex(16), metadata: maps.Clone(metadata),
		configuration: c, client: client, modelInfo: info, startedAt: time.Now(),
		calledFor: map[string]bool{}, places: map[string]*tool.Place{}, session: s, done: make(chan struct{}),
	}
	t.searches.started = map[string]*fullSearch{}
	t.recorder.began = t.startedAt
	t.log = s.host.log.With("thread", s.id, "turn", id, "trace", t.traceID)
	t.ctx, t.cancel = context.WithCancel(s.ctx)
	return t
}

func (t *turnContext) ref() thread.TurnRef {
	return thread.TurnRef{ThreadID: t.session.id, TurnID: t.id}
}

// frozen answers "under what rules did this run?".
func (t *turnContext) frozen() thread.Frozen {
	frozen := thread.Frozen{
		TurnID: t.id, TraceID: t.traceID, Metadata: t.metadata,
		StartedAt: t.startedAt, Date: t.startedAt.Format(time.DateOnly), TimeZone: timeZone(),
		Settings: t.settings, FullAccess: t.fullAccess(), ModelInfo: t.modelInfo, RuleFiles: t.execPolicy.rules.Files(),
	}
	for _, skill := range t.skills.list() {
		frozen.Skills = append(frozen.Skills, skill.Name)
	}
	return frozen
}

// selections are the frozen ones, with the answers to those that were pending.
func (t *turnContext) selections() []thread.Selection {
	var selections []thread.Selection
	for _, selection := range t.settings.Environments {
		if selection.Config.State == thread.ConfigPending {
			if config, ok := t.answers.get(selection.EnvironmentID); ok {
				selection.Config = config
			}
		}
		selections = append(selections, selection)
	}
	return selections
}

// place materialises a selection once per turn, so that not even an executor
// that restarts in another folder can make it drift.
func (t *turnContext) place(selection thread.Selection, env envs.Environment, info machine.Info) *tool.Place {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.places[env.ID()] == nil {
		t.places[env.ID()] = t.materialise(selection, env, info)
	}
	return t.places[env.ID()]
}

// started reports whether a terminal is this turn's.
func (t *turnContext) started(terminalID int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.terminals, func(own *terminal.Terminal) bool { return own.TerminalID == terminalID })
}
