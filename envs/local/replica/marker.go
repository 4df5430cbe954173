package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// A marker says whose mirror a folder is, and how far it has got. The zero value is that of a folder without one.
type marker struct {
	id     string
	serial int64
	// modeless means that the disk takes every file for executable, since it does so with this one.
	modeless bool
}

func (m marker) text() []byte { return fmt.Appendf(nil, "%s %d\n", m.id, m.serial) }

// admits reports whether a push is for this folder, as it is now.
func (m marker) admits(push machine.Push) bool {
	return m.id == push.MirrorID && m.serial >= push.Base && (push.Serial == 0 || push.Serial > m.serial)
}

func (f *openFolder) openMarker(access int) (descriptor, error) {
	fd, err := unix.Openat(f.fd, markerName, access|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	return descriptor(fd), err
}

func (f *openFolder) marker() marker {
	file, err := f.openMarker(unix.O_RDONLY)
	if err != nil {
		return marker{}
	}
	defer file.Close()
	return readMarker(file)
}

func readMarker(file descriptor) marker {
	const longest = 100
	var stat unix.Stat_t
	if err := unix.Fstat(int(file), &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return marker{}
	}
	text, _ := io.ReadAll(io.LimitReader(file, longest))
	id, number, _ := strings.Cut(strings.ToValidUTF8(strings.TrimSpace(string(text)), ""), " ")
	serial, _ := strconv.ParseInt(number, 10, 64)
	return marker{id: id, serial: serial, modeless: machine.IsExecutable(fs.FileMode(stat.Mode))}
}

func (f *openFolder) claim(id string) error {
	_ = unix.Unlinkat(f.fd, markerName, 0)
	file, err := create(f.fd, markerName, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(marker{id: id}.text())
	return cmp.Or(err, file.finish(true))
}

// advanceMarker writes the serial of a push, and keeps those of other processes out until unlock.
// It writes in place, so that a full disk can still take a push that removes files.
func (f *openFolder) advanceMarker(push machine.Push) (unlock func(), err error) {
	file, err := f.openMarker(unix.O_RDWR)
	if isAbsent(err) {
		return nil, errStale
	} else if err != nil {
		return nil, err
	}
	unlock = func() {
		_ = unix.Flock(int(file), unix.LOCK_UN) // a child that is being started has the descriptor too
		_ = file.Close()
	}
	switch {
	case errors.Is(unix.Flock(int(file), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK):
		err = fmt.Errorf("another transfer is placing its files: %w", machine.ErrConflict)
	case !readMarker(file).admits(push):
		err = errStale
	default:
		_, err = unix.Pwrite(int(file), marker{id: push.MirrorID, serial: push.Serial}.text(), 0)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
