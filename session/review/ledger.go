package review

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

const logFile = "log.jsonl"

// A Ledger is the stored edits of one thread: a log of JSON lines, and the
// versions of files that it names. It is safe for concurrent use.
type Ledger struct {
	dir      string
	versions *versions

	trimming sync.Mutex // is held through a Trim, and guards trimmed
	trimmed  bool

	mu     sync.Mutex // guards the log's file and the rest
	loaded bool
	log    []record
	// unwritten holds the lines of the last records in log, while the disk has no room for them.
	unwritten []byte
	// ran holds the commands of each turn that has edited nothing so far. Most never do.
	ran map[string][]string
	// heard holds the user's messages in the latest turn since its last record.
	heard record
}

// NewLedger returns the ledger in dir, which is made when there is something to keep.
func NewLedger(dir string) *Ledger {
	return &Ledger{dir: dir, versions: &versions{dir: dir}, ran: map[string][]string{}}
}

func (l *Ledger) logPath() string { return filepath.Join(l.dir, logFile) }

// Record stores a turn's edits and then has commit make them, so that whatever
// is on a disk can be undone even after a crash. Only one may run at a time.
func (l *Ledger) Record(turnID string, origin Origin, set patch.Set, commit func() error) error {
	return l.RecordInDoubt(turnID, origin, set, nil, commit)
}

// RecordInDoubt is Record for edits of which some, by their paths, may not be the agent's.
func (l *Ledger) RecordInDoubt(turnID string, origin Origin, set patch.Set, doubts map[machine.Path]string, commit func() error) error {
	err := l.keep(set, func(edits []storedEdit) error {
		for i, e := range set {
			edits[i].Doubt = doubts[e.Path()]
		}
		return l.append(record{TurnID: turnID, Origin: origin, Edits: edits})
	})
	if err != nil {
		return fmt.Errorf("the edit could not be saved for undo: %w", err)
	}
	if err = commit(); err != nil && !errors.Is(err, machine.ErrUncertain) {
		_ = l.remember(record{TurnID: turnID, Failed: true}) // without it, undo finds nothing to take back
	}
	return err
}

// keep stores the versions in set, and has note put them on record before Trim can take them for unused.
func (l *Ledger) keep(set patch.Set, note func([]storedEdit) error) error {
	unlock, err := l.versions.lock()
	if err != nil {
		return err
	}
	defer unlock()
	edits := make([]storedEdit, len(set))
	for i, e := range set {
		edits[i] = storedEditOf(e)
	}
	if err := l.versions.keepAll(set, edits, l.latestAt); err != nil {
		return err
	}
	return note(edits)
}

// latestAt returns the last version on record of a file with that path, if there is one.
func (l *Ledger) latestAt(path machine.Path) machine.Sum {
	log, _ := l.written() // it only saves room
	for _, r := range slices.Backward(log) {
		if i := slices.IndexFunc(r.Edits, func(e storedEdit) bool { return e.NewPath == path }); i >= 0 {
			return r.Edits[i].After
		}
	}
	return ""
}

// Heard notes where in a turn a message of the user's came, for a rewind to it.
func (l *Ledger) Heard(turnID, itemID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heard.TurnID != turnID {
		l.heard = record{TurnID: turnID}
	}
	l.heard.Messages = append(l.heard.Messages, itemID)
}

// Ran notes something that a turn did and that undo cannot take back.
func (l *Ledger) Ran(turnID, command string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ran[turnID] = append(l.ran[turnID], patch.Clip(command, 200))
	if slices.ContainsFunc(l.log, func(r record) bool { return r.TurnID == turnID }) {
		_ = l.appendLocked(record{TurnID: turnID}, true)
	}
}

func (l *Ledger) append(r record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appendLocked(r, false)
}

// remember is append for something that has happened already. After an error,
// the record still counts, and is written with the next one.
func (l *Ledger) remember(r record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appendLocked(r, true)
}

func (l *Ledger) appendLocked(r record, happened bool) error {
	if err := l.loadLocked(); err != nil {
		return err
	}
	r.Version, r.At, r.Commands = ledgerVersion, time.Now().UTC(), l.ran[r.TurnID]
	if r.TurnID == l.heard.TurnID {
		r.Messages = l.heard.Messages
	}
	line, err := json.Marshal(r, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	// The newline comes first too, so that a line torn by a crash spoils no other.
	lines := slices.Concat(l.unwritten, []byte("\n"), line, []byte("\n"))
	switch err = durable.Append(l.logPath(), lines); {
	case err == nil:
		l.unwritten = nil
	case happened:
		l.unwritten = lines
	default:
		return err
	}
	l.log = append(l.log, r)
	delete(l.ran, r.TurnID)
	if len(r.Messages) > 0 {
		l.heard = record{}
	}
	return err
}

func (l *Ledger) loadLocked() error {
	if l.loaded {
		return nil
	}
	data, err := os.ReadFile(l.logPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var log []record
	for line := range bytes.Lines(data) {
		var r record
		err := json.Unmarshal(line, &r)
		if r.Version > ledgerVersion {
			return fmt.Errorf("%s was written by a later version of agent-sidecar", l.logPath())
		}
		if err == nil { // a torn record was never acted on
			log = append(log, r)
		}
	}
	l.log, l.loaded = log, true
	return nil
}

// written returns the log as it is stored, for reading only.
func (l *Ledger) written() ([]record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.loadLocked()
	return slices.Clip(l.log), err
}

// records returns the log less the edits that failed, and with each split-off part of a turn as a turn.
func (l *Ledger) records() ([]record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.loadLocked(); err != nil {
		return nil, err
	}
	records := slices.Clone(l.log)
	for i, r := range records {
		if len(r.Edits) > 0 && failed(l.log, i) {
			records[i].Edits = nil
		}
	}
	for turnID, commands := range l.ran {
		records = append(records, record{TurnID: turnID, Commands: commands})
	}
	markUnfinished(records)
	closeRecoveredGaps(records)
	splitTurns(records)
	return records, nil
}

func byTurn(records []record) map[string][]record {
	turns := map[string][]record{}
	for _, r := range records {
		turns[r.TurnID] = append(turns[r.TurnID], r)
	}
	return turns
}

// Untold returns, once, what the user has taken back since the model last heard.
func (l *Ledger) Untold() (notes []string) {
	l.mu.Lock()
	_ = l.loadLocked() // an edit or a review would report it
	for i := len(l.log) - 1; i >= 0 && !l.log[i].Told; i-- {
		if note := l.log[i].Note; note != "" {
			notes = append(notes, note)
		}
	}
	l.mu.Unlock()
	if len(notes) > 0 {
		_ = l.remember(record{Told: true}) // at worst the model hears it twice
	}
	slices.Reverse(notes)
	return notes
}
