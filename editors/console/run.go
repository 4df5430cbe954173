package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"agent-sidecar/editors/client"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A Run takes a sidecar through one turn, and shows it.
type Run struct {
	// Sidecar says how to start it. Its Stderr shows the turn unless Stdout does.
	Sidecar client.Options
	// Stdout shows the turn if it is a terminal, and otherwise gets only the answer.
	Stdout io.Writer
	// JSON sends Stdout each notification instead.
	JSON bool
	// Approve is ask, all or none. Empty means ask in a terminal, and otherwise none.
	Approve string
	// Resume is as for [OpenThread].
	Resume string
	// Retry takes up that thread's failed turn, in place of sending a message.
	Retry bool
	// Worktree starts the thread in a checkout of its own.
	Worktree bool
	// Start, if set, runs the turn, in place of a message.
	Start func(ctx context.Context, editor *client.Editor, threadID string) (thread.Outcome, error)
	// Completed, if set, gets each item as it ends.
	Completed func(thread.Item)

	declined atomic.Bool
	view     *Console
}

// Declined reports whether an approval was declined without asking.
func (r *Run) Declined() bool { return r.declined.Load() }

// Turn runs the turn that request returns. That may wait for input, so it is
// called once the options are known to be usable.
func (r *Run) Turn(ctx context.Context, request func() (wire.TurnStartParams, error)) (thread.Outcome, error) {
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	stdout := &resultWriter{w: r.Stdout, failed: interrupt}
	options, err := r.clientOptions(stdout)
	if err != nil {
		return thread.Outcome{}, err
	}
	turn, err := request()
	if err != nil {
		return thread.Outcome{}, err
	}
	outcome, err := r.runTurn(ctx, options, turn)
	if stdout.err != nil {
		return thread.Outcome{}, stdout.err
	}
	return outcome, err
}

// A resultWriter is stdout. Once that fails, nobody will get the turn's result.
type resultWriter struct {
	w      io.Writer
	failed func()
	err    error
}

func (r *resultWriter) Write(data []byte) (n int, err error) {
	if n, err = r.w.Write(data); err != nil {
		r.err = err
		r.failed()
	}
	return n, err
}

// clientOptions says how the turn is shown and how its approvals are answered.
func (r *Run) clientOptions(stdout *resultWriter) (options client.Options, err error) {
	options = r.Sidecar
	options.OwnTurnsOnly = true
	screen := r.Stdout
	if r.JSON || !IsTerminal(r.Stdout) {
		screen = options.Stderr
	}
	view := New(screen)
	r.view = view
	view.closing, view.retries, view.hasMessage = true, r.Start == nil, r.Retry
	options.Notified = view.Show
	if r.JSON {
		options.Notified = func(method string, params []byte, _ thread.Event) {
			fmt.Fprintf(stdout, "{\"method\":%q,\"params\":%s}\n", method, termtext.VisibleJSON(string(params)))
		}
	} else if !IsTerminal(r.Stdout) {
		view.Answer = stdout
	}
	if show := options.Notified; r.Completed != nil {
		options.Notified = func(method string, params []byte, event thread.Event) {
			if completed, ok := event.(thread.ItemCompleted); ok {
				r.Completed(completed.Item)
			}
			show(method, params, event)
		}
	}
	options.Approve, options.Questions, err = approver(r.Approve, view, screen, &r.declined)
	return options, err
}

func approver(how string, view *Console, screen io.Writer, declined *atomic.Bool) (_ func(context.Context, thread.Approval) thread.Answer, asksUser bool, _ error) {
	if (how == "" || how == "ask") && IsTerminal(screen) {
		if keyboard, err := OpenKeyboard(); err == nil {
			return func(ctx context.Context, approval thread.Approval) thread.Answer {
				return view.Ask(ctx, keyboard, approval)
			}, true, nil
		}
	}
	if how == "ask" {
		return nil, false, errors.New("--approve ask needs a terminal; use --approve all or --approve none")
	}
	return func(_ context.Context, approval thread.Approval) thread.Answer {
		if approval.Kind == thread.TrustApproval {
			view.Decided(approval, "Left as it is: only a person can trust this. Run agent-sidecar trust.")
			return thread.Answer{Decision: thread.Cancel}
		} else if how == "all" {
			view.Decided(approval, "Accepted, by --approve all.")
			return thread.Answer{Decision: thread.Accept}
		}
		declined.Store(true)
		view.Decided(approval, "Declined, by --approve none, which is the default without a terminal.")
		return thread.Answer{Decision: thread.Decline, Feedback: "This run is unattended, so nothing that needs approval can be done."}
	}, false, nil
}

func (r *Run) runTurn(ctx context.Context, options client.Options, turn wire.TurnStartParams) (_ thread.Outcome, err error) {
	editor, err := client.Start(ctx, options)
	if err != nil {
		return thread.Outcome{}, err
	}
	defer func() {
		if exit := editor.Close(); exit != nil {
			err = exit // a crash is the cause of any other error
		}
	}()
	if turn.ThreadID, err = r.open(ctx, editor.Conn(), turn.Settings); err != nil {
		return thread.Outcome{}, err
	}
	if r.Worktree {
		turn.Settings = thread.Update{} // they would select the user's own folder again
	}
	if !r.JSON {
		defer r.sayWhatEnds(ctx, editor.Conn(), turn.ThreadID)
	}
	if r.Start != nil {
		return r.Start(ctx, editor, turn.ThreadID)
	} else if r.Retry {
		return editor.RetryTurn(ctx, retryOf(turn))
	}
	return editor.RunTurn(ctx, turn)
}

// open gives a stored thread the settings at once, unless a message will bring them.
func (r *Run) open(ctx context.Context, conn *rpc.Conn, settings thread.Update) (id string, err error) {
	if r.Worktree {
		state, err := rpc.Call(ctx, conn, wire.ThreadStart, wire.ThreadStartParams{Settings: settings, Worktree: true})
		return state.ThreadID, err
	}
	if id, err = OpenThread(ctx, conn, r.Resume, settings); err == nil && r.Start != nil && r.Resume != "" && !settings.ChangesNothing() {
		_, err = rpc.Call(ctx, conn, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: id, Settings: settings})
	}
	return id, err
}

func retryOf(turn wire.TurnStartParams) wire.TurnRetryParams {
	return wire.TurnRetryParams{ThreadID: turn.ThreadID, Settings: turn.Settings, Last: turn.Last, Budget: turn.Budget}
}

func (r *Run) sayWhatEnds(ctx context.Context, conn *rpc.Conn, threadID string) {
	if r.view.isShared() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if list, err := rpc.Call(ctx, conn, wire.TerminalList, wire.ThreadParams{ThreadID: threadID}); err == nil {
		r.view.Quitting(list.Terminals)
	}
}

// OpenThread starts a thread if resume is empty. Otherwise it resumes the one
// with that id or, for "last", the latest in the workspace.
func OpenThread(ctx context.Context, conn *rpc.Conn, resume string, settings thread.Update) (id string, err error) {
	if resume == "" {
		state, err := rpc.Call(ctx, conn, wire.ThreadStart, wire.ThreadStartParams{Settings: settings})
		return state.ThreadID, err
	}
	if id, err = FindThread(ctx, conn, resume); err != nil {
		return "", err
	}
	snapshot, err := rpc.Call(ctx, conn, wire.ThreadResume, wire.ThreadParams{ThreadID: id})
	return snapshot.ThreadID, err
}

// FindThread returns name or, for "last", the id of the latest thread in the workspace.
func FindThread(ctx context.Context, conn *rpc.Conn, name string) (string, error) {
	if name != "last" {
		return name, nil
	}
	list, err := rpc.Call(ctx, conn, wire.ThreadList, wire.ThreadListParams{Limit: 1})
	if err != nil || len(list.Threads) == 0 {
		return "", cmp.Or(err, errors.New("this folder has no thread to resume"))
	}
	return list.Threads[0].ThreadID, nil
}
