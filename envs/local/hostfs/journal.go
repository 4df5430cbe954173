package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/home"
)

// journalVersion rises when an older program could not repair by a journal.
const journalVersion = 1

// A journal is the file that records a transaction, one JSON line per phase.
// Its writer holds a lock on it, so one that can be locked has been abandoned.
type journal struct {
	tx        *transaction
	file      *os.File // nil if this user has nowhere to keep one
	firstLine int64    // its length
}

func (f *FS) begin(tx *transaction) (*journal, error) {
	tx.Version = journalVersion
	tx.Host, _ = os.Hostname()
	j := &journal{tx: tx}
	err := durable.MkdirAll(f.journalDir)
	if err == nil {
		j.file, err = os.OpenFile(filepath.Join(f.journalDir, tx.ID+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.EROFS), isMissing(err), durable.DiskFull(err):
		// A user without a home, as in many containers, or with a full one, can still edit and undo.
		// Only a kill between two renames then goes unrepaired.
	case err != nil:
		return nil, fmt.Errorf("starting the edit's journal: %w", err)
	default:
		// Where locks do not work, repair cannot take one either and leaves the journal alone.
		_ = uninterrupted(func() error { return unix.Flock(int(j.file.Fd()), unix.LOCK_EX) })
	}
	if err := j.enter(staging); err != nil {
		j.remove()
		return nil, err
	}
	return j, nil
}

// enter records that the transaction has reached a phase.
func (j *journal) enter(next phase) error {
	j.tx.Phase = next
	if j.file == nil {
		return nil
	}
	var record any = map[string]phase{"phase": next}
	if next == staging || next == applying && j.tx.overwrites() {
		record = j.tx
	}
	line, err := json.Marshal(record)
	if err == nil {
		err = j.tx.do(func() error { _, err := j.file.Write(append(line, '\n')); return err })
	}
	if err == nil && next != staging && j.tx.needsJournal() {
		err = durable.Sync(j.file)
		if err == nil && next == applying {
			err = durable.SyncDir(filepath.Dir(j.file.Name()))
		}
	}
	if durable.DiskFull(err) { // go on without, as begin does
		j.remove()
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing the edit's journal: %w", err)
	}
	if next == staging {
		j.firstLine = int64(len(line)) + 1
	}
	return nil
}

// rewind records that no file is changed any more. It needs no room on the disk.
func (j *journal) rewind() {
	if j.file != nil {
		_ = j.file.Truncate(j.firstLine)
	}
}

func (j *journal) remove() {
	if j.file != nil {
		_ = os.Remove(j.file.Name())
		_ = j.file.Close()
		j.file = nil
	}
}

// Repairs says, once, what was done about commits that a crash cut short.
// They are looked for at the first read and before every commit.
func (f *FS) Repairs() []string {
	f.repairsMu.Lock()
	defer f.repairsMu.Unlock()
	repairs := f.repairs
	f.repairs = nil
	return repairs
}

// AwaitCommits waits for the commit that is under way, if any.
func (f *FS) AwaitCommits() {
	f.commitMu.Lock()
	defer f.commitMu.Unlock()
}

// Settle waits for the commits of other processes too, and repairs those that were abandoned.
func (f *FS) Settle() { f.repairAll(unix.LOCK_EX) }

func (f *FS) repair() { f.repairAll(unix.LOCK_EX | unix.LOCK_NB) }

func (f *FS) repairAll(lock int) {
	names, _ := os.ReadDir(f.journalDir)
	for _, name := range names {
		if report := f.repairBy(filepath.Join(f.journalDir, name.Name()), lock); report != "" {
			f.repairsMu.Lock()
			f.repairs = append(f.repairs, report)
			f.repairsMu.Unlock()
		}
	}
}

func (f *FS) repairBy(path string, lock int) (report string) {
	j := abandoned(path, lock)
	if j == nil {
		return ""
	}
	tx := j.tx
	unlock, err := lockFolders(tx.paths(), f.lockWait)
	if err != nil { // it is left for the next commit
		_ = j.file.Close()
		return ""
	}
	defer unlock()
	defer j.remove()
	if tx.Phase == "" { // cut off in its first line
		return ""
	}
	tx.fault = f.fault
	if tx.Phase == applied {
		tx.cleanUp(nil)
		return fmt.Sprintf("An edit of %s was cut short by a crash, and has been completed.", tx.subject())
	}
	var left map[int]error
	if tx.Phase == applying {
		left = tx.rollBack(len(tx.Steps))
		j.rewind()
	}
	tx.cleanUp(left)
	if len(left) > 0 {
		return fmt.Sprintf("An edit of %s was cut short by a crash, and has been rolled back in part: %s.", tx.subject(), describe(left))
	}
	return fmt.Sprintf("An edit of %s was cut short by a crash, and has been rolled back.", tx.subject())
}

// abandoned locks and reads the journal at path, if it is this program's to repair by.
func abandoned(path string, lock int) *journal {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	j := &journal{tx: &transaction{}, file: file}
	var data []byte
	// Its writer may have finished and removed it before we had the lock.
	if uninterrupted(func() error { return unix.Flock(int(file.Fd()), lock) }) == nil {
		if _, err := os.Stat(path); err == nil {
			data, _ = io.ReadAll(file)
		}
	}
	ours := len(data) > 0 // an empty one is about to be locked by its writer
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		if j.firstLine == 0 {
			j.firstLine = int64(len(line))
		}
		host, _ := os.Hostname() // machines can share a home folder
		ours = ours && json.Unmarshal(line, j.tx) == nil && j.tx.Version == journalVersion && j.tx.Host == host
	}
	if !ours {
		_ = file.Close()
		return nil
	}
	return j
}

// subject names the files of a transaction for a person.
func (tx *transaction) subject() string {
	const shown = 5
	names := make([]string, len(tx.Steps))
	for i, step := range tx.Steps {
		names[i] = string(step.Path)
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// JournalDir returns this user's folder for journals, or nothing if there is no home.
func JournalDir() string {
	dirs, err := home.Find()
	if err != nil {
		return ""
	}
	return filepath.Join(dirs.State, "journal")
}
