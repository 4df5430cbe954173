package review

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// ledgerVersion is in every record, and rises when an older program would misread one.
const ledgerVersion = 1

// flushesAtOnce is how many versions are stored side by side, which lets the disk join their flushes.
const flushesAtOnce = 16

// A Ledger is the stored edits of one thread: a log of JSON lines, and each
// version of a file once, named by its sum. It is safe for concurrent use.
type Ledger struct {
	dir string

	mu     sync.Mutex // guards the files and the rest
	loaded bool
	log    []record
	// unwritten holds the lines of the last records in log, while the disk has no room for them.
	unwritten []byte
	// ran holds the commands of each turn that has edited nothing so far. Most never do.
	ran map[string][]string
}

// A record is one line of the log.
type record struct {
	Version int    `json:"version"`
	TurnID  string `json:"turnId,omitzero"`

	// Edits were about to be committed. They count unless the next record for them says Failed.
	Origin Origin       `json:"origin,omitzero"`
	Edits  []storedEdit `json:"edits,omitempty"`
	Failed bool         `json:"failed,omitzero"`

	// Gaps are where a command may have changed more.
	Gaps []thread.Gap `json:"gaps,omitempty"`

	// Commands ran in that turn.
	Commands []string `json:"commands,omitempty"`

	// The user gave a State to some hunks, which Note tells the model.
	State thread.HunkState `json:"state,omitzero"`
	Hunks []storedHunk     `json:"hunks,omitempty"`
	Note  string           `json:"note,omitzero"`
	// Told says that the model has had every Note so far.
	Told bool `json:"told,omitzero"`
}

type storedEdit struct {
	OldPath machine.Path `json:"oldUri,omitzero"`
	NewPath machine.Path `json:"newUri,omitzero"`
	Before  machine.Sum  `json:"before,omitzero"`
	After   machine.Sum  `json:"after,omitzero"`
	Mode    fs.FileMode  `json:"mode,omitzero"`
	NewMode fs.FileMode  `json:"newMode,omitzero"`
	NewDirs int          `json:"newDirs,omitzero"`
}

// A storedHunk names a hunk by its place, as another version may number them differently.
type storedHunk struct {
	EnvironmentID string       `json:"environmentId"`
	Path          machine.Path `json:"uri"`
	Deleted       bool         `json:"deleted,omitzero"`
	// Line is where it starts in the old text, from 1. It is 0 for a move or a whole file.
	Line int `json:"line"`
}

// NewLedger returns the ledger in dir, which is made when there is something to keep.
func NewLedger(dir string) *Ledger { return &Ledger{dir: dir, ran: map[string][]string{}} }

func (l *Ledger) logPath() string { return filepath.Join(l.dir, "log.jsonl") }

func (l *Ledger) versionPath(sum machine.Sum) string { return filepath.Join(l.dir, string(sum)) }

// Record stores a turn's edits and then has commit make them, so that whatever
// is on a disk can be undone even after a crash. Only one may run at a time.
func (l *Ledger) Record(turnID string, origin Origin, set patch.Set, commit func() error) error {
	edits, err := l.keepAll(set)
	if err == nil {
		err = l.append(record{TurnID: turnID, Origin: origin, Edits: edits})
	}
	if err != nil {
		return fmt.Errorf("the edit could not be saved for undo: %w", err)
	}
	if err = commit(); err != nil && !errors.Is(err, machine.ErrUncertain) {
		_ = l.remember(record{TurnID: turnID, Failed: true}) // without it, undo finds nothing to take back
	}
	return err
}

// RecordCheckpoint stores the changes that a turn's command has made already, and
// where it may have made more. A large checkpoint may come in several calls. Like
// Record, only one may run at a time.
func (l *Ledger) RecordCheckpoint(turnID string, origin Origin, set patch.Set, gaps []thread.Gap) error {
	if len(set)+len(gaps) == 0 {
		return nil
	}
	edits, err := l.keepAll(set)
	if err == nil {
		err = l.remember(record{TurnID: turnID, Origin: origin, Edits: edits, Gaps: gaps})
	}
	if err != nil {
		return fmt.Errorf("what the command changed could not be saved for undo: %w", err)
	}
	return nil
}

func (l *Ledger) keepAll(set patch.Set) ([]storedEdit, error) {
	edits := make([]storedEdit, len(set))
	var keeping errgroup.Group
	keeping.SetLimit(flushesAtOnce)
	for i, e := range set {
		edits[i] = storedEdit{OldPath: e.OldPath, NewPath: e.NewPath, Before: e.Before.Sum(), After: e.After.Sum(), NewDirs: e.NewDirs}
		if e.Before != nil {
			edits[i].Mode = e.Before.Mode
		}
		if e.After != nil {
			edits[i].NewMode = e.After.Mode
		}
		keeping.Go(func() error { return l.keep(edits[i].Before, e.Before) })
		keeping.Go(func() error { return l.keep(edits[i].After, e.After) })
	}
	return edits, keeping.Wait()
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

func (l *Ledger) keep(sum machine.Sum, content *machine.Content) error {
	if content == nil {
		return nil
	}
	if info, err := os.Stat(l.versionPath(sum)); err == nil && info.Size() == int64(len(content.Data)) {
		return nil
	}
	return durable.WriteFile(l.versionPath(sum), content.Data)
}

func (l *Ledger) version(sum machine.Sum, mode fs.FileMode) (*machine.Content, error) {
	if sum == "" {
		return nil, nil
	}
	data, err := os.ReadFile(l.versionPath(sum))
	content := &machine.Content{Data: data, Mode: mode, Link: strings.HasPrefix(string(sum), "link-")}
	if err == nil && content.Sum() != sum {
		err = fmt.Errorf("%s is damaged", l.versionPath(sum))
	}
	return content, err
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
	r.Version, r.Commands = ledgerVersion, l.ran[r.TurnID]
	line, err := json.Marshal(r)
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

// records returns the log, less the edits that failed.
func (l *Ledger) records() ([]record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.loadLocked(); err != nil {
		return nil, err
	}
	records, lastEdits := slices.Clone(l.log), -1
	for i, r := range records {
		if len(r.Edits) > 0 {
			lastEdits = i
		} else if r.Failed && lastEdits >= 0 {
			records[lastEdits].Edits = nil
		}
	}
	for turnID, commands := range l.ran {
		records = append(records, record{TurnID: turnID, Commands: commands})
	}
	return records, nil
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
