// Package durable writes the program's own files so that they outlast a power cut.
// A file is safe once its data, and its name in the folder, have both been flushed.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// WriteFile replaces or creates a file, for its owner only, and the folders that
// it needs. Neither a reader nor a power cut finds it in part.
func WriteFile(path string, data []byte) error { return writeDurably(path, data, os.Rename) }

// Create is WriteFile, but fails with fs.ErrExist rather than replace a file.
func Create(path string, data []byte) error { return writeDurably(path, data, os.Link) }

// WriteCache replaces a file in an existing folder without waiting for the disk.
// No reader finds it in part, but a power cut may lose it.
func WriteCache(path string, data []byte) error {
	return writeWhole(path, data, func(*os.File) error { return nil }, os.Rename)
}

func writeDurably(path string, data []byte, publish func(from, to string) error) error {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	if err := writeWhole(path, data, Sync, publish); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// writeWhole is not renameio's, which fails on the disks that Sync excuses, always flushes, and can only replace.
func writeWhole(path string, data []byte, flush func(*os.File) error, publish func(from, to string) error) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	_, err = temporary.Write(data)
	if err := errors.Join(err, flush(temporary), temporary.Close()); err != nil {
		return err
	}
	return publish(temporary.Name(), path)
}

// Append adds all of data to a file, or none. It creates the file as WriteFile does.
func Append(path string, data []byte) error {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() == 0 {
		err = SyncDir(filepath.Dir(path))
	}
	if err == nil {
		_, err = file.Write(data)
		if err = errors.Join(err, Sync(file)); err != nil {
			_ = file.Truncate(info.Size())
		}
	}
	return errors.Join(err, file.Close())
}

// MkdirAll makes a folder, for its owner only, and those above it.
func MkdirAll(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// SyncDir flushes the names in a folder.
func SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(Sync(file), file.Close())
}

// Sync flushes a file or a folder. Some network and FUSE disks cannot, which is no error.
func Sync(file *os.File) error {
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// DiskFull reports whether err says that there is no room, on the disk or in the user's quota.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
