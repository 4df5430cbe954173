package machine

import (
	"errors"
	"slices"
	"time"
)

// LockWait is how long a commit waits for those of other processes in the same folders.
const LockWait = 10 * time.Second

// ErrLocked means that LockWait was not enough.
var ErrLocked = errors.New("another program has kept the folder locked for 10 seconds")

// PathsOf returns the Path of each change.
func PathsOf(changes []Change) []Path {
	paths := make([]Path, len(changes))
	for i, change := range changes {
		paths[i] = change.Path
	}
	return paths
}

// Folders returns the folders that hold paths, sorted and each once.
func Folders(paths []Path) []Path {
	dirs := make([]Path, len(paths))
	for i, path := range paths {
		dirs[i] = path.Dir()
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
