package supervisor

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

// Landlock does not see the calls here, so they never continue.
// Their n is the position of the first argument after the file.

// changeable returns the file that r names, if its attributes may be changed.
func (c *call) changeable(r reference) (file, error) {
	f, err := c.file(r)
	switch {
	case err != nil || f.isNameless() || c.canWrite(f):
		return f, err
	case c.Mounted:
		return f, unix.EROFS
	default:
		return f, unix.EACCES
	}
}

// setAttribute calls set with a handle on the file that r names, and on none of its names outside the sandbox.
func (c *call) setAttribute(r reference, set func(handle string) error) error {
	f, err := c.changeable(r)
	if err != nil {
		return err
	}
	if f, err = c.unshare(f); err != nil {
		return err
	}
	return c.change(f, func() error { return set(f.handle()) })
}

func (c *call) chmod(r reference, n int) error {
	// npm asks for the mode that the programs of a linked package have already, and gives up if that fails.
	if f, err := c.file(r); err == nil && f.stat.Mode&^unix.S_IFMT == c.mode(n)&^unix.S_IFMT &&
		!c.canWrite(f) && c.lookup.Access(f.path) != sandbox.Hidden {
		return nil
	}
	return c.setAttribute(r, func(handle string) error { return unix.Chmod(handle, c.mode(n)) })
}

func (c *call) chown(r reference, n int) error {
	return c.setAttribute(r, func(handle string) error { return unix.Chown(handle, c.argument(n), c.argument(n+1)) })
}

// A precision says what follows the seconds in each of a call's two times.
type precision int

const (
	seconds precision = iota // nothing
	microseconds
	nanoseconds
)

func (c *call) setTimes(r reference, n int, unit precision) error {
	set := func(times []unix.Timespec) error {
		return c.setAttribute(r, func(handle string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, handle, times, 0) })
	}
	if c.rawArguments[n] == 0 {
		return set(nil)
	}
	size := 16
	if unit == seconds {
		size = 8
	}
	data, err := c.bytes(c.rawArguments[n], 2*size)
	if err != nil {
		return err
	}
	times := make([]unix.Timespec, 2)
	for i := range times {
		var padded [16]byte
		copy(padded[:], data[i*size:(i+1)*size])
		if _, err := binary.Decode(padded[:], binary.NativeEndian, &times[i]); err != nil {
			return err
		}
		if unit == microseconds {
			times[i].Nsec *= 1000
		}
	}
	return set(times)
}

func (c *call) setXattr(r reference) error {
	const largestValue = 64 << 10
	name, err := c.text(c.rawArguments[1])
	if err != nil {
		return err
	}
	if c.rawArguments[3] > largestValue {
		return unix.E2BIG
	}
	value, err := c.bytes(c.rawArguments[2], c.argument(3))
	if err != nil {
		return err
	}
	return c.setAttribute(r, func(handle string) error { return unix.Setxattr(handle, name, value, c.argument(4)) })
}

func (c *call) removeXattr(r reference) error {
	name, err := c.text(c.rawArguments[1])
	if err != nil {
		return err
	}
	return c.setAttribute(r, func(handle string) error { return unix.Removexattr(handle, name) })
}
