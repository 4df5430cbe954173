package chat

import (
	"context"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A menu offers ways to complete the word at the cursor. Each option's label is the whole word.
type menu struct {
	list
	// cancel ends the search for an earlier word.
	cancel context.CancelFunc
}

func (u *menu) close() {
	if u.cancel != nil {
		u.cancel()
	}
	*u = menu{}
}

// suggest follows each edit.
func (m *model) suggest() tea.Cmd {
	from, _ := m.prompt.word()
	typed, earlier := m.prompt.text[from:m.prompt.cursor], m.menu.list
	m.menu.close()
	switch {
	case strings.HasPrefix(typed, "/") && from == 0:
		for _, c := range commands() {
			if strings.HasPrefix(c.name, typed) {
				m.menu.options = append(m.menu.options, option{label: c.name, detail: c.help})
			}
			if c.name == typed {
				m.menu.selected = len(m.menu.options) - 1
			}
		}
		return m.addCommands(typed)
	case strings.HasPrefix(typed, "@"):
		m.menu.list = earlier // until the answer comes, so that it does not flicker
		return m.search(typed[1:], m.files)
	case strings.HasPrefix(typed, "$"):
		return m.search(typed[1:], m.skills)
	}
	return nil
}

// addCommands extends the menu of our own commands, which can be chosen meanwhile, by the sidecar's.
func (m *model) addCommands(typed string) tea.Cmd {
	ctx, l, threadID, text := m.ctx, m.link, m.state.ThreadID, m.prompt.text
	return func() tea.Msg {
		found := l.commands(ctx, threadID)
		return update(func(m *model) tea.Cmd {
			for _, c := range found {
				name := "/" + c.Name
				listed := slices.ContainsFunc(m.menu.options, func(o option) bool { return o.label == name })
				if m.prompt.text != text || listed || !strings.HasPrefix(name, typed) {
					continue
				}
				m.menu.options = append(m.menu.options, option{label: name, detail: strings.TrimSpace(c.ArgumentHint + " " + c.Description)})
				if name == typed {
					m.menu.selected = len(m.menu.options) - 1
				}
			}
			return nil
		})
	}
}

func (l *link) commands(ctx context.Context, threadID string) []thread.SlashCommand {
	found, _ := rpc.Call(ctx, l.sidecar.Conn(), wire.SkillList, wire.ThreadParams{ThreadID: threadID}) // then there are none
	return found.Commands
}

func (m *model) search(query string, find func(ctx context.Context, threadID, query string) []option) tea.Cmd {
	ctx, cancel := context.WithCancel(m.ctx)
	m.menu.cancel = cancel
	threadID := m.state.ThreadID
	return func() tea.Msg {
		options := find(ctx, threadID, query)
		return update(func(m *model) tea.Cmd {
			if ctx.Err() == nil {
				m.menu.close()
				m.menu.options = options
			}
			return nil
		})
	}
}

func (l *link) files(ctx context.Context, threadID, query string) (options []option) {
	found, _ := rpc.Call(ctx, l.sidecar.Conn(), wire.FileSearch, wire.FileSearchParams{ThreadID: threadID, Query: query}) // then there are none
	for _, file := range found.Files {
		options = append(options, option{label: "@" + file.Mention})
	}
	return options
}

func (l *link) skills(ctx context.Context, threadID, query string) (options []option) {
	found, _ := rpc.Call(ctx, l.sidecar.Conn(), wire.SkillList, wire.ThreadParams{ThreadID: threadID}) // then there are none
	for _, skill := range found.Skills {
		if strings.HasPrefix(strings.ToLower(skill.Name), strings.ToLower(query)) {
			options = append(options, option{label: "$" + skill.Name, detail: skill.Description})
		}
	}
	return options
}

// complete reports whether the key was for the menu.
func (m *model) complete(key tea.KeyPressMsg) (_ tea.Cmd, taken bool) {
	u, name := &m.menu, key.String()
	switch {
	case len(u.options) == 0:
		return nil, false
	case name == "esc":
		u.close()
		return nil, true
	case name != "tab" && name != "enter":
		return nil, u.move(key)
	case u.cancel != nil: // what it shows is for an earlier word
		return nil, name == "tab"
	}
	from, to := m.prompt.word()
	word := u.options[u.selected].label
	if name == "enter" && word == m.prompt.text[from:to] {
		return nil, false
	}
	u.close()
	m.prompt.replace(from, to, word)
	switch {
	case strings.HasSuffix(word, "/"):
		return m.suggest(), true
	case name == "enter" && word == m.prompt.text && strings.HasPrefix(word, "/"):
		return nil, false // a command runs at once
	case m.prompt.cursor == len(m.prompt.text):
		m.prompt.insert(" ")
	}
	return nil, true
}
