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
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/tool"
)

// ownerWait bounds wait_for_environment on an owner that never answers.
const ownerWait = 5 * time.Minute

// A stepContext holds exactly what may change inside a turn, as it was just
// before one model request. That reply's calls run against it.
type stepContext struct {
	turn         *turnContext
	environments []*stepEnvironment // in the order selected
	home         []guidance.Document
	skills       []guidance.KnownSkill
	servers      []boundServer
	starting     []*mcp.Server
	tools        []*tool.Tool            // as the request lists them
	unlisted     map[string][]*tool.Tool // by server
	closing      bool                    // it is no step, but the end of the thread

	caching sync.Mutex // guards the Session's guidanceCache while calls run
}

// A stepEnvironment is a selection as one step found it.
type stepEnvironment struct {
	thread.Selection
	env   envs.Environment
	state thread.Connection // Starting, Ready or Failed
	err   error
	place *envs.Place // once Ready

	documents  []guidance.Document
	instructed bool        // documents is the machine's answer, and not just the lack of one
	lateRead   sync.Once   // see requireInstructions
	unseen     error       // its result
	waitShown  atomic.Bool // see awaitConnection
}

// mayStart is false for a machine that is never seen starting.
func (s *stepEnvironment) mayStart() bool {
	return s.EnvironmentID != thread.LocalID || s.state == thread.Starting
}

// captureStep waits for no connection, and for no machine or server that has stalled.
func (t *turnContext) captureStep(ctx context.Context) *stepContext {
	step := t.captureEnvironments(ctx)
	step.prepareIndexes()
	secretsLearned := step.learnSecrets(ctx)
	step.refreshGuidance(ctx)
	secretsLearned()
	step.skills = t.skills.List()
	step.startRepositories(ctx)
	step.bindMCP(ctx)
	step.offerTools()
	return step
}

// captureEnvironments is the part of captureStep that asks no machine anything.
func (t *turnContext) captureEnvironments(ctx context.Context) *stepContext {
	step := &stepContext{turn: t}
	for _, selection := range t.Environments.Selections() {
		step.environments = append(step.environments, t.captureEnvironment(ctx, selection))
	}
	return step
}

func (t *turnContext) captureEnvironment(ctx context.Context, selection thread.Selection) *stepEnvironment {
	env := t.Environments.Environment(selection.EnvironmentID)
	s, status := &stepEnvironment{Selection: selection, env: env, state: thread.Starting}, env.Status()
	switch {
	case selection.Config.State == thread.ConfigFailed:
		s.state, s.err = thread.Unreachable, ownerFailure(selection.Config)
	case status.State == thread.Unreachable:
		s.state, s.err = thread.Unreachable, status.Err
	default:
		if place, ok := t.Environments.ReadyPlace(ctx, selection); ok {
			s.state, s.place = thread.Ready, t.session.orchestrator.Opened(&t.Turn, place)
		}
	}
	return s
}

func ownerFailure(config thread.EnvironmentConfig) error {
	return fmt.Errorf("its owner could not configure it: %s", config.Reason)
}

// environment returns the selection with that id or, for "", the primary.
func (st *stepContext) environment(id string) (*stepEnvironment, error) {
	if primary, err := st.turn.PrimaryID(); id == "" && err != nil || len(st.environments) == 0 {
		return nil, err
	} else if id == "" {
		id = primary
	}
	i := slices.IndexFunc(st.environments, func(s *stepEnvironment) bool { return s.EnvironmentID == id })
	if i < 0 {
		selected := strings.Join(st.turn.SelectedIDs(), ", ")
		return nil, fmt.Errorf("environment %q is not selected for this turn; the selected ones are: %s", id, selected)
	}
	return st.environments[i], nil
}

// Place implements tool.Step. Nothing is read there before its secrets are known.
func (st *stepContext) Place(ctx context.Context, id string) (*envs.Place, error) {
	place, err := st.place(ctx, id)
	if err != nil {
		return nil, err
	}
	place = st.turn.session.orchestrator.Opened(&st.turn.Turn, place) // an earlier call of this step may have asked for a folder
	if err := st.turn.prepareMirror(ctx, place); err != nil {
		return nil, err
	}
	st.turn.settleLosses(ctx, place)
	return place, st.awaitSecrets(ctx, place)
}

func (st *stepContext) place(ctx context.Context, id string) (*envs.Place, error) {
	s, err := st.environment(id)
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
	return st.turn.Environments.Place(s.Selection, info), nil
}

// Await implements tool.Step. Its tool shows the wait.
func (st *stepContext) Await(ctx context.Context, id string) error {
	s, err := st.environment(id)
	switch {
	case err != nil:
		return err
	case s.state == thread.Unreachable:
		err = s.err
	case s.Config.State == thread.ConfigPending:
		ctx, cancel := context.WithTimeoutCause(ctx, ownerWait, fmt.Errorf("its owner gave no config in %v", ownerWait))
		defer cancel()
		var config thread.EnvironmentConfig
		if config, err = st.turn.Environments.AwaitAnswer(ctx, id); err == nil && config.State == thread.ConfigFailed {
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

func (s *stepEnvironment) unavailable(cause error) error {
	return fmt.Errorf("environment %q is not available, so nothing was done: %w", s.EnvironmentID, cause)
}
