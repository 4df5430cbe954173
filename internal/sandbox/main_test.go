package sandbox

import (
	"testing"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// reserve is Reserve for the length of a test.
func reserve(t *testing.T, paths ...string) {
	Reserve(paths...)
	t.Cleanup(func() { own.paths, own.unborn = nil, nil })
}

func at(dir string, names ...string) (paths []machine.Path) {
	for _, name := range names {
		paths = append(paths, machine.Path(dir).Resolve(name))
	}
	return paths
}
