package rollout

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/thread"
)

// A Cut is where a rewind takes a conversation back to.
type Cut struct {
	TurnID string
	// Steering is the message, by item id, unless the whole turn goes.
	Steering string
}

// A Message is one of the user's, and all that a rewind to it takes back.
type Message struct {
	Cut
	Input []thread.Input
	// Since is the time of the first record that goes.
	Since time.Time
	// Turns are its own and the later ones, oldest first.
	Turns []string
}

// live is backward without what rewinds have taken back. That stays in the log, for the audit.
func (r *reader) live() iter.Seq[line] {
	return func(yield func(line) bool) {
		cut, entered := r.cut, false // entered: the scan has come to the turn of the cut
		for l := range r.backward() {
			isBound := l.kind == TurnStarted || l.kind == TurnEnded
			if cut != nil && entered && isBound && l.turnID != cut.TurnID {
				cut = nil // the record at which it should have ended is damaged
			}
			switch {
			case cut == nil && l.kind == Rewound:
				if record := r.decode(l); record != nil {
					cut, entered = &Cut{record.TurnID, record.ItemID}, false
				}
			case cut == nil, l.kind == Shown && l.turnID != cut.TurnID: // an earlier turn's command may have ended here
				if !yield(l) {
					return
				}
			case l.turnID != cut.TurnID:
			case l.kind == TurnStarted, l.kind == Shown && cut.Steering != "" && r.shows(l, cut.Steering):
				cut = nil
			case l.kind == Remembered:
				entered = true
			}
		}
	}
}

func (r *reader) shows(l line, itemID string) bool {
	record := r.decode(l)
	return record != nil && record.Item.ID == itemID
}

// Message finds a message of the user's that is still part of a thread.
func (s Store) Message(id, itemID string) (Message, error) {
	r, err := s.read(id)
	if err != nil {
		return Message{}, err
	}
	defer r.close()
	var m Message
	found, steers := false, false
	kept := map[string]bool{} // of the messages in turns that have been rewound, live yields the lines too
	for l := range r.live() {
		if l.kind != Shown && l.kind != TurnStarted || found && l.turnID != m.TurnID {
			continue
		}
		record := r.decode(l)
		switch {
		case l.kind == TurnStarted:
			m.Turns, kept[l.turnID] = append(m.Turns, l.turnID), true
			if found && !steers && record != nil {
				m.Steering, m.Since = "", record.At
			}
		case record == nil:
		case found:
			steers = true
		case record.Item.ID == itemID && record.Item.Type == thread.UserMessage:
			found, m.Cut, m.Input, m.Since = true, Cut{l.turnID, itemID}, record.Item.Input, record.At
		}
		if found && kept[m.TurnID] {
			slices.Reverse(m.Turns)
			return m, r.err
		}
	}
	return Message{}, cmp.Or(r.err, thread.Errorf(thread.NotFound, "this thread has no message of yours with the id %q", itemID))
}

// OwnTurns returns the turns that ran in a thread, also rewound ones, oldest first. A fork's leave out those of its original.
func (s Store) OwnTurns(id string) (ids []string, _ error) {
	r, err := s.read(id)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var forked time.Time
	for l := range r.forward() {
		if l.kind == Began {
			if record := r.decode(l); record != nil && record.Header.ForkedFrom != "" {
				forked = record.At
			}
		}
		if l.kind != TurnStarted {
			continue
		}
		if !forked.IsZero() {
			if record := r.decode(l); record == nil || record.At.Before(forked) {
				continue
			}
		}
		ids, forked = append(ids, l.turnID), time.Time{}
	}
	return ids, r.err
}

// AllowRewinds raises the log's format, so that an earlier release refuses it and does not
// take what was rewound for part of the conversation. It changes one byte, which no crash can tear.
func (l *Log) AllowRewinds() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.flushLocked(); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(l.dir, logFile), os.O_RDWR, 0) // ours can only append
	if err != nil {
		return unsaved(err)
	}
	defer file.Close()
	head := make([]byte, window)
	n, _ := file.ReadAt(head, 0) // most logs are shorter
	head, _, _ = bytes.Cut(head[:n], []byte("\n"))
	digit := regexp.MustCompile(`"format":\s*([12])\s*[,}]`).FindSubmatchIndex(head)
	if digit == nil {
		return errors.New("the first record of this thread is damaged; fork it, and rewind the fork")
	}
	_, err = file.WriteAt(fmt.Append(nil, rewindFormat), int64(digit[2]))
	if err = cmp.Or(err, durable.Sync(file)); err == nil {
		l.header.Format = rewindFormat
		l.indexLocked()
	}
	return unsaved(err)
}
