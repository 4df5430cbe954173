package testrig

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// EmptyFolder is how Tree describes one.
const EmptyFolder = "empty folder"

// Tree describes everything below dir, to compare before and after: a file by
// its mode and text ("644 text"), a link as "-> target", and a folder, if it is
// empty, as EmptyFolder.
func Tree(tb require.TestingT, dir string) map[string]string {
	tree := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		delete(tree, filepath.Dir(name))
		info, err := entry.Info()
		switch {
		case err != nil:
		case info.IsDir():
			tree[name] = EmptyFolder
		case info.Mode().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			tree[name] = fmt.Sprintf("%o %s", info.Mode().Perm(), data)
		default:
			var target string
			target, err = os.Readlink(path)
			tree[name] = "-> " + target
		}
		return err
	})
	require.NoError(tb, err)
	return tree
}

// Symlink makes a link, and the folders above it.
func Symlink(tb testing.TB, target, path string) {
	tb.Helper()
	require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tb, os.Symlink(target, path))
}
