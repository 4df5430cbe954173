package tool

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

//go:embed ask_user.md
var askUserDescription string

const maxOptions = 9 // each has a digit

type askParams struct {
	Question string   `json:"question"`
	Options  []string `json:"options"`
}

// AskUser puts a question. The answer comes as the Grant's Reply.
type AskUser struct {
	Question string
	Options  []string
}

func (AskUser) isAction() {}

func askUser() *Tool {
	t := define("ask_user", askUserDescription, func(_ context.Context, call *Call, p askParams) (Plan, error) {
		isBlank := func(text string) bool { return strings.TrimSpace(text) == "" }
		if isBlank(p.Question) || len(p.Options) < 2 || len(p.Options) > maxOptions || slices.ContainsFunc(p.Options, isBlank) {
			return Plan{}, fmt.Errorf("give a question, and from 2 to %d options", maxOptions)
		}
		call.showUse("", "Ask: "+p.Question)
		return Plan{Action: AskUser(p), Run: func(_ context.Context, grant Grant) (Result, error) {
			if isBlank(grant.Reply) {
				return Result{Text: "The user gave no answer. Decide for yourself, and say what you chose."}, nil
			}
			return Result{Text: "The user answered: " + grant.Reply}, nil
		}}, nil
	})
	t.Alone = always
	return t
}
