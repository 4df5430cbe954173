package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"agent-sidecar/internal/patch"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/history"
)

// inlineCommandNote follows instructions that expect their own commands to have been run. Here those pass the gate like any other.
const inlineCommandNote = "\n\n[Each !`command` above stands for its output. None has been run: run those that you need.]"

// addCommand attaches the skill that a message such as "/release 1.2" names, with its arguments filled in.
func (m *message) addCommand(ctx context.Context, words string) {
	name, arguments, ok := guidance.Invocation(words)
	if !ok {
		return
	}
	warn := func(format string, args ...any) { m.step.turn.tell(fmt.Sprintf(format, args...)) }
	skill, found := m.step.command(ctx, name)
	if !found {
		if arguments == "" || m.step.turn.hasCommandLike(name) { // unlike "/tmp is full"
			warn("There is no command /%s, so the message was sent as it is.", patch.Clip(name, 80))
		}
		return
	}
	body, err := skill.Source.Load(ctx, skill.Skill)
	if err != nil {
		warn("The command /%s could not be loaded, so the message was sent as it is: %v", name, err)
		return
	}
	note := ""
	if strings.Contains(body, "!`") {
		note = inlineCommandNote
	}
	m.parts = append(m.parts, history.Element("skill", skill.Fill(body, arguments)+note,
		"name", skill.Name, "environment", skill.EnvironmentID, "path", string(skill.Path)))
}

func (t *turnContext) hasCommandLike(name string) bool {
	const slip = 2
	return slices.ContainsFunc(t.skills.List(), func(skill guidance.KnownSkill) bool {
		return len(name) <= len(skill.Name)+slip && levenshtein.ComputeDistance(name, skill.Name) <= slip
	})
}

// command finds the skill that /name stands for. The message means nothing without
// it, so a machine that has yet to list its skills is waited for.
func (st *stepContext) command(ctx context.Context, name string) (guidance.KnownSkill, bool) {
	t := st.turn
	for unasked := st.environments; ; unasked = unasked[1:] {
		skills := t.skills.List()
		if i := slices.IndexFunc(skills, func(skill guidance.KnownSkill) bool { return skill.Name == name && !skill.NoCommand }); i >= 0 {
			return skills[i], true
		} else if len(unasked) == 0 {
			return guidance.KnownSkill{}, false
		}
		place, err := st.place(ctx, unasked[0].EnvironmentID)
		if err != nil {
			continue // a machine that cannot be reached is news of its own
		}
		query := projectOnDisk(t.Environments, place)
		if query.Skills, query.SkillOff = true, t.Config.Skills.Off; !t.skills.Has(query.Origin(place.ID)) {
			if found, err := guidance.Find(ctx, query); err == nil {
				t.skills.Add(query.Origin(place.ID), query, found.Skills)
			}
		}
	}
}
