package chat

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/thread"
)

const (
	defaultWidth, defaultHeight = 80, 24
	// closeWait bounds the closing of a thread as the user leaves.
	closeWait = 20 * time.Second
)

// A model is all that is drawn below the scrollback. Only the program's loop touches it.
type model struct {
	*link
	options       Options
	width, height int
	unfinished    string

	state thread.State
	// since is when the running turn began, or when this client joined it.
	since    time.Time
	ticking  bool
	commands []thread.Item // the latest, oldest first

	prompt  prompt
	history history
	menu    menu
	outbox  []*message
	// Keys go to the first of these that is there, and otherwise to the prompt.
	picker    *picker
	questions questions
	keyboard  *keyboard

	hint      string // stands in for the status line until the next key
	stopsTurn bool   // the user has chosen to end the turn as they leave
	done      bool
	failure   error
}

// An update is a change that a command makes to the model when it has its result.
type update func(*model) tea.Cmd

// fatal ends the conversation.
type fatal struct{ error }

// tick redraws the time that a turn has taken.
type tick struct{}

func newModel(l *link, options Options) *model {
	return &model{link: l, options: options, width: defaultWidth, height: defaultHeight}
}

func (m *model) Init() tea.Cmd {
	if len(m.options.First) > 0 {
		m.outbox = []*message{{input: m.options.First, text: thread.Draft(m.options.First)}}
	}
	return m.openFirst(m.options)
}

func (m *model) running() bool { return m.state.ActiveTurnID != "" }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	cmd := m.handle(msg)
	if m.running() && !m.ticking {
		m.ticking = true
		cmd = tea.Batch(cmd, tea.Tick(time.Second, func(time.Time) tea.Msg { return tick{} }))
	}
	return m, cmd
}

func (m *model) handle(msg tea.Msg) tea.Cmd {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		if msg.Width > 0 && msg.Height > 0 {
			m.width, m.height = msg.Width, msg.Height
			m.link.width.Store(int32(msg.Width)) //nolint:gosec // a terminal's size has 16 bits
		}
	case tea.KeyPressMsg:
		return m.press(msg)
	case tea.PasteMsg:
		return m.paste(msg.Content)
	case unfinishedLine:
		m.unfinished = string(msg)
	case tick:
		m.ticking = false
	case update:
		return msg(m)
	case fatal:
		m.failure = msg.error
		return m.quit()
	case thread.Event:
		return m.hear(msg)
	}
	return nil
}

func (m *model) quit() tea.Cmd {
	m.done = true
	return tea.Quit
}

// keptCommands is how many of the latest commands /output offers.
const keptCommands = 20

func (m *model) hear(event thread.Event) tea.Cmd {
	switch e := event.(type) {
	case thread.StateChanged:
		if e.ThreadID == m.state.ThreadID {
			m.setState(e.State)
		}
	case thread.ItemStarted:
		m.delivered(e.Item)
	case thread.ItemCompleted:
		m.noteCommand(e.Item)
	case thread.TurnCompleted:
		m.takeBackUnread(e.TurnID)
	case thread.TerminalOutput:
		m.keyboard.hear(e)
	case thread.TerminalClosed:
		if m.keyboard != nil && m.keyboard.terminal.TerminalID == e.TerminalID {
			m.stopTyping()
		}
	case thread.Stale:
		if e.ThreadID == m.state.ThreadID {
			return m.rejoin()
		}
	}
	return nil
}

func (m *model) setState(state thread.State) {
	if state.ActiveTurnID != m.state.ActiveTurnID {
		m.since = time.Now()
	}
	m.state = state
}

func (m *model) noteCommand(item thread.Item) {
	if item.Command != nil {
		m.commands = append(slices.Clone(m.commands[max(len(m.commands)-keptCommands+1, 0):]), item)
	}
}
