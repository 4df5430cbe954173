package supervisor

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	writingFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_TRUNC
	// ourFlags keep what we open from our own children, and from becoming our terminal.
	ourFlags = unix.O_CLOEXEC | unix.O_NOCTTY
)

func (c *call) open(r reference, flags int, mode uint32) error {
	if flags&unix.O_ACCMODE == unix.O_ACCMODE { // only for ioctl, so Landlock would let it open any terminal
		return unix.EACCES
	}
	if flags&(writingFlags|unix.O_CREAT) == 0 && !c.GuardReads {
		return c.openToRead(r, flags)
	}
	dir, err := c.start(r)
	if err != nil {
		return err
	}
	creates := flags&unix.O_CREAT != 0
	exclusive := creates && flags&unix.O_EXCL != 0
	follow := flags&unix.O_NOFOLLOW == 0 && !exclusive
	path := r.text
	for attempt := range maxLinks {
		switch f, err := c.walk(dir, path, follow); {
		case err == nil && f.removed && attempt == 0: // it may have lost its name just now, as the sentry's stand-ins do
			continue
		case err == nil && exclusive:
			return unix.EEXIST
		case err == nil:
			return c.openExisting(f, flags, mode)
		case !creates || !errors.Is(err, unix.ENOENT):
			return err
		}
		e, err := c.entryFrom(dir, path)
		if err != nil {
			return err
		}
		if target, err := readlink(e.dir.fd, e.name); err == nil && follow { // a link to a file yet to be made
			dir, path = e.dir.fd, target
			continue
		}
		if err := c.judgeOpen(e.path, flags, c.canChange(e) && !c.IsSetting(e.path, false)); err != nil {
			return err
		}
		if err := c.openEntry(e, flags, mode); !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return unix.ELOOP
}

func (c *call) openEntry(e entry, flags int, mode uint32) error {
	if err := c.admit(e.path, "", unix.S_IFREG); err != nil {
		return err
	} else if c.Sentry.Screens(e.path) {
		return c.openDraft(e.path, nil, flags, mode&^c.status().umask())
	}
	return c.openNew(e, flags|unix.O_EXCL, mode)
}

// openToRead leaves all to Landlock but DeviceFolder and ProcFolder.
func (c *call) openToRead(r reference, flags int) error {
	if !c.mayBeOursToRead(r.text) {
		return errContinue
	}
	if flags&unix.O_NOFOLLOW != 0 {
		r = r.with(unix.AT_SYMLINK_NOFOLLOW)
	}
	if f, err := c.file(r); err == nil && (c.inDeviceFolder(f.path) || ProcFolder.Contains(f.path)) {
		return c.openExisting(f, flags, 0)
	}
	return errContinue
}

// judgeOpen returns nil if we are to open path.
func (c *call) judgeOpen(path machine.Path, flags int, allowed bool) error {
	// If this continued, the caller could swap in a hidden path, which Landlock would let it read.
	guarded := c.GuardReads && flags&unix.O_ACCMODE != unix.O_WRONLY
	switch {
	case allowed && (guarded || c.isDelegated(path) || ProcFolder.Contains(path)):
		return nil
	case guarded, c.Mounted && c.lookup.Access(path) == sandbox.Hidden:
		return unix.EACCES
	default:
		return c.refusal()
	}
}

func (c *call) openNew(e entry, flags int, mode uint32) error {
	var fd int
	err := c.create(mode, func(mode uint32) error {
		return ledger.Change(func() error {
			if err := c.Profile.Claiming(func() (err error) {
				fd, err = c.keep(unix.Openat(e.dir.fd, e.name, flags|ourFlags, mode))
				return err
			}, e.path); err != nil {
				return err
			}
			if c.Author.Touch(sandbox.IdentifyAt(fd, "")); sharedMemory.Contains(e.dir.path) {
				c.noteMade(describe(fd))
			}
			return nil
		})
	}, func() (file, error) { return describe(fd) })
	if err != nil {
		return err
	}
	return c.give(fd, flags)
}

func (c *call) openExisting(f file, flags int, mode uint32) error {
	if err := c.judgeOpen(f.path, flags, c.mayOpen(f, flags)); err != nil {
		return err
	}
	if flags&unix.O_TMPFILE == unix.O_TMPFILE {
		return c.openNew(entry{dir: f, name: "."}, flags, mode)
	}
	if f.kind() == unix.S_IFREG && flags&writingFlags != 0 && !f.removed {
		if c.holdShape(f.path); c.Sentry.Screens(f.path) {
			return c.openDraft(f.path, &f, flags, f.stat.Mode)
		}
	}
	fd, err := c.reopen(f, flags&^unix.O_NOFOLLOW|ourFlags)
	if err == nil && f.makesTerminals() && !c.Mounted {
		err = c.terminals.addPeer(fd)
	}
	if err != nil {
		return err
	}
	return c.give(fd, flags)
}

func (c *call) mayOpen(f file, flags int) bool {
	switch {
	case f.isNameless(): // reached through /proc, so the command has it already
		return true
	case c.lookup.Access(f.path) == sandbox.Hidden, flags&writingFlags != 0 && c.IsSetting(f.path, false):
		return false
	case flags&unix.O_TMPFILE == unix.O_TMPFILE && c.canAddTo(f):
		return true
	case c.Mounted:
		return c.canWrite(f) || flags&writingFlags == 0 && !isProc(f.fd)
	case isProc(f.fd):
		return flags&writingFlags == 0 && c.mayInspect(f)
	case c.inDeviceFolder(f.path):
		return c.mayOpenInDeviceFolder(f, flags)
	default:
		return flags&writingFlags == 0 || c.canWrite(f)
	}
}

// mayInspect keeps us from lending our right to look into other processes, and into ourselves.
func (c *call) mayInspect(f file) bool {
	public := []string{"cgroup", "comm", "mountinfo", "mounts", "stat", "statm", "status"}
	owner := procOwner(f.path)
	return owner == 0 || f.kind() == unix.S_IFDIR || c.owns(owner) || slices.Contains(public, f.path.Base())
}

// reopen turns a handle into a descriptor that can be read or written.
func (c *call) reopen(f file, flags int) (fd int, err error) {
	if c.Mounted && f.mapsIDs() && flags&writingFlags != 0 {
		return c.reopenIDMap(f, flags)
	}
	if f.kind() == unix.S_IFREG && flags&writingFlags != 0 {
		return c.reopenToWrite(f, flags)
	}
	path, terminal := f.handle(), c.terminal
	if c.Mounted {
		terminal = c.mountedTerminal
	}
	if f.kind() == unix.S_IFCHR && f.stat.Rdev == unix.Mkdev(5, 0) { // /dev/tty, which would be ours
		if path, err = terminal(); err != nil {
			return -1, err
		}
	}
	if flags&unix.O_NONBLOCK != 0 || f.kind() != unix.S_IFIFO && f.kind() != unix.S_IFCHR {
		return c.keep(unix.Open(path, flags, 0))
	}

	awaitsPeer := f.kind() == unix.S_IFIFO && !f.isNameless()
	err = c.await(func() error {
		if fd, err = c.keep(unix.Open(path, flags|unix.O_NONBLOCK, 0)); awaitsPeer && errors.Is(err, unix.ENXIO) {
			return unix.EAGAIN // no reader yet
		}
		return err
	})
	if err == nil && awaitsPeer && flags&unix.O_ACCMODE == unix.O_RDONLY {
		err = c.awaitWriter(fd)
	}
	if err != nil {
		return -1, err
	}
	return fd, unix.SetNonblock(fd, false)
}

func (c *call) reopenToWrite(f file, flags int) (fd int, err error) {
	if f, err = c.unshare(f); err != nil {
		return -1, err
	}
	// A lease on the file would make this wait, and every look at the ledger with it.
	err = c.await(func() error {
		return c.change(f, func() (err error) {
			fd, err = c.keep(unix.Open(f.handle(), flags|unix.O_NONBLOCK, 0))
			return err
		})
	})
	if err != nil || flags&unix.O_NONBLOCK != 0 {
		return fd, err
	}
	return fd, unix.SetNonblock(fd, false)
}

func (c *call) awaitWriter(fifo int) error {
	var scratch [2]int
	if err := unix.Pipe2(scratch[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer closeAll(scratch[:]...)
	return c.await(func() error {
		// Polling shows a writer that has written or left. Tee shows a silent one, and takes nothing out.
		if n, err := unix.Tee(fifo, scratch[1], 1, unix.SPLICE_F_NONBLOCK); n == 0 && err == nil && !hasEvent(fifo) {
			return unix.EAGAIN
		}
		return nil
	})
}

// execute refuses to run a hidden file. No other process can make this call for the caller, so a determined
// command can get past this check. Landlock then stops a compiled program, and a script's interpreter cannot open it.
func (c *call) execute(r reference) error {
	if f, err := c.file(r); err == nil && c.lookup.Access(f.path) == sandbox.Hidden {
		return unix.EACCES
	}
	return errContinue
}
