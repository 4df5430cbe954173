package chat

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A message is the user's, from Enter until it has joined a turn. If it never does, it returns to the prompt.
type message struct {
	input   []thread.Input
	text    string
	sending bool
	// turnID is set once the sidecar has it.
	turnID string
}

func (m *model) send(text string) tea.Cmd {
	m.outbox = append(m.outbox, &message{input: []thread.Input{{Type: thread.TextInput, Text: text}}, text: text})
	return m.sendNext()
}

// sendNext sends one message at a time, so that they keep their order.
func (m *model) sendNext() tea.Cmd {
	i := slices.IndexFunc(m.outbox, func(msg *message) bool { return msg.turnID == "" })
	if i < 0 || m.outbox[i].sending || m.state.ThreadID == "" {
		return nil
	}
	l, next, threadID := m.link, m.outbox[i], m.state.ThreadID
	next.sending = true
	return l.do(func() (tea.Msg, error) {
		turn, err := call(l, wire.TurnSteer, wire.TurnSteerParams{ThreadID: threadID, Input: next.input})
		return update(func(m *model) tea.Cmd {
			if next.turnID = turn.TurnID; err != nil {
				m.takeBack(func(msg *message) bool { return msg.turnID == "" })
			}
			return m.sendNext()
		}), err
	})
}

// delivered goes by the text, because a message may join its turn before the sidecar has said what its id is.
func (m *model) delivered(item thread.Item) {
	if item.Type != thread.UserMessage {
		return
	}
	said := thread.Draft(item.Input)
	if i := slices.IndexFunc(m.outbox, func(msg *message) bool { return msg.sending && (msg.text == item.Text || msg.text == said) }); i >= 0 {
		m.outbox = slices.Delete(m.outbox, i, i+1)
	}
}

func (m *model) takeBackUnread(turnID string) {
	m.takeBack(func(msg *message) bool { return msg.turnID == turnID })
}

func (m *model) takeBack(which func(*message) bool) {
	var texts []string
	m.outbox = slices.DeleteFunc(m.outbox, func(msg *message) bool {
		if which(msg) {
			texts = append(texts, msg.text)
		}
		return which(msg)
	})
	m.restore(texts...)
}

// restore puts texts into the prompt, ahead of what has been typed since.
func (m *model) restore(texts ...string) {
	if len(texts) > 0 {
		m.prompt.set(strings.TrimSuffix(strings.Join(append(texts, m.prompt.text), "\n"), "\n"))
	}
}
