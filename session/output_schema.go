package session

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"agent-sidecar/session/tool"
)

func (t *turnContext) describeAnswer() string {
	if t.AnswerSchema == nil {
		return ""
	}
	return "A program reads your final message. It must be one JSON value that fits this schema, " +
		"with no code fence or other text around it.\n" + string(t.Settings.OutputSchema)
}

// checkAnswer holds a final answer to the output schema, also where the provider claims to.
func (t *turnContext) checkAnswer(answer string) error {
	var value any
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return fmt.Errorf("the final answer is not JSON: %w", tool.PlainError(err))
	}
	if err := t.AnswerSchema.Validate(value); err != nil {
		return fmt.Errorf("the final answer does not fit the output schema: %w", tool.PlainError(err))
	}
	return nil
}
