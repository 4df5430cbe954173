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
	"agent-sidecar/session/history"
)

// listingWait bounds the search for skills outside a turn.
const listingWait = 5 * time.Second

// offeredSkills are those that the model may load by itself.
func (st *stepContext) offeredSkills() []guidance.KnownSkill {
	return slices.DeleteFunc(slices.Clone(st.skills), func(skill guidance.KnownSkill) bool { return skill.UserOnly })
}

// LoadSkill implements tool.Step.
func (st *stepContext) LoadSkill(ctx context.Context, name string) (environmentID, text string, err error) {
	switch i := slices.IndexFunc(st.skills, func(skill guidance.KnownSkill) bool { return skill.Name == name }); {
	case i < 0:
		return "", "", fmt.Errorf("there is no skill %q", name)
	case st.skills[i].UserOnly:
		return "", "", fmt.Errorf("only the user can load the skill %q, by typing $%s", name, name)
	default:
		text, err = skillText(ctx, st.skills[i])
		return st.skills[i].EnvironmentID, text, err
	}
}

func skillText(ctx context.Context, skill guidance.KnownSkill) (string, error) {
	body, err := skill.Source.Load(ctx, skill.Skill)
	if err != nil {
		return "", fmt.Errorf("could not load the skill %q: %w", skill.Name, err)
	}
	return history.Element("skill", body, "name", skill.Name, "environment", skill.EnvironmentID, "path", string(skill.Path)), nil
}

// Skills lists those that a turn would have if it started now, and the commands that a message
// could begin with. It says why any are missing.
func (s *Session) Skills(ctx context.Context) (skills []thread.Skill, commands []thread.SlashCommand, warnings []string) {
	v := s.version()
	environments := v.Snapshot(s.withBuffers)
	var keys []guidance.Origin
	var queries []guidance.Query
	add := func(environmentID string, query guidance.Query) {
		keys, queries = append(keys, query.Origin(environmentID)), append(queries, query)
	}
	for _, selection := range v.Settings.Environments {
		if place, ok := environments.ReadyPlace(ctx, selection); ok {
			add(place.ID, projectOnDisk(environments, place))
		}
	}
	add(thread.LocalID, s.host.homeQuery())

	found := make([]guidance.Found, len(queries))
	var searches sync.WaitGroup
	for i, query := range queries {
		query.Skills, query.SkillOff = true, v.Config.Skills.Off
		searches.Go(func() {
			env := s.host.machine(v.Manager, keys[i].EnvironmentID)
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

	var set guidance.SkillSet
	for i, key := range keys {
		set.Add(key, queries[i], found[i].Skills)
		for _, warning := range found[i].Warnings {
			warnings = append(warnings, fmt.Sprintf("On %s, %s", key.EnvironmentID, warning))
		}
	}
	commands = []thread.SlashCommand{trustCommand}
	for _, skill := range set.List() {
		skills = append(skills, thread.Skill{Name: skill.Name, Description: skill.Description, EnvironmentID: skill.EnvironmentID, URI: skill.Path})
		if !skill.NoCommand && skill.Name != trustCommand.Name {
			commands = append(commands, thread.SlashCommand{Name: skill.Name, Description: skill.Description, ArgumentHint: skill.ArgumentHint})
		}
	}
	return skills, commands, warnings
}
