package git

import (
	"slices"

	"agent-sidecar/internal/gitindex"
)

// trackedNames returns the names in a repository's index, sorted. With a split
// index, that includes some which are no longer tracked.
func trackedNames(dir string, idSize int) (names []string) {
	for _, path := range append(filesIn(dir, "sharedindex.*"), dir+"/index") {
		names = gitindex.AppendNames(names, readFile(path), idSize)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
