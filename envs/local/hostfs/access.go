package hostfs

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// An Access makes the single operations of one request, under one profile.
type Access struct {
	fs       *FS
	profile  sandbox.Profile
	noFollow bool
	known    resolver
}

// Access returns the operations under profile. Without followLinks, they
// refuse a path that has a link anywhere in it.
func (f *FS) Access(profile sandbox.Profile, followLinks bool) Access {
	f.firstUse.Do(f.repair)
	return Access{fs: f, profile: profile.Using(f.Index).Resolve(), noFollow: !followLinks, known: resolver{}}
}

func (a Access) find(path machine.Path) (place, error) {
	found, err := a.known.readable(path, a.profile)
	if err == nil && a.noFollow && found.path != path {
		err = pathError("open", path, Misuse("the path has a symbolic link in it"))
	}
	return found, err
}

func (a Access) findExisting(path machine.Path) (place, error) {
	found, err := a.find(path)
	if err == nil && found.info == nil {
		err = pathError("open", path, unix.ENOENT)
	}
	return found, err
}

func (a Access) findWritable(path machine.Path) (place, error) {
	found, err := a.find(path)
	if err != nil {
		return place{}, err
	}
	return found, a.profile.CheckWrite(found.path)
}

// findEntry resolves all but the last element of path, which may then be a link.
func (a Access) findEntry(path machine.Path) (machine.Path, error) {
	dir, err := a.find(path.Dir()) // for an empty path, that is "." and is refused
	if err != nil {
		return "", err
	}
	entry := dir.path.Resolve(path.Base())
	return entry, a.profile.CheckRead(entry)
}

// A Status describes what a path leads to.
type Status struct {
	fs.FileInfo
	Resolved machine.Path
	Link     bool // the path itself is one
}

// Stat follows links. A dangling one does not exist.
func (a Access) Stat(path machine.Path) (Status, error) {
	found, err := a.findExisting(path)
	return Status{FileInfo: found.info, Resolved: found.path, Link: found.link != nil}, err
}

// Open opens a regular file for reading.
func (a Access) Open(path machine.Path) (*os.File, fs.FileInfo, error) {
	found, err := a.findExisting(path)
	if err != nil {
		return nil, nil, err
	}
	if !found.info.Mode().IsRegular() { // opening a device can have effects
		return nil, nil, pathError("open", path, ErrNotRegular)
	}
	return openRegular(found.path, os.O_RDONLY)
}

// Create opens a regular file for writing, and empties it.
func (a Access) Create(path machine.Path) (file *os.File, err error) {
	found, err := a.findWritable(path)
	if err != nil {
		return nil, err
	}
	if found.info != nil && !found.info.Mode().IsRegular() {
		return nil, pathError("open", path, ErrNotRegular)
	}
	err = a.profile.Claiming(func() (err error) {
		if found.info != nil && hardLinked(found.info) {
			if err := detach(found); err != nil {
				return pathError("write", path, err)
			}
		}
		file, _, err = openRegular(found.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		return err
	}, found.path)
	return file, err
}

// WriteFile replaces or creates a file as a commit does, but makes no folder.
// It takes no lock on the folder either, since the client may hold that.
func (a Access) WriteFile(path machine.Path, data []byte) error {
	found, err := a.findWritable(path)
	if err != nil {
		return err
	}
	if found.missingDirs > 0 {
		return pathError("write", path, unix.ENOENT)
	}
	a.fs.commitMu.Lock()
	defer a.fs.commitMu.Unlock()
	old, err := look(found.path)
	if errors.Is(err, machine.ErrTooLarge) {
		return a.copyFrom(found.path, func(file *os.File) error { _, err := file.Write(data); return err })
	} else if err != nil {
		return err
	}
	return a.fs.commitLocked([]machine.Change{{Path: found.path, Before: old.Sum(), After: &machine.Content{Data: data}}}, a.profile)
}

func (a Access) copyFrom(path machine.Path, fill func(*os.File) error) error {
	file, err := a.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(fill(file), file.Close())
}

// ReadDir lists a folder by name, with the kinds that links lead to. A dangling link is Missing.
func (a Access) ReadDir(path machine.Path) ([]machine.Entry, error) {
	dir, err := a.findExisting(path)
	if err != nil {
		return nil, err
	}
	names, err := readDir(dir.path, math.MaxInt, func(name fs.DirEntry) bool {
		return a.profile.CheckRead(dir.path.Resolve(name.Name())) == nil
	})
	entries := make([]machine.Entry, len(names))
	for i, name := range names {
		_, kind := a.known.child(dir.path, name, true, a.profile)
		entries[i] = machine.Entry{Path: path.Resolve(name.Name()), Kind: kind}
	}
	return entries, err
}

// Mkdir makes a folder. With parents it also makes those above, and accepts one that exists.
func (a Access) Mkdir(path machine.Path, parents bool) error {
	found, err := a.find(path)
	if err != nil || parents && kindOf(found.info) == machine.Directory {
		return err
	}
	if err := a.profile.CheckWrite(found.path); err != nil {
		return err
	}
	return a.profile.Claiming(func() error {
		if parents {
			return mkdirAll(found.path)
		}
		return mkdir(found.path, fs.ModePerm)
	}, found.path)
}

func mkdirAll(path machine.Path) error {
	if !exists(path.Dir()) {
		if err := mkdirAll(path.Dir()); err != nil {
			return err
		}
	}
	err := mkdir(path, fs.ModePerm)
	if info, statErr := os.Lstat(string(path)); statErr == nil && info.IsDir() {
		return nil // another request may have made it
	}
	return err
}
