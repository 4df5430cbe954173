package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const canSyncDisk = true

// SyncDisk flushes all that has been written to the file system that holds path.
func SyncDisk(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
