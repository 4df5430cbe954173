package hostfs

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"agent-sidecar/envs/local/guard"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	defaultMode = 0o666 // less the umask
	modeBits    = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
)

// Read returns one File per path, each with at most limit bytes of data.
func (f *FS) Read(paths []machine.Path, limit int64, profile sandbox.Profile) []machine.File {
	access := f.Access(profile, true)
	files := make([]machine.File, len(paths))
	for i, path := range paths {
		files[i] = access.Read(path, 0, limit)
	}
	machine.MarkAliases(files, func(dir machine.Path) []machine.Entry {
		entries, _ := access.ReadDir(dir)
		return entries
	})
	return files
}

// Peek reads one file under no profile, and repairs nothing first.
func Peek(path machine.Path, limit int64) machine.File {
	return Access{known: resolver{}}.Read(path, 0, limit)
}

// Read describes a path, with at most limit bytes of its data from offset on.
func (a Access) Read(path machine.Path, offset, limit int64) machine.File {
	found, err := a.find(path)
	if err != nil {
		return machine.File{Path: path, Link: a.looping(path, err), Err: err}
	}
	file := machine.File{Path: path, Resolved: found.path, Kind: kindOf(found.info), Link: found.link, MissingDirs: found.missingDirs}
	file.Guarded = limit == 0 && file.Kind != machine.Directory && a.profile.Guards(found.path)
	info := found.info
	if file.Kind == machine.Regular && limit > 0 {
		file.Data, info, file.Err = readRegular(found.path, offset, limit)
	}
	if info != nil {
		file.Mode, file.Size = info.Mode()&modeBits, info.Size()
		file.HardLinked = hardLinked(info)
		file.Fresh = (path.Base() == ".git" || limit == 0 && info.IsDir()) && guard.Made(found.path)
	}
	if got := int64(len(file.Data)); file.Kind == machine.Regular && got < limit {
		file.Size = offset + got // the files in /proc and /sys misstate their size
	}
	return file
}

// looping returns the link at a path that leads nowhere for a loop, so that it can still be removed.
func (a Access) looping(path machine.Path, err error) *machine.Link {
	if !errors.Is(err, syscall.ELOOP) {
		return nil
	}
	entry, err := a.findEntry(path)
	target, linkErr := os.Readlink(string(entry))
	if err != nil || linkErr != nil {
		return nil
	}
	return &machine.Link{At: entry, Target: target}
}

// readable resolves path, if the profile hides neither that name nor where it leads.
func (r resolver) readable(path machine.Path, profile sandbox.Profile) (place, error) {
	found, err := r.resolve(path)
	if err != nil {
		return place{}, err
	}
	if found.link != nil {
		err = profile.CheckRead(found.link.At)
	}
	return found, cmp.Or(err, profile.CheckRead(found.path))
}

func readRegular(path machine.Path, offset, limit int64) ([]byte, fs.FileInfo, error) {
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	data := bytes.NewBuffer(make([]byte, 0, min(max(info.Size()-offset, 0), limit)+bytes.MinRead))
	_, err = data.ReadFrom(io.NewSectionReader(file, offset, limit))
	return data.Bytes(), info, err
}
