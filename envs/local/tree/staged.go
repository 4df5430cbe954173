package tree

import (
	"sync"

	"agent-sidecar/internal/machine"
)

// stagedPaths is global because it describes the disk, whichever Index looks at it.
var stagedPaths sync.Map

// ExpectStaged says that the files about to appear at paths were written under side-file names, perhaps
// long ago. Until done is called they count as new, and not as moved in from where undo could not put them back.
func ExpectStaged(paths []machine.Path) (done func()) {
	for _, path := range paths {
		stagedPaths.Store(string(path), true)
	}
	return func() {
		for _, path := range paths {
			stagedPaths.Delete(string(path))
		}
	}
}

func isStaged(path string) bool {
	_, staged := stagedPaths.Load(path)
	return staged
}
