package chat

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A command is what the user can type after a slash.
type command struct {
	name, argument, help string
	run                  func(m *model, argument string) tea.Cmd
}

func commands() []command {
	return []command{
		{"/model", "[NAME]", "choose the model", (*model).pickModel},
		{"/effort", "[LEVEL]", "choose how hard it reasons", (*model).pickEffort},
		{"/mode", "", "act, or only plan", (*model).pickMode},
		{"/permissions", "", "choose the sandbox, and when you are asked", (*model).pickPermissions},
		{"/machines", "", "choose where it works", (*model).pickMachine},
		{"/diff", "[all]", "show the changes of the latest turn, or of all", (*model).diff},
		{"/undo", "", "take back the latest turn's changes", (*model).undo},
		{"/redo", "", "bring back what was undone", (*model).redo},
		{"/rewind", "", "go back to before one of your messages", (*model).rewind},
		{"/review", "[base BRANCH]", "look for faults in uncommitted work; also: commit SHA", (*model).review},
		{"/worktree", "", "start a thread in a checkout of its own; there, bring its changes back", (*model).worktree},
		{"/retry", "", "take up a turn that failed or was stopped", (*model).retry},
		{"/execute", "", "carry out the plan", (*model).execute},
		{"/compact", "", "summarise the conversation to make room", (*model).compact},
		{"/type", "", "type into a running command, or end it", (*model).pickTerminal},
		{"/output", "", "show all that a command has printed", (*model).pickOutput},
		{"/forward", "ID:PORT", "bring a machine's port to this one", (*model).forward},
		{"/mcp", "[NAME]", "show the MCP servers, or sign in to one", (*model).pickServer},
		{"/new", "", "start a new thread", (*model).newThread},
		{"/resume", "[THREAD]", "go on with another thread", (*model).pickThread},
		{"/rename", "TITLE", "give the thread a title", (*model).rename},
		{"/help", "", "list the commands and keys", (*model).help},
		{"/quit", "", "leave", (*model).leave},
	}
}

// A path such as /etc/hosts is no command.
var commandLine = lazy.Regexp(`(?s)^(/\pL[^\s/]*)(?:\s+(.*))?$`)

func parseCommand(text string) (name, argument string, ok bool) {
	parts := commandLine().FindStringSubmatch(strings.TrimRight(text, " \n"))
	if parts == nil {
		return "", "", false
	}
	return parts[1], parts[2], true
}

func (m *model) run(name, argument, typed string) tea.Cmd {
	if usual, known := map[string]string{"/clear": "/new", "/exit": "/quit"}[name]; known {
		name = usual
	}
	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	switch {
	case i < 0:
		return m.sendCommand(name, typed)
	case argument != "" && all[i].argument == "", argument == "" && all[i].argument != "" && all[i].argument[0] != '[':
		m.hint = "Use it as: " + name + " " + all[i].argument
	case m.state.ThreadID == "" && name != "/quit":
		m.hint = "The thread is still being opened."
	default:
		echo := m.do(func() (tea.Msg, error) {
			m.console.Typed(typed)
			return nil, nil
		})
		return tea.Batch(tea.Sequence(echo, all[i].run(m, argument)), m.questions.focus())
	}
	m.prompt.set(typed)
	return nil
}

// sendCommand sends a command that is not ours, if the sidecar knows it.
func (m *model) sendCommand(name, typed string) tea.Cmd {
	ctx, l, threadID := m.ctx, m.link, m.state.ThreadID
	return func() tea.Msg {
		known := slices.ContainsFunc(l.commands(ctx, threadID), func(c thread.SlashCommand) bool { return "/"+c.Name == name })
		return update(func(m *model) tea.Cmd {
			if known || threadID == "" { // the sidecar will say if it is none
				return m.send(typed)
			}
			m.hint = "There is no " + name + ". To send this as it is, put a space before it."
			m.restore(typed)
			return nil
		})
	}
}

const keyHelp = `Enter       send; during a turn, steer it
Ctrl-J      a new line; so do Alt-Enter, and \ before Enter
Up, Down    earlier messages
@ $ /       complete a file, a skill or a command; Tab takes it
Tab         go between the prompt and an open question
Esc         stop the turn
Shift-Tab   plan mode, and back
Ctrl-T      type into a running command
Ctrl-D      leave; a running turn can go on`

func (m *model) help(string) tea.Cmd {
	var text strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&text, "%-21s %s\n", c.name+" "+c.argument, c.help)
	}
	return m.show("%s\n%s", text.String(), keyHelp)
}

func (m *model) retry(string) tea.Cmd {
	return request(m.link, wire.TurnRetry, wire.TurnRetryParams{ThreadID: m.state.ThreadID})
}

func (m *model) execute(string) tea.Cmd { return request(m.link, wire.PlanExecute, m.thread()) }
func (m *model) compact(string) tea.Cmd { return request(m.link, wire.ThreadCompact, m.thread()) }

func (m *model) review(target string) tea.Cmd {
	return request(m.link, wire.CodeReview, wire.CodeReviewParams{ThreadID: m.state.ThreadID, Command: target})
}

func (m *model) rename(title string) tea.Cmd {
	return request(m.link, wire.ThreadRename, wire.ThreadRenameParams{ThreadID: m.state.ThreadID, Title: title})
}

func (m *model) forward(target string) tea.Cmd {
	l, params := m.link, wire.PortParams{ThreadID: m.state.ThreadID}
	return l.do(func() (tea.Msg, error) {
		id, number, _ := strings.Cut(target, ":")
		port, err := strconv.Atoi(number)
		if err != nil {
			return nil, errors.New("name a machine and its port, as in /forward devbox:3000")
		}
		params.EnvironmentID, params.Port = id, port
		var forward thread.Forward
		if forward, err = call(l, wire.PortForward, params); err == nil {
			l.console.Text(forward.Describe())
		}
		return nil, err
	})
}

func (m *model) pickOutput(string) tea.Cmd {
	var options []option
	l := m.link
	for _, item := range slices.Backward(m.commands) {
		options = append(options, option{label: item.Command.Line, detail: item.EnvironmentID, choose: func(*model) tea.Cmd {
			return func() tea.Msg {
				l.console.Output(item)
				return nil
			}
		}})
	}
	return l.offer("Show the output of", func() ([]option, error) { return options, nil })
}
