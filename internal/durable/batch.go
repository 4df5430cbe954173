package durable

import (
	"cmp"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const (
	// flushesAtOnce is how many files are written side by side, which lets the disk join their flushes.
	flushesAtOnce = 16
	// manyFiles is the number from which one flush of their whole disk is quicker than one for each.
	manyFiles = 200
)

// InBulk reports whether so many files are flushed more quickly by SyncDisk than one by one.
func InBulk(files int) bool { return canSyncDisk && files >= manyFiles }

// WriteFiles is WriteFile for files in one folder, by name. After an error, some may have been written.
func WriteFiles(dir string, files map[string][]byte) error {
	if len(files) == 0 {
		return nil
	} else if err := MkdirAll(dir); err != nil {
		return err
	}
	if !InBulk(len(files)) {
		flushed := func(path string, data []byte) error { return writeWhole(path, data, Sync, os.Rename) }
		return cmp.Or(writeEach(dir, files, flushed), SyncDir(dir))
	}
	// None gets its name before its data is on the disk.
	staging, err := os.MkdirTemp(dir, ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	err = writeEach(staging, files, func(path string, data []byte) error { return os.WriteFile(path, data, 0o600) })
	if err := cmp.Or(err, SyncDisk(staging)); err != nil {
		return err
	}
	for name := range files {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return SyncDir(dir)
}

func writeEach(dir string, files map[string][]byte, write func(path string, data []byte) error) error {
	var writing errgroup.Group
	writing.SetLimit(flushesAtOnce)
	for name, data := range files {
		writing.Go(func() error { return write(filepath.Join(dir, name), data) })
	}
	return writing.Wait()
}
