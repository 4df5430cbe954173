package guard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// asideSuffix ends the name of a file that had to be set aside where it was. No tool runs such a file.
const asideSuffix = ".set-aside"

// A keeper has one folder for all that an inspection sets aside.
type keeper struct {
	parent string
	dir    machine.Path // made on first use
}

// A keptFile is one that has been set aside.
type keptFile struct {
	version
	at machine.Path
	// private means that no command can reach it.
	private bool
}

// setAside moves the file at path, which holds now, out of every tool's way. rest, if set, takes its place.
func (k *keeper) setAside(path machine.Path, now version, rest *version) (keptFile, error) {
	kept, err := setBeside(path, now, rest)
	if kept.at == "" {
		return kept, err
	}
	return k.stow(kept, path), err
}

// setBeside is setAside by a new name alone.
func setBeside(path machine.Path, now version, rest *version) (kept keptFile, err error) {
	beside := besideName(path)
	if err = rename(path, beside); errors.Is(err, fs.ErrPermission) {
		reopen(path.Dir())
		err = rename(path, beside)
	}
	if err != nil {
		return kept, err
	}
	if rest != nil {
		if err = rest.write(path); err != nil {
			err = fmt.Errorf("its earlier version could not be written: %w", err)
		}
	}
	if last, err := look(beside); err == nil { // it may have been written to meanwhile
		now = last
	}
	return keptFile{version: now, at: beside}, err
}

// besideName returns a new name in path's folder, under which no tool reads a file.
func besideName(path machine.Path) machine.Path {
	const longestName = 200
	name := path.Base()
	return path.Dir().Resolve(name[:min(len(name), longestName)] + "." + rand.Text()[:8] + asideSuffix)
}

// stow moves a version of the file at path out of every command's reach, if it can.
func (k *keeper) stow(kept keptFile, path machine.Path) keptFile {
	if private, err := k.placeFor(path); err == nil && kept.moveTo(private) == nil {
		kept.at, kept.private = private, true
	}
	return kept
}

func (k *keeper) placeFor(path machine.Path) (machine.Path, error) {
	if k.dir == "" {
		if err := os.MkdirAll(k.parent, 0o700); err != nil {
			return "", err
		}
		dir, err := os.MkdirTemp(k.parent, time.Now().Format(time.DateOnly)+"-")
		if err != nil {
			return "", err
		}
		k.dir = sandbox.FollowLinks(machine.Path(dir))
	}
	place := k.dir.Resolve(path.Dir().Base()).Resolve(path.Base())
	if _, err := os.Lstat(string(place)); err == nil {
		place += machine.Path("." + rand.Text()[:8])
	}
	return place, os.MkdirAll(string(place.Dir()), 0o700)
}

func rename(from, to machine.Path) error {
	return inFolder(from, func(fromDir int, fromName string) error {
		return inFolder(to, func(toDir int, toName string) error { return unix.Renameat(fromDir, fromName, toDir, toName) })
	})
}

// moveTo makes a copy if it can, to which no command has a descriptor, and which is in no ledger.
func (f keptFile) moveTo(path machine.Path) error {
	if !f.whole {
		return rename(f.at, path)
	}
	if err := f.write(path); err != nil {
		return err
	}
	return inFolder(f.at, unlink)
}

// putBack refuses a file that a command may have changed since.
func (f keptFile) putBack(path machine.Path) error {
	if now, err := look(f.at); err != nil || !now.equal(f.version) {
		return errors.Join(err, machine.ErrConflict)
	}
	return f.moveTo(path)
}

// wasFetched reports whether the user has moved f back, where it now is: nobody else can take it from its place.
func (f keptFile) wasFetched(now version) bool {
	return f.private && f.equal(now) && sandbox.Identify(f.at) == sandbox.FileID{}
}

// removeEmptiedLocked removes the folders of settings that the command has made, if all in them was set aside.
// The next command would find them read-only, and could not move or remove any folder above them.
func (s *Sentry) removeEmptiedLocked() {
	for path, t := range s.vacated {
		for dir := path.Dir(); t.Kind == sandbox.Settings && t.Path.Contains(dir) && s.hasCreated(dir); dir = dir.Dir() {
			_ = inFolder(dir, func(fd int, name string) error { return unix.Unlinkat(fd, name, unix.AT_REMOVEDIR) }) // it fails unless empty
		}
	}
}
