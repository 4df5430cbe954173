package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/bmatcuk/doublestar/v4"

	"agent-sidecar/internal/machine"
)

// The limits on expanding deny_read, which happens before every command.
const (
	maxHiddenPaths   = 1000
	maxSearchedNames = 1_000_000
)

// expandGlobs returns what the globs match now, with links followed, and the
// places where a folder's mode keeps that from being told.
func expandGlobs(key string, globs []string) ([]machine.Path, error) {
	var s search
	for _, glob := range globs {
		fixed, pattern := SplitGlob(glob)
		if pattern == "" {
			s.add(fixed)
			continue
		}
		s.FS, s.root, s.listed = os.DirFS(string(fixed)), fixed, map[string]bool{}
		err := doublestar.GlobWalk(&s, pattern, func(name string, _ fs.DirEntry) error {
			if s.add(fixed.Resolve(name)); len(s.found) > maxHiddenPaths {
				return fmt.Errorf("matches more than %d paths; name their folders instead", maxHiddenPaths)
			}
			return nil
		}, doublestar.WithNoFollow(), doublestar.WithCaseInsensitive())
		if s.seen > maxSearchedNames {
			err = fmt.Errorf("has to search more than %d files; start it in a smaller folder", maxSearchedNames)
		}
		if err != nil {
			return nil, fmt.Errorf("%s entry %s: %w", key, glob, err)
		}
	}
	return s.found, nil
}

// A search is the file system as a glob walks it. It stops listing folders once
// too many names have been seen.
type search struct {
	fs.FS
	root   machine.Path
	listed map[string]bool // ** lists each folder twice, which must count once
	seen   int
	found  []machine.Path
}

func (s *search) add(path machine.Path) { s.found = appendNew(s.found, FollowLinks(path)) }

func (s *search) Stat(name string) (fs.FileInfo, error) {
	info, err := fs.Stat(s.FS, name)
	s.addIfClosed(name, err)
	return info, err
}

func (s *search) ReadDir(name string) ([]fs.DirEntry, error) {
	if s.seen > maxSearchedNames {
		return nil, nil
	}
	entries, err := fs.ReadDir(s.FS, name)
	s.addIfClosed(name, err)
	if !s.listed[name] {
		s.listed[name], s.seen = true, s.seen+len(entries)
	}
	return entries, err
}

// addIfClosed leaves out the folders of other users, which no command can open.
func (s *search) addIfClosed(name string, err error) {
	if !errors.Is(err, fs.ErrPermission) {
		return
	}
	if path := s.root.Resolve(name); IsOurs(path) || isOutOfSight(path) {
		s.add(path)
	}
}
