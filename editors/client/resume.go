package client

import (
	"bytes"
	"context"
	"sync"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// A delivery passes notifications on in order, and can hold them back without stopping the connection's reader.
type delivery struct {
	// resuming is held through a Resume, so that requests for approval wait too.
	resuming sync.RWMutex

	mu      sync.Mutex // guards the rest, and is held while one is passed on
	holding bool
	held    []func()
}

func (e *Editor) notified(method string, params []byte, event thread.Event) {
	d := &e.delivery
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.options.Notified == nil {
		return
	} else if !d.holding {
		e.options.Notified(method, params, event)
		return
	}
	params = bytes.Clone(params)
	d.held = append(d.held, func() { e.options.Notified(method, params, event) })
}

// Resume opens a thread that this editor does not follow yet. It calls see
// with the snapshot before any of the events and approvals that follow that.
func (e *Editor) Resume(ctx context.Context, threadID string, see func(wire.Snapshot)) error {
	d := &e.delivery
	d.resuming.Lock()
	defer d.resuming.Unlock()
	d.mu.Lock()
	d.holding = true
	d.mu.Unlock()

	snapshot, err := rpc.Call(ctx, e.conn, wire.ThreadResume, wire.ThreadParams{ThreadID: threadID})
	if err == nil {
		see(snapshot)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pass := range d.held {
		pass()
	}
	d.holding, d.held = false, nil
	return err
}

func (d *delivery) awaitResume() {
	d.resuming.RLock()
	defer d.resuming.RUnlock()
}

// Messages returns all that the user has said in a thread, the latest first.
func Messages(ctx context.Context, conn *rpc.Conn, threadID string) (messages []thread.Item, _ error) {
	params := wire.ThreadReadParams{ThreadID: threadID}
	for {
		page, err := rpc.Call(ctx, conn, wire.ThreadRead, params)
		if messages = append(messages, page.Messages()...); err != nil || !page.More {
			return messages, err
		}
		params.Before = page.Turns[0].TurnID
	}
}
