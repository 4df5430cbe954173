package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// The limits on expanding deny_read, which happens before every command.
const (
	maxHiddenPaths   = 1000
	maxSearchedNames = 1_000_000
)

// An Index spares a search the reading of folders.
type Index interface {
	// Listing returns all that is in a folder with this stat, sorted by name, if it is sure of it.
	Listing(dir machine.Path, now *unix.Stat_t) (entries []fs.DirEntry, sure bool)
	// Barren returns folders below dir in which, at any depth, no name matches. None lies below a match.
	Barren(dir machine.Path, matches func(name string) bool) map[machine.Path]bool
	// Landmarks returns the folders below roots that may hold a Trigger.
	Landmarks(roots []machine.Path, since time.Time) []machine.Path
}

// Using returns p with an index, which finds triggers and expands its globs. It hides the same with or without one.
func (p Profile) Using(index Index) Profile {
	p.index = index
	return p
}

// expandGlobs returns what the globs match now, with links followed, and the
// places where a folder's mode keeps that from being told.
func expandGlobs(key string, globs []string, index Index) ([]machine.Path, error) {
	s := search{index: index}
	for _, glob := range globs {
		fixed, pattern := SplitGlob(glob)
		if pattern == "" {
			s.add(fixed)
			continue
		}
		s.FS, s.root, s.listed = os.DirFS(string(fixed)), fixed, map[string]bool{}
		s.barren = nil
		if mayMatch := neededName(pattern); mayMatch != nil && index != nil {
			s.barren = index.Barren(fixed, mayMatch)
		}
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

// neededName returns a quick test that some name in each match of a pattern such as **/*.pem passes.
// It goes by the plain ends of the part after the **, and is nil for any other pattern.
func neededName(pattern string) func(name string) bool {
	rest, anywhere := strings.CutPrefix(pattern, "**/")
	part, _, _ := strings.Cut(rest, "/")
	if !anywhere || strings.ContainsAny(part, `{[\`) || !isASCII(part) {
		return nil
	}
	start, end := part, part
	if first := strings.IndexAny(part, "*?"); first >= 0 {
		start, end = part[:first], part[strings.LastIndexAny(part, "*?")+1:]
	}
	return func(name string) bool {
		if !isASCII(name) { // another letter may fold to one of the pattern's
			matched, _ := doublestar.Match(strings.ToLower(part), strings.ToLower(strings.ToUpper(name)))
			return matched
		}
		return len(name) >= max(len(start), len(end)) && strings.EqualFold(name[:len(start)], start) && strings.EqualFold(name[len(name)-len(end):], end)
	}
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// A search is the file system as a glob walks it. It stops listing folders once
// too many names have been seen.
type search struct {
	fs.FS
	index  Index // may be nil
	root   machine.Path
	listed map[string]bool       // ** lists each folder twice, which must count once
	barren map[machine.Path]bool // folders that are known to hold no match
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
	if s.seen > maxSearchedNames || s.barren[s.root.Resolve(name)] {
		return nil, nil
	}
	entries, err := s.list(name)
	s.addIfClosed(name, err)
	if !s.listed[name] {
		s.listed[name], s.seen = true, s.seen+len(entries)
	}
	return entries, err
}

// list opens the folder even if the index knows it, because the index may have more rights than a command.
func (s *search) list(name string) ([]fs.DirEntry, error) {
	if s.index != nil {
		dir := s.root.Resolve(name)
		if fd, err := unix.Open(string(dir), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			var now unix.Stat_t
			if errors.Join(unix.Fstat(fd, &now), unix.Close(fd)) == nil {
				if entries, sure := s.index.Listing(dir, &now); sure {
					return entries, nil
				}
			}
		}
	}
	return fs.ReadDir(s.FS, name)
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
