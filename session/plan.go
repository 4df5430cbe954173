package session

import (
	"strings"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/session/model"
)

// planHeading matches the heading that plan mode asks for, also as bold text or before a colon.
var planHeading = lazy.Regexp(`(?im)^(#+ .*\bplan\b|\*\*[^*\n]*\bplan\b[^*\n]*\*\*:?\s*$|.*\bplan\**:\**\s*$|plan\s*$)`)

// endsInPlan tells a plan from a question, or from the answer to one, by the model's last reply.
func endsInPlan(history []*model.Entry) bool {
	start := len(history)
	for start > 0 && history[start-1].FromModel() {
		start--
	}
	answer := strings.TrimSpace(answerIn(history[start:]))
	return planHeading().MatchString(answer) || strings.HasPrefix(answer, "1. ") && !strings.Contains(answer, "?")
}
