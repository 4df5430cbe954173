package session

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// A Prompt asks for a turn.
type Prompt struct {
	Input    []thread.Input
	Settings thread.Update
	Metadata map[string]string
	// ItemID, if set, becomes the id of the message's item.
	ItemID string
	// Last says that the client will close the thread after this turn, which ends its commands.
	Last bool
	// After, if set, holds the turn back until it is closed, so that a front end
	// can tell the editor the turn's id before any event names it.
	After <-chan struct{}
}

// A request is a Prompt and what to do about a turn that is already running.
type request struct {
	Prompt
	ifBusy ifBusy
	// job, if set, is the turn's work, in place of answering Input.
	job func(context.Context, *turnContext) error
	// needsPlan refuses the request unless the last turn proposed a plan.
	needsPlan bool
}

type ifBusy int

const (
	refuseIt ifBusy = iota
	joinIt
	stopIt
)

// StartTurn starts a turn and returns its id, unless one is running.
func (s *Session) StartTurn(prompt Prompt) (string, error) {
	return s.start(request{Prompt: prompt})
}

// Steer hands the input to the running turn, for its next step, or else starts one.
func (s *Session) Steer(prompt Prompt) (string, error) {
	return s.start(request{Prompt: prompt, ifBusy: joinIt})
}

// Continue stops the running turn and has a new one carry on, under the current settings.
func (s *Session) Continue(prompt Prompt) (string, error) {
	prompt.Input = []thread.Input{{Type: thread.TextInput, Text: "Continue with the new settings."}}
	return s.start(request{Prompt: prompt, ifBusy: stopIt})
}

// ExecutePlan leaves plan mode and carries out the plan that the last turn proposed.
func (s *Session) ExecutePlan(prompt Prompt) (string, error) {
	prompt.Input = []thread.Input{{Type: thread.TextInput, Text: "Carry out the plan."}}
	prompt.Settings.Mode = new(thread.DefaultMode)
	return s.start(request{Prompt: prompt, needsPlan: true})
}

// start is the transaction that begins a turn: all of it happens or none.
func (s *Session) start(req request) (string, error) {
	id := newID()
	t, err := s.commit(id, req)
	if err != nil {
		refusal := refuse(err)
		refusal.TurnID, refusal.NoModel = id, errors.Is(err, model.ErrNoModel)
		if refusal.NoModel {
			refusal.Cause = errors.New(strings.Replace(err.Error(), "config.toml", s.host.dirs.File(), 1)) // a new user has yet to find it
		}
		return "", refusal
	}
	if t.id == id {
		s.contribute()
		s.servers.Revive()
		go t.run(req)
	}
	return t.id, nil
}

// commit stores the new configuration and returns the turn that will answer req.
func (s *Session) commit(id string, req request) (*turnContext, error) {
	if req.job == nil {
		if err := validateInput(req.Input); err != nil {
			return nil, err
		}
	}
	setup, loadErr := s.host.load()
	title := titleOf(s.secrets.Mask(wordsOf(req.Input)))

	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.active != nil && s.active.ctx.Err() == nil
	switch {
	case s.closed:
		return nil, errClosed
	case running && req.ifBusy == joinIt:
		s.active.inbox.put(req.Prompt)
		return s.active, nil
	case running && req.ifBusy == refuseIt:
		return nil, thread.Errorf(thread.Busy, "a turn is running; steer it, or interrupt it first")
	case req.needsPlan && !s.planReady:
		return nil, errors.New("there is no plan to carry out; ask for one in plan mode first")
	case loadErr != nil:
		return nil, loadErr
	}
	next, err := s.current.apply(setup, req.Settings)
	if err = cmp.Or(err, next.checkOwnerRules()); err != nil {
		return nil, err
	}
	client, info, err := next.catalog.Open(next.settings.Provider, next.settings.Model)
	if err != nil {
		return nil, err
	}

	// Nothing fails from here on.
	t := newTurn(s, id, next, client, info, req.Metadata)
	t.last = req.Last
	if req.job == nil {
		t.inbox.put(req.Prompt)
	}
	if len(s.turns) > 0 {
		previous := s.turns[len(s.turns)-1]
		previous.cancel()
		t.previous = previous.done
	}
	s.current, s.active, s.turns, s.planReady = next, t, append(s.turns, t), false
	if s.title == "" {
		s.title = title
	}
	s.workers.Add(1) // done by t.run
	return t, nil
}

// contribute brings all that follows the configuration up to date. It runs after
// every change, outside the lock, and waits for nothing.
func (s *Session) contribute() {
	s.servers.Sync(s.wantedServers)
}
