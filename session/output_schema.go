package session

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
)

// maxCorrections is how often the model may try again at an answer that fits.
const maxCorrections = 2

func (t *turnContext) describeAnswer() string {
	if t.AnswerSchema == nil {
		return ""
	}
	return "A program reads your final message. It must be one JSON value that fits this schema, " +
		"with no code fence or other text around it.\n" + string(t.Settings.OutputSchema)
}

// checkAnswer holds a final answer to the output schema, also where the provider claims to.
func (t *turnContext) checkAnswer(reply []*model.Entry) error {
	if t.AnswerSchema == nil {
		return nil
	}
	var answer strings.Builder
	for _, entry := range reply {
		if entry.Kind == model.Assistant {
			answer.WriteString(entry.Text)
		}
	}
	var value any
	if err := json.Unmarshal([]byte(answer.String()), &value); err != nil {
		return fmt.Errorf("the final answer is not JSON: %w", err)
	}
	if err := t.AnswerSchema.Validate(value); err != nil {
		return fmt.Errorf("the final answer does not fit the output schema: %w", err)
	}
	return nil
}

func correction(fault error) *model.Entry {
	return &model.Entry{Kind: model.Context, Text: history.Element("final_answer", fault.Error()+"\nAnswer again, with the JSON alone.")}
}
