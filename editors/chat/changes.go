package chat

import (
	"errors"
	"fmt"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/editors/client"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func (m *model) diff(scope string) tea.Cmd {
	l, params := m.link, wire.ReviewReadParams{ThreadID: m.state.ThreadID, WholeThread: scope == "all"}
	return l.do(func() (tea.Msg, error) {
		if scope != "" && scope != "all" {
			return nil, errors.New("use it as /diff, or as /diff all")
		}
		review, err := call(l, wire.ReviewRead, params)
		if err != nil && !client.Refused(err, thread.NotFound) {
			return nil, err
		} else if len(review.Changes)+len(review.Layout) == 0 {
			l.console.Text("There are no changes.")
		}
		l.console.Review(review)
		return nil, nil
	})
}

func (m *model) undo(string) tea.Cmd {
	return m.undoWith(wire.TurnUndoParams{ThreadID: m.state.ThreadID})
}

// undoWith offers the earlier version of each file that is left in conflict. The summary comes as an item.
func (l *link) undoWith(params wire.TurnUndoParams) tea.Cmd {
	return l.do(func() (tea.Msg, error) {
		undo, err := call(l, wire.TurnUndo, params)
		if len(undo.Conflicts) == 0 {
			return nil, err
		}
		options := []option{{label: "Leave them as they are", choose: func(*model) tea.Cmd { return nil }}}
		offer := func(label, detail string, files ...thread.FileRef) {
			options = append(options, option{label: label, detail: detail, dangerous: true, choose: func(*model) tea.Cmd {
				return l.undoWith(wire.TurnUndoParams{ThreadID: params.ThreadID, TurnID: undo.TurnID, Overwrite: files})
			}})
		}
		files := undo.InConflict()
		if len(files) > 1 {
			offer(fmt.Sprintf("Overwrite all %d", len(files)), "with their earlier versions", files...)
		}
		for _, file := range files {
			offer("Overwrite "+string(file.URI), "on "+file.EnvironmentID+", with its earlier version", file)
		}
		return l.offer("Some files have changed since", func() ([]option, error) { return options, nil })(), nil
	})
}

func (m *model) redo(string) tea.Cmd { return request(m.link, wire.TurnRedo, m.thread()) }

func (m *model) rewind(string) tea.Cmd {
	l, threadID := m.link, m.state.ThreadID
	return l.offer("Go back to before", func() (options []option, _ error) {
		messages, err := client.Messages(l.ctx, l.sidecar.Conn(), threadID)
		for _, item := range messages {
			options = append(options, option{label: item.Gist(), choose: func(*model) tea.Cmd { return l.rewindTo(threadID, item.ID) }})
		}
		return options, err
	})
}

func (l *link) rewindTo(threadID, itemID string) tea.Cmd {
	return l.do(func() (tea.Msg, error) {
		rewound, err := call(l, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: threadID, ItemID: itemID})
		if client.Refused(err, thread.Conflicted) { // an item has said why
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return update(func(m *model) tea.Cmd {
			m.restore(thread.Draft(rewound.Input))
			return nil
		}), nil
	})
}
