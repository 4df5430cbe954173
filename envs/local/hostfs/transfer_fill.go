package hostfs

import (
	"bytes"
	"cmp"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
)

var (
	errDamaged  = errors.New("what arrived is not what was sent; copy it again")
	errSameName = errors.New("another name in the copy differs from it only in case or accents, and this disk takes the two for one")
)

// Fill stages every entry with the content from Offset on, and verifies all of it.
func (r *Reception) Fill(content io.Reader) error {
	f := filler{content: content, sum: transfer.Checksum(), buffer: make([]byte, transferBuffer), kept: r.Offset, resumed: r.Offset > 0, inodes: map[uint64]bool{}}
	for _, entry := range r.entries {
		if err := f.stage(r.staged(entry.Name), entry); err != nil {
			return pathError("write", entry.Name.In(r.root), err)
		}
	}
	claimed := make([]byte, f.sum.Size())
	if _, err := io.ReadFull(content, claimed); err != nil {
		return err
	} else if !bytes.Equal(claimed, f.sum.Sum(nil)) {
		return pathError("write", r.root, errDamaged)
	}
	return nil
}

type filler struct {
	content io.Reader
	sum     hash.Hash
	buffer  []byte
	kept    int64 // how much of the content that is still to come is staged already
	resumed bool
	inodes  map[uint64]bool // of what has been staged, if resumed
}

func (f *filler) stage(path machine.Path, entry transfer.Entry) error {
	file, err := createEntry(path, entry)
	if errors.Is(err, fs.ErrExist) {
		file, err = f.reopen(path, entry)
	}
	if err != nil || entry.Kind == transfer.Link {
		return cmp.Or(err, f.note(path))
	}
	defer file.Close()
	err = cmp.Or(f.note(path), file.Chmod(stagedMode(entry)), f.write(file, entry.Size))
	if err == nil && entry.Replaces != "" {
		err = durable.Sync(file) // or a power cut after the rename could lose both versions
	}
	return cmp.Or(err, file.Close())
}

// createEntry makes a link, or makes and opens an empty file or folder.
func createEntry(path machine.Path, entry transfer.Entry) (*os.File, error) {
	switch entry.Kind {
	case transfer.Link:
		return nil, symlink(string(entry.Target), path)
	case transfer.Folder:
		if err := mkdir(path, 0o700); err != nil {
			return nil, err
		}
		return open(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	default:
		return open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
}

// reopen is createEntry for a name that is taken: by an earlier attempt, or by another spelling of it.
func (f *filler) reopen(path machine.Path, entry transfer.Entry) (*os.File, error) {
	info, err := os.Lstat(string(path))
	switch {
	case err != nil:
		return nil, err
	case !f.resumed || f.inodes[info.Sys().(*syscall.Stat_t).Ino]:
		return nil, errSameName
	case entry.Kind == transfer.Folder:
		return open(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	case entry.Kind == transfer.Link:
		if target, _ := os.Readlink(string(path)); target != string(entry.Target) {
			return nil, errDamaged
		}
		return nil, nil
	case info.Size() > entry.Size || hardLinked(info):
		return nil, errDamaged
	}
	file, _, err := openRegular(path, os.O_RDWR)
	return file, err
}

func (f *filler) note(path machine.Path) error {
	if !f.resumed {
		return nil
	}
	info, err := os.Lstat(string(path))
	if err == nil {
		f.inodes[info.Sys().(*syscall.Stat_t).Ino] = true
	}
	return err
}

// write reads again what file has of its content, and adds the rest.
func (f *filler) write(file *os.File, size int64) error {
	have := min(f.kept, size)
	f.kept -= have
	reread, err := io.CopyBuffer(f.sum, io.LimitReader(file, have), f.buffer)
	if err != nil {
		return err
	}
	added, err := io.CopyBuffer(io.MultiWriter(f.sum, file), io.LimitReader(f.content, size-have), f.buffer)
	if err == nil && reread+added < size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// stagedMode lets the owner finish, move or remove the entry, whatever its own mode.
func stagedMode(entry transfer.Entry) fs.FileMode {
	if entry.Kind == transfer.Folder {
		return entry.Mode | 0o700
	}
	return entry.Mode | 0o600
}
