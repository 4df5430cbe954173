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
	"agent-sidecar/session/settings"
)

// A guidanceCache remembers, for each folder, its last AGENTS.md and skills, and the read that is under way.
type guidanceCache map[guidance.Origin]*cachedGuidance

func (s guidanceCache) state(key guidance.Origin) *cachedGuidance {
	if s[key] == nil {
		s[key] = &cachedGuidance{}
	}
	return s[key]
}

type cachedGuidance struct {
	documents []guidance.Document
	answered  bool
	skills    []guidance.Skill
	searched  bool // for skills
	open      *guidanceRead
}

type guidanceRead struct {
	query guidance.Query
	done  chan struct{}
	found guidance.Found
	err   error
}

// refreshGuidance reads AGENTS.md on every ready machine and in the user's own folder, all
// at once. The first time in a turn that a machine answers, its skills are found too.
func (st *stepContext) refreshGuidance(ctx context.Context) {
	t := st.turn
	var collect []func()
	for _, s := range st.environments {
		place, known := t.Environments.KnownPlace(s.EnvironmentID)
		if !known {
			continue
		}
		query := projectOnDisk(t.Environments, place)
		query.Lookout = t.lookout(place)
		answer := t.readGuidance(ctx, place.ID, s.state == thread.Ready && !t.isUnchanged(s), query)
		collect = append(collect, func() {
			state := answer()
			s.documents, s.instructed = state.documents, state.answered
		})
	}
	answer := t.readGuidance(ctx, thread.LocalID, true, t.session.host.homeQuery())
	for _, collectOne := range collect {
		collectOne()
	}
	st.home = answer().documents
}

// projectAt describes the project in a place's cwd.
func projectAt(place *envs.Place, files guidance.Files) guidance.Query {
	return guidance.Query{
		Files: files, Profile: place.Profile, Dir: place.Cwd, SkillRoots: place.Config.CapabilityRoots,
		Project: true, Home: place.Info.Home, AllowRead: place.Config.AllowRead,
	}
}

// projectOnDisk ignores the editor's buffers: a half-typed
// instruction is none, and an editor may have to be asked for each file.
func projectOnDisk(environments *settings.TurnEnvironmentSnapshot, place *envs.Place) guidance.Query {
	if mirrorOf(place) != nil {
		return projectAt(place, place.Files)
	}
	return projectAt(place, environments.Environment(place.ID).Files())
}

// homeQuery looks at the user's own files, which are here even if local is not selected.
func (h *Host) homeQuery() guidance.Query {
	dir := machine.Path(h.dirs.Config)
	query := guidance.Query{Files: h.own.Files(), Profile: sandbox.Unconfined(), Dir: dir, SkillRoots: []machine.Path{dir.Resolve("skills")}}
	query.CommandRoots = []machine.Path{dir.Resolve("commands")}
	if home, err := os.UserHomeDir(); err == nil {
		query.SkillRoots = append(query.SkillRoots, machine.Path(home).Resolve(".agents/skills"))
		query.CommandRoots = append(query.CommandRoots, machine.Path(home).Resolve(".claude/commands"))
	}
	return query
}

// readGuidance starts a read, if one is wanted and the last has ended. The
// function it returns waits for as long as that is worth while, and falls back on the answer before.
func (t *turnContext) readGuidance(ctx context.Context, environmentID string, wanted bool, query guidance.Query) func() *cachedGuidance {
	s, key := t.session, query.Origin(environmentID)
	state := s.guidanceCache.state(key)
	t.collect(key, state)
	latest := func() *cachedGuidance {
		if state.searched {
			t.skills.Add(key, query, state.skills)
		}
		return state
	}
	if state.open != nil || !wanted {
		return latest
	}

	query.MaxBytes, query.Skills = t.Config.ProjectDocMaxBytes, !t.skills.Has(key)
	query.SkillOff = t.Config.Skills.Off
	open := &guidanceRead{query: query, done: make(chan struct{})}
	state.open = open
	env := s.host.machine(t.Manager, environmentID)
	patience := s.host.patience
	if left := time.Until(t.primaryDeadline); left > 0 && query.Project && !state.answered && t.IsPrimary(environmentID) {
		patience.limit, patience.slack = left, left
	}
	waiting, stopWaiting := envs.UntilStall(ctx, env, patience.limit, patience.slack)
	s.workers.Go(func() {
		defer stopWaiting()
		defer close(open.done)
		open.found, open.err = guidance.Find(s.ctx, query)
	})
	return func() *cachedGuidance {
		<-waiting.Done()
		if t.collect(key, state); state.open != nil && ctx.Err() == nil {
			t.log.Info("going on without a fresh AGENTS.md", "environment", environmentID)
		}
		return latest()
	}
}

// collect takes in the result of the read that was under way, if that has ended.
func (t *turnContext) collect(key guidance.Origin, state *cachedGuidance) {
	answered := state.open
	if answered == nil || !isClosed(answered.done) {
		return
	}
	state.open = nil
	if answered.err != nil {
		if lookout := t.lookouts[key.EnvironmentID]; lookout != nil {
			lookout.Forget() // so that the next step tries again
		}
		// A machine that has gone is news of its own.
		if t.Ctx.Err() == nil && t.session.host.machine(t.Manager, key.EnvironmentID).Status().State == thread.Ready {
			t.session.warn(fmt.Sprintf("On %s, AGENTS.md and skills could not be read: %v", key.EnvironmentID, answered.err))
		}
		return
	}
	state.documents, state.answered = answered.found.Documents, true
	if answered.query.Skills {
		state.skills, state.searched = answered.found.Skills, true
		t.noticeUntrusted(key.EnvironmentID, answered.found.Settings)
	}
	for _, warning := range answered.found.Warnings {
		t.session.warn(fmt.Sprintf("On %s, %s", key.EnvironmentID, warning))
	}
}
