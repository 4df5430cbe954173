package chat

import (
	"cmp"
	"fmt"
	"slices"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/internal/wire"
)

// replayedTurns is how many of a thread's latest turns are printed when it is opened.
const replayedTurns = 10

func (l *link) openFirst(options Options) tea.Cmd {
	return func() tea.Msg {
		l.console.Note(fmt.Sprintf("agent-sidecar %s in %s\n/help lists the commands and keys.", version.Version, options.Sidecar.Workspace))
		var err error
		if options.Resume == "" {
			err = l.start(wire.ThreadStartParams{Settings: options.Settings, Worktree: options.Worktree})
		} else {
			err = l.resumeWith(options.Resume, options.Settings)
		}
		if err != nil {
			return fatal{err}
		}
		earlier := l.earlierPrompts()
		return update(func(m *model) tea.Cmd {
			m.history.addOlder(earlier)
			return nil
		})
	}
}

func (l *link) start(params wire.ThreadStartParams) error {
	state, err := call(l, wire.ThreadStart, params)
	if err == nil {
		l.adopt(wire.Snapshot{State: state})
	}
	return err
}

func (l *link) resumeWith(name string, settings thread.Update) error {
	id, err := console.FindThread(l.ctx, l.sidecar.Conn(), name)
	if err == nil {
		err = l.sidecar.Resume(l.ctx, id, func(snapshot wire.Snapshot) {
			id = snapshot.ThreadID
			l.replay(snapshot)
		})
	}
	if err == nil && !settings.ChangesNothing() {
		_, err = call(l, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: id, Settings: settings})
	}
	return err
}

func (l *link) replay(snapshot wire.Snapshot) {
	l.console.Note("Thread " + snapshot.ThreadID + ": " + snapshot.Title)
	earlier := max(len(snapshot.Turns)-replayedTurns, 0)
	if earlier > 0 || snapshot.More {
		l.console.Note("(earlier turns are not shown)")
	}
	l.console.Replay(snapshot.Turns[earlier:])
	l.adopt(snapshot)
}

// adopt makes a thread the one that is shown.
func (l *link) adopt(snapshot wire.Snapshot) {
	l.program.Send(update(func(m *model) tea.Cmd {
		m.setState(snapshot.State)
		m.commands = nil
		for _, turn := range snapshot.Turns {
			for _, item := range turn.Items {
				m.noteCommand(item)
			}
		}
		for _, item := range slices.Backward(snapshot.Messages()) {
			m.history.add(item.Text)
		}
		return m.sendNext()
	}))
}

// earlierPrompts returns what the user has said in this folder's latest threads, the latest first.
func (l *link) earlierPrompts() (prompts []string) {
	const threads = 5
	list, _ := call(l, wire.ThreadList, wire.ThreadListParams{Limit: threads}) // without them, the history is shorter
	for _, t := range list.Threads {
		page, _ := call(l, wire.ThreadRead, wire.ThreadReadParams{ThreadID: t.ThreadID})
		for _, item := range page.Messages() {
			prompts = append(prompts, item.Text)
		}
	}
	return prompts
}

// rejoin is for a thread whose sidecar has gone, or that another client has rewound or deleted.
func (m *model) rejoin() tea.Cmd {
	l, id := m.link, m.state.ThreadID
	m.stopTyping()
	return func() tea.Msg {
		err := l.sidecar.Resume(l.ctx, id, func(snapshot wire.Snapshot) {
			l.console.Replay(snapshot.Turns[max(len(snapshot.Turns)-1, 0):])
			l.adopt(snapshot)
		})
		if client.Refused(err, thread.NotFound) {
			l.console.Note("That thread has been deleted. This is a new one.")
			err = l.start(wire.ThreadStartParams{})
		}
		if err != nil {
			return fatal{err}
		}
		return nil
	}
}

// switchTo leaves the thread for the one that open opens.
func (m *model) switchTo(open func() error) tea.Cmd {
	l, old := m.link, m.state
	if m.running() && old.OtherClients == 0 {
		return m.show("A turn is running. Stop it with Esc first, or open another terminal.")
	}
	m.stopTyping()
	return l.do(func() (tea.Msg, error) {
		params := wire.ThreadParams{ThreadID: old.ThreadID}
		if list, err := call(l, wire.TerminalList, params); err == nil && old.OtherClients == 0 {
			l.console.Quitting(list.Terminals)
		}
		if err := open(); err != nil {
			return nil, err
		}
		_, err := call(l, wire.ThreadClose, params)
		return nil, err
	})
}

func (m *model) newThread(string) tea.Cmd { return m.startThread(false) }

// worktree starts a thread in one or, from there, brings its changes back.
func (m *model) worktree(string) tea.Cmd {
	if m.state.InWorktree {
		return request(m.link, wire.WorktreeApply, m.thread())
	}
	return m.startThread(true)
}

func (m *model) startThread(inWorktree bool) tea.Cmd {
	l, s := m.link, m.state.Settings
	return m.switchTo(func() error {
		err := l.start(wire.ThreadStartParams{Worktree: inWorktree, Settings: thread.Update{Model: &s.Model, Provider: &s.Provider, ReasoningEffort: &s.ReasoningEffort}})
		if err == nil {
			l.console.Note("A new thread.")
		}
		return err
	})
}

func (m *model) pickThread(id string) tea.Cmd {
	l, current := m.link, m.state.ThreadID
	resume := func(m *model, id string) tea.Cmd {
		if id == current {
			return nil
		}
		return m.switchTo(func() error { return l.resumeWith(id, thread.Update{}) })
	}
	if id != "" {
		return resume(m, id)
	}
	return l.offer("Go on with", func() (options []option, _ error) {
		list, err := call(l, wire.ThreadList, wire.ThreadListParams{})
		for _, t := range list.Threads {
			options = append(options, option{
				label: cmp.Or(t.Title, t.ThreadID), detail: t.UpdatedAt.Local().Format("2006-01-02 15:04 ") + string(t.Activity), current: t.ThreadID == current,
				choose: func(m *model) tea.Cmd { return resume(m, t.ThreadID) },
			})
		}
		return options, err
	})
}

// leave asks what is to become of a running turn.
func (m *model) leave(string) tea.Cmd {
	if !m.running() || m.state.OtherClients > 0 {
		return m.quit()
	}
	m.picker = newPicker("A turn is running", []option{
		{label: "Let it go on", detail: "approvals wait until you attach again", choose: (*model).quit},
		{label: "Stop it", choose: func(m *model) tea.Cmd {
			m.stopsTurn = true
			return m.quit()
		}},
	})
	return nil
}
