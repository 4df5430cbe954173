package tool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"agent-sidecar/internal/thread"
)

//go:embed update_plan.md
var updatePlanDescription string

type stepStatus string

const (
	stepPending    stepStatus = "pending"
	stepInProgress stepStatus = "in_progress"
	stepCompleted  stepStatus = "completed"
)

type planParams struct {
	Explanation string `json:"explanation,omitzero" jsonschema:"Why the plan changed, if it did."`
	Plan        []struct {
		Step   string     `json:"step" jsonschema:"One short line."`
		Status stepStatus `json:"status"`
	} `json:"plan"`
}

func updatePlan() *Tool {
	t := define("update_plan", updatePlanDescription, prepareUpdatePlan)
	t.Alone = always
	return t
}

func prepareUpdatePlan(_ context.Context, call *Call, p planParams) (Plan, error) {
	var steps []thread.PlanStep
	count := map[stepStatus]int{}
	for _, step := range p.Plan {
		count[step.Status]++
		steps = append(steps, thread.PlanStep{Step: step.Step, Status: string(step.Status)})
	}
	switch {
	case count[stepPending]+count[stepInProgress]+count[stepCompleted] < len(steps):
		return Plan{}, fmt.Errorf("each status must be %s, %s or %s", stepPending, stepInProgress, stepCompleted)
	case count[stepInProgress] > 1:
		return Plan{}, errors.New("only one step can be in progress")
	}
	call.Card.Show(thread.Item{Type: thread.Plan, Text: p.Explanation, Steps: steps})
	return Plan{Result: Result{Text: "Plan updated"}}, nil
}
