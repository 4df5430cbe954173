package terminal

import (
	"bytes"
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

// Attach sends one client a terminal's recent output, and from then on all of it.
func (tb *Table) Attach(id int, client *feed.Subscription) error {
	return tb.watch(id, func(t *Terminal) {
		t.output = thread.TerminalOutput{ThreadID: tb.threadID, TerminalID: id}
		if !slices.Contains(t.watchers, client) {
			t.watchers = append(t.watchers, client)
		}
		t.showLocked(t.whole.Recent(), client)
	})
}

// Detach undoes Attach.
func (tb *Table) Detach(id int, client *feed.Subscription) error {
	return tb.watch(id, func(t *Terminal) {
		t.watchers = slices.DeleteFunc(t.watchers, func(other *feed.Subscription) bool { return other == client })
	})
}

func (tb *Table) watch(id int, change func(*Terminal)) error {
	t, err := tb.Live(id)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if isClosed(t.closed) {
		return errGone(id)
	}
	change(t)
	return nil
}

func (t *Terminal) showLocked(raw []byte, clients ...*feed.Subscription) {
	if len(raw) == 0 || len(clients) == 0 {
		return
	}
	output := t.output
	if output.Data = bytes.Clone(raw); !t.TTY { // a terminal would have returned the carriage
		output.Data = bytes.ReplaceAll(raw, []byte("\n"), []byte("\r\n"))
	}
	for _, client := range clients {
		client.Send(output)
	}
}
