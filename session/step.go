package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/tool"
)

// ownerWait bounds wait_for_environment on an owner that never answers.
const ownerWait = 5 * time.Minute

// A stepContext holds exactly what may change inside a turn, as it was just
// before one model request. That reply's calls run against it.
type stepContext struct {
	turn   *turnContext
	sites  []*site // in the order selected
	home   []guidance.Document
	skills []knownSkill
	tools  []*tool.Tool
}

// A site is a selection as one step found it.
type site struct {
	thread.Selection
	env   envs.Environment
	state thread.Connection // Starting, Ready or Failed
	err   error
	place *tool.Place // once Ready

	documents  []guidance.Document
	surveyed   bool        // documents is the machine's answer, and not just the lack of one
	lateSurvey sync.Once   // see requireInstructions
	unseen     error       // its result
	waitShown  atomic.Bool // see awaitConnection
}

// captureStep waits for no connection, and for no machine or server that has stalled.
func (t *turnContext) captureStep(ctx context.Context) *stepContext {
	step := t.captureSites(ctx)
	secretsLearned := step.learnSecrets(ctx)
	step.survey(ctx)
	secretsLearned()
	step.skills = t.skills.list()
	step.tools = append(step.routeTools(), step.bindMCP(ctx)...)
	return step
}

// captureSites is the part of captureStep that asks no machine anything.
func (t *turnContext) captureSites(ctx context.Context) *stepContext {
	step := &stepContext{turn: t}
	for _, selection := range t.selections() {
		step.sites = append(step.sites, t.captureSite(ctx, selection))
	}
	return step
}

func (t *turnContext) captureSite(ctx context.Context, selection thread.Selection) *site {
	env, _ := t.manager.Environment(selection.EnvironmentID)
	s, status := &site{Selection: selection, env: env, state: thread.Starting}, env.Status()
	switch {
	case selection.Config.State == thread.ConfigFailed:
		s.state, s.err = thread.Unreachable, ownerFailure(selection.Config)
	case status.State == thread.Unreachable:
		s.state, s.err = thread.Unreachable, status.Err
	default:
		if info, ok := readyNow(ctx, selection, env); ok {
			s.state, s.place = thread.Ready, t.place(selection, env, info)
		}
	}
	return s
}

func ownerFailure(config thread.EnvironmentConfig) error {
	return fmt.Errorf("its owner could not configure it: %s", config.Reason)
}

// site returns the selection with that id or, for "", the primary.
func (st *stepContext) site(id string) (*site, error) {
	if len(st.sites) == 0 {
		return nil, errors.New("no environment is selected")
	}
	i := slices.IndexFunc(st.sites, func(s *site) bool { return id == "" || s.EnvironmentID == id })
	if i < 0 {
		selected := strings.Join(environmentIDs(st.turn.settings.Environments), ", ")
		return nil, fmt.Errorf("environment %q is not selected for this turn; the selected ones are: %s", id, selected)
	}
	return st.sites[i], nil
}

// place is tool.Scope.Place.
func (st *stepContext) place(ctx context.Context, id string) (*tool.Place, error) {
	s, err := st.site(id)
	switch {
	case err != nil:
		return nil, err
	case s.state == thread.Ready && s.env.Status().State == thread.Ready:
		return s.place, nil
	case s.state == thread.Unreachable:
		return nil, s.unavailable(s.err)
	case s.Config.State == thread.ConfigPending:
		return nil, s.unavailable(errors.New("its owner has yet to configure it; call wait_for_environment first"))
	}
	info, err := st.awaitConnection(ctx, s)
	if err != nil {
		return nil, s.unavailable(err)
	}
	return st.turn.place(s.Selection, s.env, info), nil
}

// await is tool.Scope.Await. Its tool shows the wait.
func (st *stepContext) await(ctx context.Context, id string) error {
	s, err := st.site(id)
	switch {
	case err != nil:
		return err
	case s.state == thread.Unreachable:
		err = s.err
	case s.Config.State == thread.ConfigPending:
		ctx, cancel := context.WithTimeoutCause(ctx, ownerWait, fmt.Errorf("its owner gave no config in %v", ownerWait))
		defer cancel()
		var config thread.EnvironmentConfig
		if config, err = st.turn.answers.await(ctx, id); err == nil && config.State == thread.ConfigFailed {
			err = ownerFailure(config)
		}
	}
	if err == nil {
		_, err = s.env.Info(ctx)
	}
	if err != nil {
		return s.unavailable(err)
	}
	return nil
}

func (s *site) unavailable(cause error) error {
	return fmt.Errorf("environment %q is not available, so nothing was done: %w", s.EnvironmentID, cause)
}

func environmentIDs(selections []thread.Selection) []string {
	ids := make([]string, len(selections))
	for i, selection := range selections {
		ids[i] = selection.EnvironmentID
	}
	return ids
}
