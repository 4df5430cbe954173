package rollout

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/thread"
)

// Fork copies a thread, open or not, up to the end of a turn or, for "", whole.
// It returns the id of the copy.
func (s Store) Fork(id, turnID string) (string, error) {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	newID := hex.EncodeToString(random[:])
	return newID, s.copyTo(newID, id, turnID)
}

func (s Store) copyTo(newID, id, turnID string) error {
	header, err := s.header(id)
	if err != nil {
		return err
	}
	r, err := s.read(id)
	if err != nil {
		return err
	}
	defer r.close()
	start, end, err := r.extent(turnID)
	if err != nil {
		return err
	}

	// The copy is made aside, so that a failure leaves no half of a thread.
	staging, err := os.MkdirTemp(s.root, ".fork-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	header.ThreadID, header.ForkedFrom, header.Format = newID, id, max(header.Format, r.format)
	header.Title = titleOfFork(header.Title)
	log := Store{root: staging}.Create(header)
	err = log.adopt(io.NewSectionReader(r.file, start, end-start))
	if running := r.unendedTurn(end); err == nil && running != "" && isOpen(filepath.Join(s.root, id)) {
		outcome := thread.Outcome{Status: thread.Interrupted, Error: "this fork was made while the turn ran; it goes on in the original thread"}
		err = cmp.Or(log.Append(Record{Type: TurnEnded, TurnID: running, Outcome: &outcome}), log.Sync())
	}
	if err == nil {
		err = linkBlobs(filepath.Join(s.root, id), log.dir)
	}
	if err = cmp.Or(err, log.Close()); err != nil {
		return fmt.Errorf("forking thread %s: %w", id, err)
	}
	return cmp.Or(os.Rename(log.dir, filepath.Join(s.root, newID)), durable.SyncDir(s.root))
}

func titleOfFork(title string) string {
	const suffix = " (fork)"
	if title == "" {
		return ""
	}
	runes := []rune(title)
	return string(runes[:min(len(runes), maxTitle-len(suffix))]) + suffix
}

// unendedTurn returns the thread's latest turn if that lies before end and has no outcome.
func (r *reader) unendedTurn(end int64) string {
	for l := range r.live() {
		if l.kind == TurnStarted && l.end <= end {
			return l.turnID
		} else if l.kind == TurnStarted || l.kind == TurnEnded {
			break
		}
	}
	return ""
}

// adopt begins a log, which nobody else has yet, with another's records.
func (l *Log) adopt(records io.Reader) error {
	if err := cmp.Or(l.encodeLocked(&Record{Type: Began, Header: &l.header}), l.flushLocked()); err != nil {
		return err
	}
	if _, err := io.Copy(l.file, records); err != nil {
		return err
	}
	l.unwritten.WriteByte('\n')
	// The copied records may hold earlier titles.
	return cmp.Or(l.Append(Record{Type: Renamed, Title: l.header.Title}), l.Sync())
}

// extent finds the lines after the header, up to the start of the turn after turnID.
func (r *reader) extent(turnID string) (start, end int64, err error) {
	found, past := false, false
	for l := range r.forward() {
		if l.kind == Began {
			start, end = l.end, l.end
			continue
		}
		// A later rewind into the turn decides how it ends.
		if past = past && (l.kind != Rewound || l.turnID != turnID) || l.kind == TurnStarted && found; !past {
			found, end = found || turnID != "" && l.turnID == turnID, l.end
		}
	}
	if r.err == nil && turnID != "" && !found {
		return 0, 0, noTurn(turnID)
	}
	return min(start+1, end), end, r.err
}

func noTurn(turnID string) error {
	return thread.Errorf(thread.NotFound, "this thread has no turn %q", turnID)
}

func linkBlobs(from, to string) error {
	from, to = filepath.Join(from, blobsFolder), filepath.Join(to, blobsFolder)
	blobs, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = cmp.Or(err, os.Mkdir(to, 0o700))
	for _, blob := range blobs {
		err = cmp.Or(err, os.Link(filepath.Join(from, blob.Name()), filepath.Join(to, blob.Name())))
	}
	return cmp.Or(err, durable.SyncDir(to), durable.SyncDir(filepath.Dir(to)))
}
