package tool

import (
	"context"
	_ "embed"
)

//go:embed load_skill.md
var loadSkillDescription string

type loadSkillParams struct {
	Name string `json:"name" jsonschema:"The skill's name."`
}

func loadSkill() *Tool {
	return define("load_skill", loadSkillDescription, func(ctx context.Context, call *Call, p loadSkillParams) (Plan, error) {
		environmentID, text, err := call.Step.LoadSkill(ctx, p.Name)
		call.showUse(environmentID, "Load the skill "+p.Name)
		return Plan{Result: Result{Text: text}}, err
	})
}
