package chat

import (
	"context"
	"slices"
	"strings"
	"sync"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// shownOutput is how much of a command's latest output is kept to draw its last lines from.
const shownOutput = 16 << 10

// A keyboard passes the user's keys to a running command, and shows its last lines as
// text. The command never writes to the user's terminal, so it cannot leave that in a bad state.
type keyboard struct {
	terminal thread.Terminal
	raw      []byte
	stop     context.CancelFunc

	mu     sync.Mutex
	unsent []byte        // guarded by mu
	typed  chan struct{} // holds a token when there is more
}

func (m *model) pickTerminal(string) tea.Cmd {
	l, params := m.link, m.thread()
	return l.offer("Running commands", func() (options []option, _ error) {
		list, err := call(l, wire.TerminalList, params)
		var endings []option
		for _, t := range slices.Backward(list.Terminals) {
			verb := "Type into "
			if !t.TTY {
				verb = "Watch "
			}
			options = append(options, option{label: verb + t.Command, detail: t.EnvironmentID, choose: func(m *model) tea.Cmd { return m.startTyping(t) }})
			endings = append(endings, option{label: "End " + t.Command, detail: t.EnvironmentID, dangerous: true, choose: func(*model) tea.Cmd {
				return request(l, wire.TerminalKill, wire.TerminalParams{ThreadID: params.ThreadID, TerminalID: t.TerminalID})
			}})
		}
		return append(options, endings...), err
	})
}

func (m *model) startTyping(t thread.Terminal) tea.Cmd {
	ctx, stop := context.WithCancel(m.ctx)
	l, k := m.link, &keyboard{terminal: t, stop: stop, typed: make(chan struct{}, 1)}
	params := wire.TerminalParams{ThreadID: m.state.ThreadID, TerminalID: t.TerminalID}
	size := machine.Size{Rows: uint16(m.height), Cols: uint16(max(m.width-len(outputGutter), 1))} //nolint:gosec // as the terminal gave them
	m.keyboard = k
	return l.do(func() (tea.Msg, error) {
		_, err := call(l, wire.TerminalAttach, params)
		if err == nil && t.TTY {
			_, err = call(l, wire.TerminalResize, wire.TerminalResizeParams{TerminalParams: params, Size: size})
		}
		if err == nil {
			err = k.pass(ctx, l, params)
		}
		_, _ = call(l, wire.TerminalDetach, params) // it may have closed
		return update(func(m *model) tea.Cmd {
			if m.keyboard == k {
				m.stopTyping()
			}
			return nil
		}), err
	})
}

// pass sends the keys in order, until ctx ends.
func (k *keyboard) pass(ctx context.Context, l *link, params wire.TerminalParams) (err error) {
	for err == nil && ctx.Err() == nil {
		select {
		case <-k.typed:
		case <-ctx.Done():
		}
		k.mu.Lock()
		data := k.unsent
		k.unsent = nil
		k.mu.Unlock()
		if len(data) > 0 {
			_, err = call(l, wire.TerminalWrite, wire.TerminalWriteParams{TerminalParams: params, Data: data})
		}
	}
	return err
}

func (m *model) stopTyping() {
	if m.keyboard != nil {
		m.keyboard.stop()
		m.keyboard = nil
	}
}

func (k *keyboard) send(text string) {
	if !k.terminal.TTY && text != "\x03" { // without a terminal it takes only Ctrl-C
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unsent = append(k.unsent, text...)
	select {
	case k.typed <- struct{}{}:
	default:
	}
}

func (m *model) typeIntoCommand(key tea.KeyPressMsg) tea.Cmd {
	name := key.String()
	if name == "ctrl+]" || name == "ctrl+t" {
		m.stopTyping()
		return nil
	}
	special := map[string]string{
		"enter": "\r", "tab": "\t", "backspace": "\x7f", "esc": "\x1b", "delete": "\x1b[3~",
		"up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D", "home": "\x1b[H", "end": "\x1b[F",
	}
	if key.Mod == tea.ModCtrl && key.Code >= 'a' && key.Code <= 'z' {
		m.keyboard.send(string(key.Code - 'a' + 1))
	} else {
		m.keyboard.send(special[name] + key.Text)
	}
	return nil
}

func (k *keyboard) hear(output thread.TerminalOutput) {
	if k != nil && k.terminal.TerminalID == output.TerminalID {
		k.raw = append(k.raw, output.Data...)
		k.raw = k.raw[max(len(k.raw)-shownOutput, 0):]
	}
}

// lastLines returns at least one line, which is the one that the command's cursor is on.
func (k *keyboard) lastLines(most int) []string {
	var capture termtext.Capture
	capture.Add(k.raw)
	text, _ := capture.Take(2*shownOutput, false)
	lines := strings.Split(text, "\n")
	return lines[max(len(lines)-most, 0):]
}
