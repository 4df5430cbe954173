package replica

import (
	"crypto/rand"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// A staging is the folder in which the files of one push wait until all have arrived.
//
// A push whose link has gone silent lives on beside the next one, perhaps in another process.
// So each has a folder of its own, and holds a lock on it that tells it from what a kill has left.
type staging struct {
	*walker
	path machine.Path
}

func newStaging(root machine.Path, dir *openFolder) (*staging, error) {
	removeAbandoned(root, dir)
	name := stagingPrefix + rand.Text()
	if err := unix.Mkdirat(dir.fd, name, 0o700); err != nil {
		return nil, err
	}
	path := root.Resolve(name)
	w, err := newWalker(path, true)
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(w.current().fd, unix.LOCK_EX) // on a disk without locks, no folder is taken for abandoned
	return &staging{w, path}, nil
}

func removeAbandoned(root machine.Path, dir *openFolder) {
	names, _ := dir.list()
	for _, name := range names {
		if !strings.HasPrefix(name, stagingPrefix) {
			continue
		}
		if fd, err := openDir(dir.fd, name); err == nil {
			if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = os.RemoveAll(string(root.Resolve(name)))
			}
			_ = unix.Close(fd)
		}
	}
}

// remove does nothing for a push that has staged no file.
func (s *staging) remove() {
	if s != nil {
		s.close()
		_ = os.RemoveAll(string(s.path)) // or the next push does it
	}
}
