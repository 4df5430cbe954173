package session

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
)

// listingWait bounds the search for skills outside a turn.
const listingWait = 5 * time.Second

// A skillSet holds a turn's skills. Each place adds to it once, and no name ever
// changes its meaning.
type skillSet struct {
	mu     sync.Mutex // guards the rest
	places []surveyKey
	skills []knownSkill
}

type knownSkill struct {
	guidance.Skill
	environmentID string
	source        guidance.Query // the turn's own, even if an earlier one found the skill
}

func (set *skillSet) has(key surveyKey) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Contains(set.places, key)
}

func (set *skillSet) add(key surveyKey, source guidance.Query, skills []guidance.Skill) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if slices.Contains(set.places, key) {
		return
	}
	set.places = append(set.places, key)
	for _, skill := range skills {
		if !slices.ContainsFunc(set.skills, func(known knownSkill) bool { return known.Name == skill.Name }) {
			set.skills = append(set.skills, knownSkill{skill, key.environmentID, source})
		}
	}
}

func (set *skillSet) list() []knownSkill {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Clip(set.skills)
}

func (st *stepContext) loadSkill(ctx context.Context, name string) (environmentID, text string, err error) {
	i := slices.IndexFunc(st.skills, func(skill knownSkill) bool { return skill.Name == name })
	if i < 0 {
		return "", "", fmt.Errorf("there is no skill %q", name)
	}
	skill := st.skills[i]
	body, err := skill.source.Load(ctx, skill.Skill)
	if err != nil {
		return skill.environmentID, "", fmt.Errorf("could not load the skill %q: %w", name, err)
	}
	return skill.environmentID, element("skill", body, "name", name, "environment", skill.environmentID, "path", string(skill.Path)), nil
}

// Skills lists those that a turn would have if it started now, and says why any are missing.
func (s *Session) Skills(ctx context.Context) (skills []thread.Skill, warnings []string) {
	c := s.configuration()
	var keys []surveyKey
	var queries []guidance.Query
	for _, place := range c.readyPlaces(ctx) {
		keys = append(keys, surveyKey{place.ID, place.Cwd, true})
		queries = append(queries, c.projectQuery(place))
	}
	keys, queries = append(keys, surveyKey{environmentID: thread.LocalID}), append(queries, s.host.homeQuery())

	found := make([]guidance.Found, len(queries))
	var searches sync.WaitGroup
	for i, query := range queries {
		query.Skills = true
		searches.Go(func() {
			env, _ := c.manager.Environment(keys[i].environmentID)
			ctx, cancel := envs.UntilStall(ctx, env, listingWait, envs.GenerousSlack)
			defer cancel()
			var err error
			if found[i], err = guidance.Find(ctx, query); ctx.Err() != nil && err != nil {
				found[i].Warnings = []string{"skills could not be read: it did not answer in time"}
			} else if err != nil {
				found[i].Warnings = []string{"skills could not be read: " + err.Error()}
			}
		})
	}
	searches.Wait()

	var set skillSet
	for i, key := range keys {
		set.add(key, queries[i], found[i].Skills)
		for _, warning := range found[i].Warnings {
			warnings = append(warnings, fmt.Sprintf("On %s, %s", key.environmentID, warning))
		}
	}
	for _, skill := range set.list() {
		skills = append(skills, thread.Skill{Name: skill.Name, Description: skill.Description, EnvironmentID: skill.environmentID, URI: skill.Path})
	}
	return skills, warnings
}
