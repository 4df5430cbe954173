package console

import (
	"cmp"
	"context"
	"io"

	"agent-sidecar/editors/client"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// Leave starts a turn, and leaves it running with no client. It returns the thread's id.
func (r *Run) Leave(ctx context.Context, turn wire.TurnStartParams) (threadID string, err error) {
	options, view := r.Sidecar, New(r.Sidecar.Stderr)
	options.StayBehind = true
	options.Notified = func(method string, params []byte, event thread.Event) {
		if _, warns := event.(thread.Warning); warns {
			view.Show(method, params, event)
		}
	}
	editor, err := client.Start(ctx, options)
	if err != nil {
		return "", err
	}
	defer func() { err = cmp.Or(editor.Close(), err) }() // a crash is the cause of any other error
	if turn.ThreadID, err = r.open(ctx, editor.Conn(), turn.Settings); err != nil {
		return "", err
	}
	if r.Worktree {
		turn.Settings = thread.Update{}
	}
	if r.Retry {
		_, err = rpc.Call(ctx, editor.Conn(), wire.TurnRetry, retryOf(turn))
	} else {
		_, err = rpc.Call(ctx, editor.Conn(), wire.TurnStart, turn)
	}
	return turn.ThreadID, err
}

// Follow shows a thread's latest turn as a Run would, and returns how it has ended.
// It answers no approval, and the end of ctx does not stop the turn.
func Follow(ctx context.Context, options client.Options, stdout io.Writer, threadID string) (outcome thread.Outcome, err error) {
	view := New(options.Stderr)
	view.Answer = stdout
	options.Notified = view.Show
	options.Approve = func(asked context.Context, approval thread.Approval) thread.Answer {
		view.Decided(approval, "It waits for an answer from an editor, or from agent-sidecar attach in a terminal.")
		<-asked.Done()
		return thread.Answer{} // it is withdrawn, so this counts for nothing
	}
	editor, err := client.Start(ctx, options)
	if err != nil {
		return outcome, err
	}
	defer func() { err = cmp.Or(editor.Close(), err) }()

	var latest thread.Turn
	if threadID, err = FindThread(ctx, editor.Conn(), threadID); err != nil {
		return outcome, err
	}
	err = editor.Resume(ctx, threadID, func(snapshot wire.Snapshot) {
		if len(snapshot.Turns) == 0 {
			return
		}
		latest = snapshot.Turns[len(snapshot.Turns)-1]
		if view.Replay([]thread.Turn{latest}); latest.Status != thread.Running {
			view.Show("", nil, thread.TurnCompleted{TurnRef: thread.TurnRef{ThreadID: snapshot.ThreadID, TurnID: latest.TurnID}, Outcome: latest.Outcome})
		}
	})
	if err != nil || latest.Status != thread.Running {
		return latest.Outcome, err
	}
	return editor.AwaitTurn(ctx, latest.TurnID)
}
