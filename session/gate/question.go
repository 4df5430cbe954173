package gate

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/policy"
)

// approval returns the question as the user is to see it: nothing in it is
// invisible, and the model's words are marked as its own.
func (p *approvalRequest) approval(why string, offer []policy.Grant) thread.Approval {
	q := p.question
	q.ID, q.ThreadID, q.TurnID = thread.NewID(), p.turn.Ref.ThreadID, p.turn.Ref.TurnID

	if !p.lasting {
		q.Choices = []thread.Decision{thread.Accept}
	}
	if len(p.grants) > 0 {
		q.Choices = append(q.Choices, thread.AcceptForThread)
	}
	if len(offer) > 0 {
		var grants []string
		for _, grant := range offer {
			grants = append(grants, grant.String())
		}
		q.Choices = append(q.Choices, thread.AcceptAlways)
		q.Rule = visibleLine(fmt.Sprintf("on %s, allow %s", q.EnvironmentID, strings.Join(grants, ", and ")))
	}
	q.Choices = append(q.Choices, thread.Decline, thread.Cancel)

	if claim := strings.TrimSpace(q.Reason); claim != "" {
		why = sentence(why) + " The model says: " + claim
	}
	q.Reason = visibleLine(sentence(termtext.Capitalised(why)))
	q.Title, q.Cwd = visibleLine(q.Title), machine.Path(visibleLine(string(q.Cwd)))
	q.Command = spellOut(q.Command, func(r rune) bool { return r != '\n' && r != '\t' && invisible(r) })

	q.Changes = slices.Clone(q.Changes)
	for i := range q.Changes {
		change := &q.Changes[i]
		change.Path, change.MovedFrom = visibleLine(change.Path), visibleLine(change.MovedFrom)
		change.Before, change.After = visibleFile(change.Before), visibleFile(change.After)
		change.Hunks = slices.Clone(change.Hunks)
		for j := range change.Hunks {
			change.Hunks[j].Diff = visibleFile(change.Hunks[j].Diff)
		}
	}
	return q
}

func invisible(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }

func visibleLine(text string) string { return spellOut(text, invisible) }

// visibleFile leaves alone what ordinary text is made of: line ends, tabs, a
// byte order mark, and the joiners that emoji and some scripts need.
func visibleFile(text string) string {
	lines := strings.Split(text, "\r\n")
	for i, line := range lines {
		lines[i] = spellOut(line, func(r rune) bool { return invisible(r) && !strings.ContainsRune("\n\t\ufeff\u200c\u200d", r) })
	}
	return strings.Join(lines, "\r\n")
}

// spellOut writes the chosen characters as <U+202E>, which no shell takes for an escape.
func spellOut(text string, chosen func(rune) bool) string {
	if !strings.ContainsFunc(text, chosen) {
		return text
	}
	var spelled strings.Builder
	for _, r := range text {
		if chosen(r) {
			fmt.Fprintf(&spelled, "<%U>", r)
		} else {
			spelled.WriteRune(r)
		}
	}
	return spelled.String()
}

func sentence(text string) string {
	if strings.TrimRight(text, ".?!") == text {
		return text + "."
	}
	return text
}
