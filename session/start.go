package session

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/settings"
)

// A Prompt asks for a turn.
type Prompt struct {
	Input    []thread.Input
	Settings thread.Update
	Metadata map[string]string
	// Editor, if set, is what the user has before them.
	Editor *thread.EditorView
	// ItemID, if set, becomes the id of the message's item.
	ItemID string
	// Last says that the client will close the thread after this turn, which ends its commands.
	Last   bool
	Budget thread.Budget

	joined   bool // it came while its turn ran
	verbatim bool // it is a model's, so nothing in it is a mention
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
	id := thread.NewID()
	turnID, err := s.commit(id, req)
	if err != nil {
		refusal := refuse(err)
		providerGone := errors.Is(err, model.ErrUnknownProvider) && req.Settings.Provider == nil
		refusal.TurnID, refusal.NoModel = id, errors.Is(err, model.ErrNoModel) || providerGone
		if refusal.NoModel {
			refusal.Cause = errors.New(strings.Replace(err.Error(), "config.toml", s.host.dirs.File(), 1)) // a new user has yet to find it
		}
		return "", refusal
	}
	return turnID, nil
}

// commit stores the new settings, and returns the id of the turn that will answer req.
func (s *Session) commit(id string, req request) (string, error) {
	if req.job == nil {
		input, err := acceptInput(req.Input)
		if err != nil {
			return "", err
		}
		req.Input = input
	}
	if req.Budget.Steps < 0 || req.Budget.Tokens < 0 {
		return "", thread.Errorf(thread.BadRequest, "a budget cannot be negative")
	}
	// Only its holder starts a turn, so none can start between the two uses of mu.
	s.changing.Lock()
	defer s.changing.Unlock()
	if joined, err := s.admitRequest(req); joined != "" || err != nil {
		return joined, err
	}
	setup, err := s.host.load()
	if err != nil {
		return "", err
	}
	next, err := s.version().Apply(setup, settings.Change{Update: req.Settings})
	if err != nil {
		return "", err
	}
	client, info, err := next.Catalog.Open(next.Settings.Provider, next.Settings.Model)
	if err != nil {
		return "", err
	}
	t := newTurn(s, id, next, client, info, req.Prompt)
	if req.job == nil {
		t.inbox.put(req.Prompt)
	}
	previous, err := s.activate(t, t.earlyTitle(wordsOf(req.Input)))
	if err != nil {
		return "", err
	}
	s.followSettings(next)
	s.servers.Revive()
	t.launch(previous, req.job)
	return id, nil
}

// admitRequest says whether a turn may start, or hands the message to the running one and returns its id.
func (s *Session) admitRequest(req request) (joined string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.active != nil && s.active.Ctx.Err() == nil
	switch {
	case s.held:
		return "", thread.Errorf(thread.Busy, "an undo is under way; send that again once it is done")
	case running && req.ifBusy == joinIt:
		req.joined = true
		s.active.inbox.put(req.Prompt)
		return s.active.Ref.TurnID, nil
	case s.IsSubagent():
		return "", errSubagent
	case running && req.ifBusy == refuseIt:
		return "", thread.Errorf(thread.Busy, "a turn is running; steer it, or interrupt it first")
	case req.needsPlan && !s.planReady:
		return "", errors.New("there is no plan to carry out; ask for one in plan mode first")
	}
	return "", nil
}

// activate makes t the running turn, and its settings the thread's. It stops the
// turn before, and returns a channel that is closed when that is over, if there was one.
func (s *Session) activate(t *turnContext, title string) (previous <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errClosed
	}
	if s.latest != nil {
		s.latest.Cancel()
		previous = s.latest.done
	}
	s.current, s.latest, s.active = t.Version, t, t
	s.title, s.planReady = cmp.Or(s.title, title), false
	s.workers.Add(1) // done by t.run
	return previous, nil
}
