package trust

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/session/policy"
)

const (
	fileName = "trusted.jsonl"
	version  = 1
)

// A place is a folder on one machine.
type place struct {
	policy.Machine
	Dir machine.Path `json:"folder"`
}

// A line is one of the file's. Lines are only appended, so that several sidecars can share it. A folder's last line holds.
type line struct {
	Version int `json:"version"`
	place
	Digest string `json:"digest"` // empty if the trust is withdrawn
}

// A Store is one reading of what the user has trusted. It lies in the state folder, which no confined command can reach.
type Store struct {
	file    string
	digests map[place]string
}

// Load reads it. A line that is damaged, or of a later version, trusts nothing.
func Load(stateDir string) (Store, error) {
	s := Store{file: filepath.Join(stateDir, fileName), digests: map[place]string{}}
	data, err := os.ReadFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	for text := range bytes.Lines(data) {
		var l line
		if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &l) == nil && l.Version == version {
			s.digests[l.place] = l.Digest
		}
	}
	return s, err
}

func (s Store) save(at place, digest string) error {
	text, err := json.Marshal(line{version, at, digest})
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(s.file); len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
		text = append([]byte("\n"), text...)
	}
	return durable.Append(s.file, append(text, '\n'))
}
