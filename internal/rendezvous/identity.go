package rendezvous

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/noise"
)

type identityFile struct {
	Version int    `json:"version"`
	Seed    []byte `json:"seed"`
}

// LoadIdentity returns the identity in a file, which it creates if there is none.
// With no path, the identity lasts as long as the process.
func LoadIdentity(path string) (*noise.Identity, error) {
	stored := identityFile{1, noise.NewSeed()}
	if path == "" {
		return noise.NewIdentity(stored.Seed)
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = json.Marshal(stored); err == nil {
			err = createWhole(path, append(text, '\n'))
		}
	}
	if err != nil {
		return nil, err
	}
	stored = identityFile{}
	if json.Unmarshal(text, &stored) != nil || stored.Version != 1 || len(stored.Seed) != noise.SeedSize {
		return nil, fmt.Errorf("%s is not an identity file of version 1; name a path that does not exist to have one made", path)
	}
	return noise.NewIdentity(stored.Seed)
}

// createWhole makes an owner-only file appear complete or not at all, and replaces none.
func createWhole(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".identity-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}
