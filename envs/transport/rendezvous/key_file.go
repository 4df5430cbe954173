package rendezvous

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// readOrCreate returns a file's content, which is initial if there was no file.
// Processes that race to create it all get the winner's.
func readOrCreate(path string, initial []byte) ([]byte, error) {
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if err := writeWhole(path, initial, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}

// writeWhole makes an owner-only file appear complete or not at all.
// publish is os.Rename, or os.Link to replace no file.
func writeWhole(path string, data []byte, publish func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return publish(file.Name(), path)
}
