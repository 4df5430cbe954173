package tool

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
)

//go:embed wait_for_environment.md
var waitForEnvironmentDescription string

type waitParams struct {
	EnvironmentID string `json:"environment_id"`
}

func waitForEnvironment() *Tool {
	return define("wait_for_environment", waitForEnvironmentDescription, func(ctx context.Context, call *Call, p waitParams) (Plan, error) {
		if p.EnvironmentID == "" {
			return Plan{}, errors.New("environment_id is empty")
		}
		call.showUse(p.EnvironmentID, "Wait for "+p.EnvironmentID)
		if err := call.Step.Await(ctx, p.EnvironmentID); err != nil {
			return Plan{}, err
		}
		// An id that Await accepts needs no escaping.
		return Plan{Result: Result{Text: fmt.Sprintf(`{"environment_id":%q,"status":"ready"}`, p.EnvironmentID)}}, nil
	})
}
