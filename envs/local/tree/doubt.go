package tree

import (
	"errors"
	"io"
	"os"
	"slices"

	"agent-sidecar/internal/machine"
)

// Why undo should ask before it takes a change back.
const (
	doubtLastCopy = "it may hold the last copy of something that undo does not cover"
	doubtOutgrown = "only its earlier version could be kept"
	doubtSave     = "you saved it while a command ran, and the two changes cannot be told apart"
)

// maxTopNames is how many names at the top of an ignored folder are remembered.
const maxTopNames = 4096

// A top is the names in an ignored folder, sorted. It is nil if they are not known.
type top struct{ names []string }

func readTop(parent int, name string) *top {
	fd, err := openFolder(parent, name)
	if err != nil {
		return nil
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(maxTopNames + 1)
	if err != nil && !errors.Is(err, io.EOF) || len(names) > maxTopNames {
		return nil
	}
	slices.Sort(names)
	return &top{names}
}

// within reports whether every name is known to be in later too.
func (t *top) within(later *top) bool {
	return t != nil && later != nil && !slices.ContainsFunc(t.names, func(name string) bool {
		_, found := slices.BinarySearch(later.names, name)
		return !found
	})
}

// doubtWrites marks all that was created or overwritten, since what vanished may have gone into any of it.
// A file that was only renamed is spared: undo keeps its content.
func doubtWrites(changes []machine.TreeChange) {
	removed := map[machine.Sum]bool{}
	for _, change := range changes {
		if change.After == nil && change.Doubt == "" {
			removed[change.Before.Sum] = true
		}
	}
	for i, change := range changes {
		if change.After != nil && (change.Before == nil && !removed[change.After.Sum] || change.Before != nil && change.Before.Sum != change.After.Sum) {
			changes[i].Doubt = doubtLastCopy
		}
	}
}
