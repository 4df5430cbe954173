package hostfs

import (
	"cmp"
	"io"
	"io/fs"
	"math"
	"os"

	"agent-sidecar/internal/machine"
)

// Remove removes a file, a link or an empty folder or, if recursive, a whole
// tree. It removes nothing of a tree that holds anything protected.
func (a Access) Remove(path machine.Path, recursive bool) error {
	entry, err := a.findEntry(path)
	if err != nil {
		return err
	}
	if err := a.profile.CheckWrite(entry); err != nil {
		return err
	}
	info, err := os.Lstat(string(entry))
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return unlink(entry)
	case !recursive:
		return rmdir(entry)
	case entry == "/":
		return pathError("remove", entry, Misuse("it is the root"))
	}
	tree, err := listTree(entry, info.Mode(), a.profile.CheckWrite)
	for i := len(tree) - 1; i >= 0 && err == nil; i-- {
		if tree[i].mode.IsDir() {
			err = rmdir(tree[i].path)
		} else {
			err = unlink(tree[i].path)
		}
	}
	return err
}

// Copy copies a file, a link or, if recursive, a tree. It overwrites files and keeps links as links.
func (a Access) Copy(from, to machine.Path, recursive bool) error {
	from, err := a.findEntry(from)
	if err != nil {
		return err
	}
	info, err := os.Lstat(string(from))
	if err != nil {
		return err
	}
	target, err := a.find(to)
	switch {
	case err != nil:
		return err
	case info.IsDir() && !recursive:
		return pathError("copy", from, Misuse("it is a folder, and the copy is not recursive"))
	case from.Contains(target.path):
		return pathError("copy", from, Misuse("it cannot be copied onto or into itself"))
	}
	tree, err := listTree(from, info.Mode(), a.profile.CheckRead)
	for i := 0; i < len(tree) && err == nil; i++ {
		a.known = resolver{} // each copy changes what paths lead to
		err = a.copyOne(tree[i], to.Resolve(tree[i].path.RelativeTo(from)))
	}
	return err
}

func (a Access) copyOne(from node, to machine.Path) error {
	switch {
	case from.mode.IsDir():
		return a.Mkdir(to, true)
	case from.mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(string(from.path))
		if err != nil {
			return err
		}
		if to, err = a.findEntry(to); err != nil {
			return err
		}
		if err := cmp.Or(a.profile.CheckWrite(to), a.profile.CheckLink(to)); err != nil {
			return err
		}
		return a.profile.Claiming(func() error { return symlink(target, to) }, to)
	}
	source, info, err := a.Open(from.path)
	if err != nil {
		return err
	}
	defer source.Close()
	if existing, err := a.Stat(to); err == nil && os.SameFile(info, existing.FileInfo) {
		return pathError("copy", from.path, Misuse("it cannot be copied onto itself"))
	}
	return a.copyFrom(to, func(file *os.File) error {
		if err := file.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
		_, err := io.Copy(file, source)
		return err
	})
}

type node struct {
	path machine.Path
	mode fs.FileMode // only its type
}

// listTree returns top and all below it, folders before their contents, if check accepts each.
func listTree(top machine.Path, mode fs.FileMode, check func(machine.Path) error) ([]node, error) {
	tree := []node{{top, mode.Type()}}
	for i := 0; i < len(tree); i++ {
		if err := check(tree[i].path); err != nil {
			return nil, err
		}
		if !tree[i].mode.IsDir() {
			continue
		}
		names, err := readDir(tree[i].path, math.MaxInt, func(fs.DirEntry) bool { return true })
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			tree = append(tree, node{tree[i].path.Resolve(name.Name()), name.Type()})
		}
	}
	return tree, nil
}
