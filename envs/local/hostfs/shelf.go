package hostfs

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// The shelves of earlier copies go once they are this old, or hold this much together.
const (
	shelfLifetime = 7 * 24 * time.Hour
	shelfBudget   = 2 << 30
)

var (
	plainWord = lazy.Regexp(`^[0-9A-Za-z]{0,64}$`)

	errNotShelved = errors.New("its other version is no longer kept")
	errChanged    = errors.New("it has changed since")
)

// A shelf is a folder in the state folder. It holds what one copy has replaced and, once that is undone, what it had written.
// Things get there by a link or a rename where they can, so their size costs no time.
type shelf machine.Path

func findShelf(id string) (shelf, error) {
	if id == "" || !plainWord().MatchString(id) {
		return "", Misuse(fmt.Sprintf("%q cannot name a shelf", id))
	}
	dirs, err := home.Find()
	if err != nil {
		return "", err
	}
	return shelf(sandbox.FollowLinks(machine.Path(dirs.State)).Resolve("shelves/1/" + id)), nil // 1 is the format
}

// slot is the place for one version of path. Until the copy is settled, that of a replaced file has no fingerprint.
func (s shelf) slot(path machine.Path, fingerprint string) machine.Path {
	return machine.Path(s).Resolve(fmt.Sprintf("%.16x-%s", sha256.Sum256([]byte(path)), fingerprint))
}

// emptySlot returns a slot that can be filled.
func (s shelf) emptySlot(path machine.Path, fingerprint string) (machine.Path, error) {
	slot := s.slot(path, fingerprint)
	return slot, cmp.Or(os.MkdirAll(string(s), 0o700), removeAll(slot))
}

// keep shelves a file that is about to be replaced, and leaves it in place.
func (s shelf) keep(path machine.Path) error {
	slot, err := s.emptySlot(path, "")
	if err != nil || hardLink(path, slot) == nil {
		return err
	}
	return duplicate(path, slot)
}

// Settle returns, for each of some paths that a copy has written, the swap that leads from what was there
// to what is there now. Its From is empty if nothing was kept. All else that the copy has shelved is dropped.
func (a Access) Settle(shelfID string, root machine.Path, names []transfer.Name) ([]machine.Swap, error) {
	s, err := findShelf(shelfID)
	if err != nil {
		return nil, err
	}
	swaps, wanted := make([]machine.Swap, len(names)), map[string]bool{}
	for i, name := range names {
		path := name.In(root)
		if err := a.profile.CheckRead(path); err != nil {
			return nil, err
		}
		after, afterErr := fingerprint(path)
		before, err := fingerprint(s.slot(path, ""))
		if err == nil && before != "" && before != after {
			err, wanted[s.slot(path, before).Base()] = rename(s.slot(path, ""), s.slot(path, before)), true
		}
		if err == nil && afterErr == nil {
			swaps[i] = machine.Swap{Shelf: shelfID, From: before, To: after}
		}
	}
	unwanted, _ := readDir(machine.Path(s), math.MaxInt, func(slot fs.DirEntry) bool { return !wanted[slot.Name()] }) // it may not exist
	for _, slot := range unwanted {
		_ = unlink(machine.Path(s).Resolve(slot.Name()))
	}
	_ = rmdir(machine.Path(s)) // if it is empty
	s.trimOthers()
	return swaps, nil
}

// trimOthers removes the shelves of earlier copies that are too old or too many.
func (s shelf) trimOthers() {
	all := machine.Path(s).Dir()
	names, _ := os.ReadDir(string(all))
	var others []fs.FileInfo
	for _, name := range names {
		if info, err := name.Info(); err == nil && name.Name() != machine.Path(s).Base() {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, other := range others {
		dir := all.Resolve(other.Name())
		_ = visit(dir, func(_ machine.Path, info fs.FileInfo) error {
			total += info.Size()
			return nil
		})
		if total > shelfBudget || time.Since(other.ModTime()) > shelfLifetime {
			_ = removeAll(dir)
		}
	}
}

// swap goes by what is at path, so it can be repeated after a crash.
func swap(path machine.Path, change machine.Swap, profile sandbox.Profile) error {
	s, err := findShelf(change.Shelf)
	switch {
	case err != nil:
		return err
	case !plainWord().MatchString(change.From + change.To):
		return Misuse("a swap needs fingerprints")
	case profile.Confines():
		return Misuse("only the user's own undo may swap, since a shelf is hidden from the sandbox")
	}
	switch now, err := fingerprint(path); {
	case err != nil || now == change.To:
		return err
	case now != change.From && now != "":
		return errChanged
	case change.To != "" && !exists(s.slot(path, change.To)):
		return errNotShelved
	case now != "":
		slot, err := s.emptySlot(path, now)
		if err != nil {
			return err
		} else if err := carry(path, slot); err != nil || change.To == "" {
			return err
		}
	}
	if err = mkdirAll(path.Dir()); err == nil {
		err = carry(s.slot(path, change.To), path)
	}
	if err != nil && change.From != "" {
		_ = carry(s.slot(path, change.From), path) // or it stays on the shelf
	}
	return err
}

// fingerprint sums up all that is at path, or is empty if nothing is. It stays the same when that is carried.
// A file that no other undo could rewrite counts by its size and time, so that it need not be read.
func fingerprint(path machine.Path) (string, error) {
	if _, err := os.Lstat(string(path)); isMissing(err) {
		return "", nil
	}
	sum, buffer := xxhash.New(), make([]byte, 32<<10)
	err := visit(path, func(below machine.Path, info fs.FileInfo) (err error) {
		var content any
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			content, err = os.Readlink(string(below))
		case !info.Mode().IsRegular():
		case info.Size() > machine.MaxFileSize:
			content = [2]int64{info.Size(), info.ModTime().UnixNano()}
		default:
			file, _, err := openRegular(below, os.O_RDONLY)
			if err != nil {
				return err
			}
			defer file.Close()
			if content, err = io.CopyBuffer(sum, io.LimitReader(file, info.Size()), buffer); err != nil {
				return err
			}
		}
		fmt.Fprintf(sum, "%q %o %v\n", below[len(path):], info.Mode()&(fs.ModeType|fs.ModePerm), content)
		return err
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}
