// Package chat is a conversation in a terminal. It is a client of the editor protocol like any other.
//
// What has happened is printed by package console, into the terminal's own scrollback. Only the few
// lines below that are redrawn: the prompt, whatever it offers, and a status line.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	tea "charm.land/bubbletea/v2"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/console"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// Options say how a conversation begins.
type Options struct {
	Sidecar client.Options
	// Resume is a thread's id or "last". Without it, a thread is started.
	Resume   string
	Settings thread.Update
	// Worktree starts the thread in a checkout of its own.
	Worktree bool
	// First, if set, is sent at once.
	First []thread.Input
}

// A link is what the program's commands work with, each in a goroutine of its own.
// The model never uses its console, which waits for the program.
type link struct {
	ctx     context.Context
	sidecar *client.Editor
	console *console.Console
	program *tea.Program
	// width is the terminal's.
	width atomic.Int32
}

// Run holds the conversation until the user leaves it, or ctx ends. A turn may go on after that.
func Run(ctx context.Context, options Options) error {
	working, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	l := &link{ctx: working}
	l.width.Store(defaultWidth)
	m := newModel(l, options)
	l.program = tea.NewProgram(m, tea.WithContext(working), tea.WithoutSignalHandler())
	l.console = console.NewSession(&scrollback{link: l}, func() int { return int(l.width.Load()) })

	sidecar := options.Sidecar
	sidecar.Questions = true
	sidecar.StayBehind, sidecar.Notified, sidecar.Approve, sidecar.Stderr = true, l.notified, l.approve, logLines{l}
	var err error
	if l.sidecar, err = client.Start(ctx, sidecar); err != nil {
		return err
	}
	go func() {
		select {
		case <-l.sidecar.Conn().Done():
			l.program.Send(fatal{errors.New("the sidecar has stopped")})
		case <-ctx.Done():
			l.program.Send(update((*model).quit))
		}
	}()
	_, err = l.program.Run()
	cancel()
	l.farewell(os.Stdout, m)
	return cmp.Or(l.sidecar.Close(), m.failure, err)
}

// farewell closes a thread that has no turn, and says what goes on.
func (l *link) farewell(out io.Writer, m *model) {
	if m.state.ThreadID == "" {
		return
	}
	params, plain := wire.ThreadParams{ThreadID: m.state.ThreadID}, console.New(out)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), closeWait)
	defer cancel()
	if m.state.OtherClients > 0 || m.running() && !m.stopsTurn {
		plain.Note("The thread goes on. To join it again: agent-sidecar attach " + params.ThreadID)
		return
	}
	if list, err := rpc.Call(ctx, l.sidecar.Conn(), wire.TerminalList, params); err == nil {
		plain.Quitting(list.Terminals)
	}
	_, _ = rpc.Call(ctx, l.sidecar.Conn(), wire.ThreadClose, params) // if this fails, the sidecar's end closes it
	if m.state.Title != "" {
		plain.Note("To go on with this thread: agent-sidecar attach " + params.ThreadID)
	}
}

func (l *link) notified(method string, params []byte, event thread.Event) {
	l.console.Show(method, params, event)
	if _, isDelta := event.(thread.ItemDelta); event != nil && !isDelta {
		l.program.Send(event)
	}
}

// An action runs outside the model, and returns a message for it or nil.
type action func() (tea.Msg, error)

// do returns the command that runs an action, and shows its error.
func (l *link) do(act action) tea.Cmd {
	return func() tea.Msg {
		msg, err := act()
		if err != nil && l.ctx.Err() == nil {
			l.console.Error(err)
		}
		return msg
	}
}

// show returns the command that prints the client's own text.
func (l *link) show(format string, args ...any) tea.Cmd {
	return func() tea.Msg {
		l.console.Text(fmt.Sprintf(format, args...))
		return nil
	}
}

func call[P, R any](l *link, method wire.Request[P, R], params P) (R, error) {
	return rpc.Call(l.ctx, l.sidecar.Conn(), method, params)
}

// request returns the command that makes a request whose outcome comes as events.
func request[P, R any](l *link, method wire.Request[P, R], params P) tea.Cmd {
	return l.do(func() (tea.Msg, error) {
		_, err := call(l, method, params)
		return nil, err
	})
}

// logLines shows the sidecar's errors, which would otherwise be written across the prompt.
type logLines struct{ *link }

func (l logLines) Write(data []byte) (int, error) {
	l.console.Note(string(data))
	return len(data), nil
}
