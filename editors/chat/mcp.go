package chat

import (
	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/browser"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// pickServer lists the MCP servers. Choosing one signs in to it if it needs that, and otherwise shows its tools.
func (m *model) pickServer(name string) tea.Cmd {
	if name != "" {
		return m.signIn(name)
	}
	l, params := m.link, m.thread()
	return l.offer("MCP servers", func() (options []option, _ error) {
		listed, err := call(l, wire.MCPList, params)
		for _, server := range listed.Servers {
			choice := option{label: server.Name, detail: server.Status, choose: func(m *model) tea.Cmd { return m.show("%s", server.Describe()) }}
			if server.NeedsSignIn {
				choice.detail, choice.choose = "sign in", func(m *model) tea.Cmd { return m.signIn(server.Name) }
			}
			options = append(options, choice)
		}
		return options, err
	})
}

func (m *model) signIn(name string) tea.Cmd {
	l, params := m.link, wire.MCPLoginParams{ThreadID: m.state.ThreadID, Name: name}
	return l.do(func() (tea.Msg, error) {
		page, err := call(l, wire.MCPLogin, params)
		if err != nil {
			return nil, err
		}
		l.console.Text("Sign in to " + name + " at:\n" + page.URL)
		browser.Open(page.URL)
		var server thread.MCPServer
		if server, err = call(l, wire.MCPAwaitLogin, params); err == nil {
			l.console.Text("Signed in. " + server.Describe())
		}
		return nil, err
	})
}
