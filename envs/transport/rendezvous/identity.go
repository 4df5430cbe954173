package rendezvous

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs/transport/rendezvous/noise"
)

type identityFile struct {
	Version int    `json:"version"`
	Seed    []byte `json:"seed"`
}

// LoadIdentity returns the identity in a file, which it creates if there is none.
func LoadIdentity(path string) (*noise.Identity, error) {
	text, _ := json.Marshal(identityFile{1, noise.NewSeed()}) // bytes and a number cannot fail
	text, err := readOrCreate(path, append(text, '\n'))
	if err != nil {
		return nil, err
	}
	var stored identityFile
	if json.Unmarshal(text, &stored) != nil || stored.Version != 1 || len(stored.Seed) != noise.SeedSize {
		return nil, fmt.Errorf("%s is not an identity file of version 1; name a path that does not exist to have one made", path)
	}
	return noise.NewIdentity(stored.Seed)
}
