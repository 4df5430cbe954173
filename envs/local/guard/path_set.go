package guard

import (
	"slices"
	"sync"

	"agent-sidecar/internal/machine"
)

// A pathSet finds its paths below a folder without a look at the others, of which a test suite may make thousands.
// It is safe for concurrent use, and its zero value is empty.
type pathSet struct {
	mu     sync.Mutex
	sorted []machine.Path
}

func (s *pathSet) add(path machine.Path) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, found := slices.BinarySearch(s.sorted, path); !found {
		s.sorted = slices.Insert(s.sorted, i, path)
	}
}

func (s *pathSet) has(path machine.Path) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := slices.BinarySearch(s.sorted, path)
	return found
}

// in returns the paths at and below dir.
func (s *pathSet) in(dir machine.Path) (paths []machine.Path) {
	if s.has(dir) {
		paths = append(paths, dir)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	first, _ := slices.BinarySearch(s.sorted, dir+"/")
	end, _ := slices.BinarySearch(s.sorted, dir+"0") // the byte after "/"
	return append(paths, s.sorted[first:end]...)
}
