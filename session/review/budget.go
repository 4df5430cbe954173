package review

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// onDisk is about how much room a file takes.
func onDisk(size int64) int64 {
	const block = 4096
	return (size + block - 1) / block * block
}

// A holding is the versions in one ledger's folder, and the turns that need them.
type holding struct {
	ledger *Ledger
	files  map[machine.Sum]*heldFile
	// logSize shows whether the ledger has gained a record since it was surveyed.
	logSize int64
	unused  []*heldFile
}

type heldFile struct {
	name  string
	size  int64
	base  machine.Sum
	users int // the turns and deltas that need it
}

// A checkpoint is the versions that one turn needs.
type checkpoint struct {
	holding *holding
	at      time.Time
	sums    map[machine.Sum]bool
}

// Trim removes the versions of the oldest turns, of all the ledgers that list names, until
// they fit in budget bytes. It spares l's latest turn, however large, and a ledger that is at work.
// It looks only after l's first edit, and after each further hundredth of the budget.
func (l *Ledger) Trim(budget int64, list func() []string) error {
	l.trimming.Lock()
	defer l.trimming.Unlock()
	if added := l.versions.added.Load(); added == 0 || l.trimmed && added < budget/100 {
		return nil
	}
	l.trimmed = true
	l.versions.added.Store(0)
	dirs := list()
	if stored(dirs...) <= budget {
		return nil
	}

	var holdings []*holding
	var checkpoints []checkpoint
	excess := -budget
	for _, dir := range dirs {
		h, needed, err := survey(dir)
		if err != nil { // as for one of a later release, which is not ours to judge
			continue
		}
		if dir == l.dir && len(needed) > 0 {
			needed = needed[:len(needed)-1]
		}
		holdings, checkpoints = append(holdings, h), append(checkpoints, needed...)
		for _, file := range h.files {
			if file.users > 0 {
				excess += file.size
			}
		}
	}
	slices.SortStableFunc(checkpoints, func(a, b checkpoint) int { return a.at.Compare(b.at) })
	for ; excess > 0 && len(checkpoints) > 0; checkpoints = checkpoints[1:] {
		for sum := range checkpoints[0].sums {
			excess -= checkpoints[0].holding.release(sum)
		}
	}
	var failures []error
	for _, h := range holdings {
		failures = append(failures, h.sweep())
	}
	if stored(dirs...) > budget { // so try again after the next turn
		l.trimmed = false
		l.versions.added.Add(1)
	}
	return errors.Join(failures...)
}

func stored(dirs ...string) (size int64) {
	for _, dir := range dirs {
		for _, file := range listVersions(dir) {
			size += file.size
		}
	}
	return size
}

func listVersions(dir string) map[machine.Sum]*heldFile {
	entries, _ := os.ReadDir(dir) // most threads have none
	files := map[machine.Sum]*heldFile{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != logFile {
			files[machine.Sum(strings.TrimSuffix(entry.Name(), deltaSuffix))] = &heldFile{name: entry.Name(), size: onDisk(info.Size())}
		}
	}
	return files
}

func survey(dir string) (*holding, []checkpoint, error) {
	unlock, err := lockFolder(dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	h := &holding{ledger: NewLedger(dir), files: listVersions(dir)}
	log, err := os.Stat(h.ledger.logPath())
	if err != nil {
		return nil, nil, err
	}
	h.logSize = log.Size()
	records, err := h.ledger.records()
	if err != nil {
		return nil, nil, err
	}
	checkpoints := h.checkpoints(records, log.ModTime())
	use := func(sum machine.Sum) {
		for file := h.files[sum]; file != nil; file = h.files[file.base] {
			if file.users++; file.users > 1 {
				return
			}
		}
	}
	for sum, file := range h.files {
		if strings.HasSuffix(file.name, deltaSuffix) {
			file.base, _ = h.ledger.versions.base(sum)
		}
	}
	for _, c := range checkpoints {
		for sum := range c.sums {
			use(sum)
		}
	}
	h.unused = slices.DeleteFunc(slices.Collect(maps.Values(h.files)), func(file *heldFile) bool { return file.users > 0 })
	return h, checkpoints, nil
}

// checkpoints returns them in the order of the log. A record without a time is as old as the next, or else the log.
func (h *holding) checkpoints(records []record, written time.Time) (checkpoints []checkpoint) {
	index := map[string]int{}
	for _, r := range slices.Backward(records) {
		written = cmp.Or(r.At, written)
		edits := slices.Clip(r.Edits)
		for _, d := range r.Displaced {
			edits = append(edits, d.Edits...)
		}
		if _, known := index[r.TurnID]; !known && len(edits) > 0 {
			index[r.TurnID] = len(checkpoints)
			checkpoints = append(checkpoints, checkpoint{h, written, map[machine.Sum]bool{}})
		}
		for _, e := range edits {
			sums := checkpoints[index[r.TurnID]].sums
			sums[e.Before], sums[e.After] = true, true
		}
	}
	slices.Reverse(checkpoints)
	return checkpoints
}

// release takes one user from a version, and returns the bytes that nobody needs any more.
func (h *holding) release(sum machine.Sum) (freed int64) {
	for file := h.files[sum]; file != nil; file = h.files[file.base] {
		if file.users--; file.users != 0 {
			break
		}
		h.unused, freed = append(h.unused, file), freed+file.size
	}
	return freed
}

// sweep removes the unused versions, unless the ledger has been at work meanwhile and may need them again.
func (h *holding) sweep() error {
	if len(h.unused) == 0 {
		return nil
	}
	unlock, err := lockFolder(h.ledger.dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil //nolint:nilerr // it is at work, or deleted
	}
	defer unlock()
	if log, err := os.Stat(h.ledger.logPath()); err != nil || log.Size() != h.logSize {
		return err
	}
	for _, file := range h.unused {
		err = cmp.Or(err, os.RemoveAll(filepath.Join(h.ledger.dir, file.name)))
	}
	return err
}
