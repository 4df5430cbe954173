package supervisor

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// naming keeps all commands from moving a file between a change by its name and the look at which file that was.
var naming sync.RWMutex

func (f file) id() sandbox.FileID { return sandbox.IdentifyAt(f.fd, "") }

// change calls f, which changes a file, and records that. Its identity is read
// afterwards, because the first change to a file in an overlay gives it a new one.
func (c *call) change(target file, f func() error) error {
	return ledger.Change(func() error {
		err := f()
		if err == nil && !target.isNameless() {
			c.Author.Touch(target.id())
		}
		return err
	})
}

// makeEntry calls f, which creates e, and records that.
func (c *call) makeEntry(e entry, f func() error) error {
	return ledger.Change(func() error {
		naming.RLock()
		defer naming.RUnlock()
		if err := c.Profile.Claiming(f, e.path); err != nil {
			return err
		}
		c.noteEntry(e)
		if id := sandbox.IdentifyAt(e.dir.fd, e.path.Base()); id != (sandbox.FileID{}) { // or the user has just removed it
			c.Author.Create(id)
		}
		return nil
	})
}

// rearrange calls f, which takes the names of these entries from their files, and records what became of those.
func (c *call) rearrange(f func() error, entries ...entry) error {
	return ledger.Change(func() error {
		naming.Lock()
		defer naming.Unlock()
		var held []int
		var paths []machine.Path
		for _, e := range entries {
			paths = append(paths, e.path)
			if fd, err := c.keep(unix.Openat(e.dir.fd, e.path.Base(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)); err == nil {
				held = append(held, fd)
			} else if !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
		if err := c.Profile.Claiming(f, paths...); err != nil {
			return err
		}
		for _, fd := range held {
			if stat := new(unix.Stat_t); unix.Fstat(fd, stat) == nil && stat.Nlink == 0 {
				c.Author.Forget(sandbox.IdentifyAt(fd, ""))
			} else {
				c.Author.Move(sandbox.IdentifyAt(fd, ""))
			}
		}
		return nil
	})
}

// isShared reports whether f may have a name outside the sandbox, as a file from a package store does.
func (c *call) isShared(f file) bool {
	hasOtherName := f.stat.Nlink > 1 || f.removed && f.stat.Nlink > 0
	return hasOtherName && f.kind() == unix.S_IFREG && c.Author != nil && !c.lookup.IsPinned(f.path) && !c.Author.IsLinked(f.id())
}

// unshare returns f or, if it is shared, a copy that has taken its place. So no change reaches its other names.
func (c *call) unshare(f file) (file, error) {
	if !c.isShared(f) {
		return f, nil
	}
	e, err := c.entry(reference{text: string(f.path)})
	if err != nil || !c.canChange(e) || f.removed {
		return f, unix.EACCES
	}
	c.handOver()
	side := entry{dir: e.dir, name: ".agent-sidecar-" + rand.Text()}
	fd, err := c.keep(unix.Openat(e.dir.fd, side.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|ourFlags, 0o600))
	if err != nil {
		return f, err
	}
	defer unix.Unlinkat(e.dir.fd, side.name, 0) //nolint:errcheck // it is gone if all went well
	if err := copyFile(f, fd); err != nil {
		return f, err
	}
	side.path = e.dir.path.Resolve(side.name)
	replace := func() error { return unix.Renameat(e.dir.fd, side.name, e.dir.fd, e.name) }
	if err := c.rearrange(func() error { return c.Profile.Claiming(replace, e.path) }, side); err != nil {
		return f, err
	}
	return describe(fd)
}

// copyFile gives an empty file the content, mode and times of another.
func copyFile(from file, to int) error {
	source, err := os.Open(from.handle())
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(handleOf(to), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), unix.Fchmod(to, from.stat.Mode&0o777),
		unix.UtimesNanoAt(unix.AT_FDCWD, handleOf(to), []unix.Timespec{from.stat.Atim, from.stat.Mtim}, 0))
}
