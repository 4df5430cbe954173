package guidance

import (
	"slices"
	"sync"

	"agent-sidecar/internal/machine"
)

// An Origin is a folder on one machine that a Query looks at.
type Origin struct {
	EnvironmentID string
	Dir           machine.Path
	Project       bool
}

// A KnownSkill is a Skill with the means to load it.
type KnownSkill struct {
	Skill
	EnvironmentID string
	Source        Query
}

// A SkillSet holds a turn's skills. Each Origin adds to it once, and no name
// ever changes its meaning. It is safe for concurrent use.
type SkillSet struct {
	mu      sync.Mutex // guards the rest
	origins []Origin
	skills  []KnownSkill
}

// Has reports whether an Origin has added its skills.
func (set *SkillSet) Has(origin Origin) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Contains(set.origins, origin)
}

// Add takes those of an Origin's skills whose names are free.
func (set *SkillSet) Add(origin Origin, source Query, skills []Skill) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if slices.Contains(set.origins, origin) {
		return
	}
	set.origins = append(set.origins, origin)
	for _, skill := range skills {
		if !slices.ContainsFunc(set.skills, func(known KnownSkill) bool { return known.Name == skill.Name }) {
			set.skills = append(set.skills, KnownSkill{skill, origin.EnvironmentID, source})
		}
	}
}

// List returns the skills so far.
func (set *SkillSet) List() []KnownSkill {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Clip(set.skills)
}

// Origin names where q looks, on the given machine.
func (q Query) Origin(environmentID string) Origin { return Origin{environmentID, q.Dir, q.Project} }
