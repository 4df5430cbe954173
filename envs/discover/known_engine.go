package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/transport/bootstrap"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/home"
	"agent-sidecar/internal/rpc"
)

const knownEngineFormat = 1

// A knownEngine is where the container of an entry that does not say was first found. A thread's
// approvals, undo and mirrors belong to the entry, so it must not come to mean another container.
type knownEngine struct {
	Format  int    `json:"format"`
	Engine  string `json:"engine"`
	Context string `json:"context,omitzero"`
}

func (e *Entry) leavesEngineOpen() bool {
	return e.Container != "" && e.Pod == "" && e.Engine != bootstrap.Podman && e.Context == ""
}

// dialKnownEngine keeps to the engine and context that the entry first led to.
func (e *Entry) dialKnownEngine(ctx context.Context, target bootstrap.Target) (rpc.Transport, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dirs.State, "known-engines", fingerprint(e)+".json")
	known, err := readKnownEngine(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := target.Pin(ctx); err != nil {
			return nil, err
		}
		known, err = storeKnownEngine(path, knownEngine{knownEngineFormat, target.Container.Engine, target.Container.Context})
	}
	if err != nil {
		return nil, envs.WithRemedy(fmt.Errorf("cannot keep track of the container's engine in %s: %w", path, err), nameTheEngine)
	}
	target.Container.Engine, target.Container.Context = known.Engine, known.Context
	transport, err := target.Dial(ctx)
	if errors.Is(err, bootstrap.ErrNoContainer) {
		problem, _ := envs.SplitRemedy(err)
		return nil, envs.WithRemedy(fmt.Errorf("%s, where this entry first found it", problem), "create it again or, if it has moved, "+nameTheEngine)
	}
	return transport, err
}

const nameTheEngine = "give the entry its engine, and for docker its context"

func readKnownEngine(path string) (known knownEngine, _ error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	if err == nil && (known.Format != knownEngineFormat || known.Engine != bootstrap.Docker && known.Engine != bootstrap.Podman) {
		err = fmt.Errorf("this version does not know engine %q in format %d", known.Engine, known.Format)
	}
	return known, err
}

// storeKnownEngine returns what is stored, which another sidecar may have found first.
func storeKnownEngine(path string, found knownEngine) (knownEngine, error) {
	data, err := json.Marshal(found)
	if err == nil {
		err = durable.MkdirAll(filepath.Dir(path))
	}
	if err == nil {
		err = durable.Create(path, data)
	}
	if errors.Is(err, fs.ErrExist) {
		return readKnownEngine(path)
	}
	return found, err
}
