package rendezvous

import (
	"errors"
	"io/fs"
	"os"

	"agent-sidecar/internal/durable"
)

// readOrCreate returns a file's content, which is initial if there was no file.
// Processes that race to create it all get the winner's.
func readOrCreate(path string, initial []byte) ([]byte, error) {
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if err := durable.Create(path, initial); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}
