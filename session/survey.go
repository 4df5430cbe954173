package session

import (
	"context"
	"fmt"
	"os"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/tool"
)

// A surveyor remembers, for each folder, the last answer and the open question.
type surveyor map[surveyKey]*surveyState

type surveyKey struct {
	environmentID string
	dir           machine.Path
	project       bool
}

func (s surveyor) state(key surveyKey) *surveyState {
	if s[key] == nil {
		s[key] = &surveyState{}
	}
	return s[key]
}

type surveyState struct {
	documents []guidance.Document
	answered  bool
	skills    []guidance.Skill
	searched  bool // for skills
	open      *inquiry
}

type inquiry struct {
	query guidance.Query
	done  chan struct{}
	found guidance.Found
	err   error
}

// survey reads AGENTS.md on every ready machine and in the user's own folder, all
// at once. The first time in a turn that a machine answers, its skills are found too.
func (st *stepContext) survey(ctx context.Context) {
	t := st.turn
	var collect []func()
	for _, s := range st.sites {
		t.mu.Lock()
		place := t.places[s.EnvironmentID] // known also while the link is down
		t.mu.Unlock()
		if place == nil {
			continue
		}
		answer := t.inquire(ctx, place.ID, s.state == thread.Ready, t.projectQuery(place))
		collect = append(collect, func() {
			state := answer()
			s.documents, s.surveyed = state.documents, state.answered
		})
	}
	answer := t.inquire(ctx, thread.LocalID, true, t.session.host.homeQuery())
	for _, collectOne := range collect {
		collectOne()
	}
	st.home = answer().documents
}

// projectQuery reads the disk and not the editor's buffers: a half-typed
// instruction is none, and an editor may have to be asked for each file.
func (c configuration) projectQuery(place *tool.Place) guidance.Query {
	env, _ := c.manager.Environment(place.ID)
	return projectAt(place, env.Files())
}

// homeQuery looks at the user's own files, which are here even if local is not selected.
func (h *Host) homeQuery() guidance.Query {
	dir := machine.Path(h.dirs.Config)
	query := guidance.Query{Files: h.ownFiles, Profile: sandbox.Unconfined(), Dir: dir, SkillRoots: []machine.Path{dir.Resolve("skills")}}
	if home, err := os.UserHomeDir(); err == nil {
		query.SkillRoots = append(query.SkillRoots, machine.Path(home).Resolve(".agents/skills"))
	}
	return query
}

// inquire starts a query, unless the machine is unreachable or owes an answer. The
// function it returns waits for as long as that is worth while, and falls back on the answer before.
func (t *turnContext) inquire(ctx context.Context, environmentID string, reachable bool, query guidance.Query) func() *surveyState {
	s, key := t.session, surveyKey{environmentID, query.Dir, query.Project}
	state := s.surveyor.state(key)
	t.collect(key, state)
	latest := func() *surveyState {
		if state.searched {
			t.skills.add(key, query, state.skills)
		}
		return state
	}
	if state.open != nil || !reachable {
		return latest
	}

	query.MaxBytes, query.Skills = t.config.ProjectDocMaxBytes, !t.skills.has(key)
	open := &inquiry{query: query, done: make(chan struct{})}
	state.open = open
	env, _ := t.manager.Environment(environmentID)
	patience := s.host.patience
	if left := time.Until(t.primaryDeadline); left > 0 && query.Project && !state.answered && t.isPrimary(environmentID) {
		patience.limit, patience.slack = left, left
	}
	waiting, stopWaiting := envs.UntilStall(ctx, env, patience.limit, patience.slack)
	s.workers.Go(func() {
		defer stopWaiting()
		defer close(open.done)
		open.found, open.err = guidance.Find(s.ctx, query)
	})
	return func() *surveyState {
		<-waiting.Done()
		if t.collect(key, state); state.open != nil && ctx.Err() == nil {
			t.log.Info("going on without a fresh AGENTS.md", "environment", environmentID)
		}
		return latest()
	}
}

// collect takes in the answer to the open question, if it has come.
func (t *turnContext) collect(key surveyKey, state *surveyState) {
	answered := state.open
	if answered == nil || !isClosed(answered.done) {
		return
	}
	state.open = nil
	if answered.err != nil {
		// A machine that has gone is news of its own.
		if env, ok := t.manager.Environment(key.environmentID); t.ctx.Err() == nil && (!ok || env.Status().State == thread.Ready) {
			t.session.warn(fmt.Sprintf("On %s, AGENTS.md and skills could not be read: %v", key.environmentID, answered.err))
		}
		return
	}
	state.documents, state.answered = answered.found.Documents, true
	if answered.query.Skills {
		state.skills, state.searched = answered.found.Skills, true
	}
	for _, warning := range answered.found.Warnings {
		t.session.warn(fmt.Sprintf("On %s, %s", key.environmentID, warning))
	}
}
