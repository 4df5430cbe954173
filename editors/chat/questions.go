package chat

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
)

// readingTime passes before a key can answer a question. One that was on its way to the prompt is no consent.
const readingTime = 500 * time.Millisecond

// A question is an open request for approval.
type question struct {
	thread.Approval
	answer chan thread.Answer // has room for one
	shown  bool
}

// questions are put to the user one at a time, the oldest first.
type questions struct {
	open []*question
	// focused means that keys are for the first, and armed that they can answer it.
	focused, armed bool
	// guarded means that keys are dropped until then, because the last one has answered the question before.
	guarded bool
	// focuses tells the wait that is running from earlier ones.
	focuses int
	// reason is set while the user types why they decline.
	reason *prompt
}

func (l *link) approve(ctx context.Context, approval thread.Approval) thread.Answer {
	q := &question{Approval: approval, answer: make(chan thread.Answer, 1)}
	l.program.Send(update(func(m *model) tea.Cmd {
		m.questions.open = append(m.questions.open, q)
		return m.showQuestion()
	}))
	select {
	case answer := <-q.answer:
		return answer
	case <-ctx.Done():
		l.program.Send(update(func(m *model) tea.Cmd { return m.dropQuestion(q, "") }))
		return thread.Answer{Decision: thread.Decline} // it is withdrawn, so this counts for nothing
	}
}

// showQuestion prints the first in full. Only then can it be answered.
func (m *model) showQuestion() tea.Cmd {
	qs, l := &m.questions, m.link
	if len(qs.open) == 0 || qs.open[0].shown {
		return nil
	}
	q := qs.open[0]
	q.shown = true
	return func() tea.Msg {
		l.console.Question(q.Approval)
		return update(func(m *model) tea.Cmd {
			if m.prompt.text != "" {
				return nil
			}
			return m.questions.focus()
		})
	}
}

func (m *model) dropQuestion(q *question, outcome string) tea.Cmd {
	qs, l := &m.questions, m.link
	i := slices.Index(qs.open, q)
	if i < 0 {
		return nil
	}
	if qs.open = slices.Delete(qs.open, i, i+1); i > 0 {
		return nil
	}
	if qs.reason != nil && outcome == "" && qs.reason.text != "" {
		m.restore(qs.reason.text)
	}
	qs.blur()
	qs.guarded = len(qs.open) > 0 && outcome != ""
	return tea.Sequence(func() tea.Msg {
		l.console.Answered(outcome)
		return nil
	}, m.showQuestion())
}

func (qs *questions) takeKeys() bool { return qs.focused || qs.guarded }

func (qs *questions) blur() {
	qs.focused, qs.armed, qs.guarded, qs.reason = false, false, false, nil
	qs.focuses++
}

func (qs *questions) focus() tea.Cmd {
	if len(qs.open) == 0 || qs.focused {
		return nil
	}
	qs.focused = true
	qs.focuses++
	this := qs.focuses
	return tea.Tick(readingTime, func(time.Time) tea.Msg {
		return update(func(m *model) tea.Cmd {
			if qs := &m.questions; qs.focuses == this {
				qs.armed, qs.guarded = true, false
			}
			return nil
		})
	})
}

// answer reports whether the key was for the question. Any other leaves the question for the prompt.
func (m *model) answer(key tea.KeyPressMsg) (_ tea.Cmd, taken bool) {
	qs, name := &m.questions, key.String()
	switch {
	case len(qs.open) == 0, name == "ctrl+c" && qs.reason == nil, name == "ctrl+d" && qs.reason == nil:
		return nil, false
	case qs.reason != nil:
		return m.giveReason(key), true
	case qs.guarded && key.Text != "", name == "enter":
		return nil, true
	case qs.armed && name == "r":
		qs.reason = &prompt{}
		return nil, true
	}
	if n, err := strconv.Atoi(name); qs.armed && err == nil && n >= 1 && n <= len(qs.open[0].Options) {
		return m.decide(thread.Answer{Decision: thread.Accept, Feedback: qs.open[0].Options[n-1]}), true
	}
	for _, choice := range console.ChoicesOf(qs.open[0].Approval) {
		if qs.armed && name == choice.Key {
			return m.decide(thread.Answer{Decision: choice.Decision}), true
		}
	}
	qs.blur()
	return nil, name == "tab"
}

func (m *model) giveReason(key tea.KeyPressMsg) tea.Cmd {
	qs := &m.questions
	switch key.String() {
	case "enter":
		answer := thread.Answer{Decision: thread.Decline, Feedback: strings.TrimSpace(qs.reason.text)}
		if qs.open[0].Kind == thread.Question && answer.Feedback != "" {
			answer.Decision = thread.Accept
		}
		return m.decide(answer)
	case "esc", "ctrl+c":
		qs.reason = nil
	default:
		qs.reason.edit(key)
	}
	return nil
}

func (m *model) decide(answer thread.Answer) tea.Cmd {
	q := m.questions.open[0]
	outcome := map[thread.Decision]string{
		thread.Accept: "Yes.", thread.AcceptForThread: "Yes, for this thread.", thread.AcceptAlways: "Always.",
		thread.Decline: "No.", thread.Cancel: "No, and stop.",
	}[answer.Decision]
	if q.Kind == thread.Question && answer.Decision == thread.Accept {
		outcome = ""
	}
	return tea.Sequence(m.dropQuestion(q, strings.TrimSpace(outcome+" "+answer.Feedback)), func() tea.Msg {
		q.answer <- answer
		return nil
	})
}

// keysOf lists the answers in one line. The rule that "always" saves has been printed with the question.
func keysOf(approval thread.Approval) string {
	var keys []string
	withWords := "no, with a [r]eason"
	if approval.Kind == thread.Question {
		keys, withWords = []string{fmt.Sprintf("[1] to [%d]", len(approval.Options))}, "[r]eply in your own words"
	}
	for _, choice := range console.ChoicesOf(approval) {
		if choice.Short != "" {
			keys = append(keys, choice.Short)
		}
		if choice.Decision == thread.Decline {
			keys = append(keys, withWords)
		}
	}
	return strings.Join(keys, " · ")
}
