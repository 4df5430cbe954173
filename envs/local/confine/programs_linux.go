package confine

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

const elfMagic = "\x7fELF"

// holdsProgram reports whether there may be a compiled program at or below path, with the mode to be run.
func holdsProgram(path machine.Path) (found bool) {
	left := 100_000 // entries to look at
	_ = filepath.WalkDir(string(path), func(name string, entry fs.DirEntry, err error) error {
		left--
		unlisted := os.IsPermission(err) && unix.Access(name, unix.X_OK) == nil
		if found = left < 0 || unlisted || err == nil && entry.Type().IsRegular() && isProgram(name); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func isProgram(name string) bool {
	if unix.Access(name, unix.X_OK) != nil {
		return false
	}
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return true // it can be run without being read
	}
	defer file.Close()
	magic, _ := io.ReadAll(io.LimitReader(file, int64(len(elfMagic))))
	return string(magic) == elfMagic
}
