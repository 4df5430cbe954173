package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

// A transaction is a commit under way. Its exported fields are its journal,
// and are all that rollBack and cleanUp need.
type transaction struct {
	Version int            `json:"version"`
	Host    string         `json:"host"`
	ID      string         `json:"id"`
	Phase   phase          `json:"phase"`
	Dirs    []machine.Path `json:"dirs"` // to be made, outermost first
	Steps   []*step        `json:"steps"`

	fault func() error
}

type phase string

const (
	staging  phase = "staging"  // no file has changed
	applying phase = "applying" // some may have
	applied  phase = "applied"  // all have
)

// A step creates, replaces or removes one name.
type step struct {
	Path   machine.Path `json:"path"`
	Before machine.Sum  `json:"before"`
	After  machine.Sum  `json:"after"`
	Prune  int          `json:"prune,omitzero"`
	// InPlace is set for a file that a rename would part from its owner or its
	// attributes, or that cannot be renamed over, and is overwritten instead.
	InPlace *overwrite `json:"inPlace,omitzero"`

	content *machine.Content
	old     *version // what it replaces
	like    *version // whose identity the new file takes over
}

type overwrite struct {
	Old []byte `json:"old"`
	New []byte `json:"new"`
}

// sideFiles returns where the new and the old version of a step's file wait.
func (tx *transaction) sideFiles(i int) (staged, backup machine.Path) {
	stem := tx.Steps[i].Path.Dir().Resolve(fmt.Sprintf(".agent-sidecar-%s-%d", tx.ID, i))
	return stem + ".new", stem + ".old"
}

// do makes one write to the disk.
func (tx *transaction) do(write func() error) error {
	if err := tx.fault(); err != nil {
		return err
	}
	return write()
}

func (tx *transaction) run(journal *journal) error {
	started, err := tx.advance(journal)
	if err == nil {
		tx.cleanUp(nil)
		return nil
	}
	left := tx.rollBack(started)
	tx.Phase = staging
	journal.rewind()
	tx.cleanUp(left)
	if len(left) > 0 {
		return fmt.Errorf("%w: %s; then %s", machine.ErrUncertain, err.Error(), describe(left))
	}
	return err
}

// advance goes as far as it can, and returns how many steps may have had an effect.
func (tx *transaction) advance(journal *journal) (started int, err error) {
	for _, dir := range tx.Dirs {
		if err := tx.do(func() error { return mkdirAll(dir) }); err != nil {
			return 0, pathError("create the folder", dir, err)
		}
	}
	for i, step := range tx.Steps {
		if err := tx.stage(i); err != nil {
			return 0, pathError("write", step.Path, err)
		}
	}
	if tx.needsJournal() {
		if err := tx.flushFolders(); err != nil { // a repair goes by the side files
			return 0, err
		}
	}
	if err := journal.enter(applying); err != nil {
		return 0, err
	}
	for i, step := range tx.Steps {
		if err := tx.apply(i); errors.Is(err, machine.ErrConflict) {
			return i, err
		} else if err != nil {
			return i + 1, pathError("write", step.Path, err)
		}
	}
	if err := tx.flushFolders(); err != nil {
		return len(tx.Steps), err
	}
	return len(tx.Steps), journal.enter(applied)
}

// needsJournal reports whether a power cut could leave the transaction half done. A single rename cannot.
func (tx *transaction) needsJournal() bool { return len(tx.Steps) > 1 || tx.overwrites() }

func (tx *transaction) overwrites() bool {
	return slices.ContainsFunc(tx.Steps, func(s *step) bool { return s.InPlace != nil })
}

// flushStaged leaves the files of a large transaction to flushFolders.
func (tx *transaction) flushStaged(file *os.File) error {
	if durable.InBulk(len(tx.Steps)) && readable(machine.Path(file.Name()).Dir()) {
		return nil
	}
	return durable.Sync(file)
}

// flushFolders makes the renames so far outlast a power cut. For a large transaction, it flushes each whole disk once.
func (tx *transaction) flushFolders() error {
	flush, flushed := durable.Sync, map[any]bool{}
	if durable.InBulk(len(tx.Steps)) {
		flush = func(folder *os.File) error {
			var stat unix.Stat_t
			if err := unix.Fstat(int(folder.Fd()), &stat); err != nil || flushed[stat.Dev] {
				return err
			}
			flushed[stat.Dev] = true
			return durable.SyncDisk(folder.Name())
		}
	}
	for _, dir := range machine.Folders(tx.paths()) {
		folder, err := openFolder(dir)
		if err != nil { // one that cannot be read cannot be flushed
			continue
		}
		if err := errors.Join(tx.do(func() error { return flush(folder) }), folder.Close()); err != nil {
			return pathError("write", dir, err)
		}
	}
	return nil
}

// backUp is replaced by tests, to stand for a disk without hard links.
var backUp = hardLink

// stage prepares a step without changing its file.
func (tx *transaction) stage(i int) error {
	step := tx.Steps[i]
	staged, backup := tx.sideFiles(i)
	switch {
	case step.content == nil:
		return nil
	case step.content.Link:
		return tx.do(func() error { return symlink(string(step.content.Data), staged) })
	case step.old == nil:
		if step.like.Sum() == step.After && tx.do(func() error { return hardLink(step.like.path, staged) }) == nil {
			return nil // moved as it is
		}
		err := tx.do(func() error { return create(staged, step.content, step.like, tx.flushStaged) })
		if errors.Is(err, errIdentity) {
			return nil // like mv, a move keeps what it can
		}
		return err
	}
	// A rename would get past a file's own write protection.
	if err := writable(step.old.path); err != nil {
		return err
	}
	err := tx.do(func() error { return create(staged, step.content, step.like, tx.flushStaged) })
	if err == nil {
		err = tx.do(func() error { return backUp(step.Path, backup) })
	}
	if !cannotReplace(err) {
		return err
	}
	if hardLinked(step.old.info) { // its other names may be anywhere, as in a package manager's store
		return fmt.Errorf("it has hard links, which must not change with it, and it cannot be replaced: %s", err.Error())
	}
	step.InPlace = &overwrite{Old: step.old.Data, New: step.content.Data}
	return nil
}

// cannotReplace reports whether a file can at best be overwritten: it is
// another user's, a mount point, in a closed folder or on a disk without links.
func cannotReplace(err error) bool {
	return slices.ContainsFunc([]error{errIdentity, fs.ErrPermission, errors.ErrUnsupported, unix.EXDEV, unix.EROFS},
		func(cause error) bool { return errors.Is(err, cause) })
}

func (tx *transaction) apply(i int) error {
	step := tx.Steps[i]
	staged, backup := tx.sideFiles(i)
	return tx.do(func() error {
		switch {
		case step.InPlace != nil:
			if now, err := look(step.Path); err != nil || now.Sum() != step.Before {
				return conflict(step.Path)
			}
			return tx.overwrite(step.Path, step.InPlace.New)
		case step.old == nil:
			err := renameNew(staged, step.Path)
			if errors.Is(err, fs.ErrExist) {
				return conflict(step.Path)
			}
			return err
		}
		if err := step.old.unchanged(); err != nil {
			return err
		}
		if step.content == nil {
			return rename(step.Path, backup)
		}
		return rename(staged, step.Path)
	})
}

// overwrite truncates last, so the old text keeps its room on the disk until the new is in.
func (tx *transaction) overwrite(path machine.Path, data []byte) error {
	file, _, err := openRegular(path, os.O_WRONLY)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = tx.do(func() error { return file.Truncate(int64(len(data))) })
	}
	return errors.Join(err, durable.Sync(file), file.Close())
}

// rollBack takes back the first n steps, and returns why any could not be.
// It goes by what it finds on the disk, so it can be repeated after a crash.
func (tx *transaction) rollBack(n int) map[int]error {
	left := map[int]error{}
	for i := n - 1; i >= 0; i-- {
		if err := tx.revert(i); err != nil {
			left[i] = pathError("could not restore", tx.Steps[i].Path, err)
			if _, backup := tx.sideFiles(i); exists(backup) {
				left[i] = fmt.Errorf("%w (its old version is kept as %s)", left[i], backup)
			}
		}
	}
	if n > 0 {
		_ = tx.flushFolders() // before the journal forgets that there was anything to take back
	}
	return left
}

var errChangedSince = errors.New("something else has changed it since")

func (tx *transaction) revert(i int) error {
	step := tx.Steps[i]
	staged, backup := tx.sideFiles(i)
	if step.InPlace == nil && (exists(staged) || step.Before != "" && !exists(backup)) {
		return nil // not applied, or reverted already
	}
	now, err := look(step.Path)
	switch {
	case err != nil:
		return err
	case now.Sum() == step.Before, now == nil && step.InPlace != nil:
		return nil
	case step.InPlace != nil && step.InPlace.explains(now.Data):
		return tx.do(func() error { return tx.overwrite(step.Path, step.InPlace.Old) })
	case now.Sum() != step.After:
		return errChangedSince
	case step.Before == "":
		return tx.do(func() error { return rename(step.Path, staged) })
	default:
		return tx.do(func() error { return rename(backup, step.Path) })
	}
}

// explains reports whether data could be left by an overwrite, or its reversal, cut short.
func (o *overwrite) explains(data []byte) bool {
	for i, b := range data {
		if (i >= len(o.Old) || o.Old[i] != b) && (i >= len(o.New) || o.New[i] != b) {
			return false
		}
	}
	return len(data) >= min(len(o.Old), len(o.New))
}

// cleanUp removes the side files, but for the old versions of the steps in keep, and unused folders.
func (tx *transaction) cleanUp(keep map[int]error) {
	for i := range tx.Steps {
		staged, backup := tx.sideFiles(i)
		_ = tx.fault() // tests can kill the process here too
		_ = unlink(staged)
		if keep[i] == nil {
			_ = unlink(backup)
		}
	}
	if tx.Phase != applied {
		for _, dir := range slices.Backward(tx.Dirs) {
			_ = rmdir(dir)
		}
		return
	}
	for _, step := range tx.Steps {
		prune(step.Path, step.Prune)
	}
}

// prune removes up to count folders above path, as far as they are empty.
func prune(path machine.Path, count int) {
	for dir := path.Dir(); count > 0 && rmdir(dir) == nil; count-- {
		dir = dir.Dir()
	}
}

func describe(left map[int]error) string {
	causes := make([]string, 0, len(left))
	for _, err := range left {
		causes = append(causes, err.Error())
	}
	slices.Sort(causes)
	return strings.Join(causes, "; ")
}
