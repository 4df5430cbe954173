package chat

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

const leaveHint = "Press Ctrl-C again to leave."

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	hint := m.hint
	m.hint = ""
	switch {
	case m.picker != nil:
		return m.pick(key)
	case m.keyboard != nil:
		return m.typeIntoCommand(key)
	case m.questions.takeKeys():
		if cmd, taken := m.answer(key); taken {
			return cmd
		}
	}
	if cmd, taken := m.complete(key); taken {
		return cmd
	}
	switch key.String() {
	case "enter":
		return m.submit()
	case "up", "ctrl+p", "down", "ctrl+n":
		if up := key.String() == "up" || key.String() == "ctrl+p"; !m.prompt.moveLine(up) {
			m.history.step(&m.prompt, up)
		}
		return nil
	case "tab":
		return m.questions.focus()
	case "shift+tab":
		return m.toggleMode()
	case "esc":
		return m.interrupt()
	case "ctrl+c":
		return m.cancel(hint)
	case "ctrl+t":
		return m.pickTerminal("")
	case "ctrl+z":
		return tea.Suspend
	case "ctrl+l":
		return tea.ClearScreen
	case "ctrl+d":
		if m.prompt.text == "" {
			return m.leave("")
		}
	}
	if !m.prompt.edit(key) {
		return nil
	}
	return m.suggest()
}

// paste never answers a question, and never sends.
func (m *model) paste(text string) tea.Cmd {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	switch {
	case m.picker != nil:
		m.picker.filter.insert(text)
		m.picker.narrow()
	case m.keyboard != nil:
		m.keyboard.send(strings.ReplaceAll(text, "\n", "\r"))
	default:
		m.questions.blur()
		m.prompt.insert(text)
		m.menu.close()
	}
	return nil
}

func (m *model) submit() tea.Cmd {
	text := m.prompt.text
	if before, continues := strings.CutSuffix(text[:m.prompt.cursor], `\`); continues {
		m.prompt.replace(len(before), m.prompt.cursor, "\n")
		return nil
	}
	if strings.TrimSpace(text) == "" {
		return nil
	}
	m.menu.close()
	m.history.add(text)
	m.prompt.set("")
	if name, argument, ok := parseCommand(text); ok {
		return m.run(name, argument, text)
	}
	return tea.Batch(m.send(text), m.questions.focus())
}

func (m *model) interrupt() tea.Cmd {
	if !m.running() {
		return nil
	}
	return request(m.link, wire.TurnInterrupt, m.thread())
}

// cancel takes back one thing at a time: the text, which stays in the history, the turn, and then the conversation.
func (m *model) cancel(hint string) tea.Cmd {
	switch {
	case m.prompt.text != "":
		m.history.add(m.prompt.text)
		m.prompt.set("")
		m.menu.close()
		return m.questions.focus()
	case hint == leaveHint:
		return m.leave("")
	}
	m.hint = leaveHint
	return m.interrupt()
}

func (m *model) thread() wire.ThreadParams { return wire.ThreadParams{ThreadID: m.state.ThreadID} }

func (m *model) toggleMode() tea.Cmd {
	mode := thread.PlanMode
	if m.state.Settings.Mode == mode {
		mode = thread.DefaultMode
	}
	return m.change(thread.Update{Mode: &mode})
}
