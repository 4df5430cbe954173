package tree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sahilm/fuzzy"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	// shortlist is how many matches are scored in full.
	shortlist = 1000
	// walkLifetime spares a root without events a walk for each key that is typed.
	walkLifetime = 2 * time.Second
)

// generatedFolders are not worth a search, even where nothing ignores them.
var generatedFolders = []string{".venv", ".cache", "node_modules", "__pycache__"}

// Find returns up to limit files below dir whose names have the letters of query in order, the
// best first. For a folder that is not indexed, such as a home folder, it fails with errors.ErrUnsupported.
func (x *Index) Find(ctx context.Context, dir machine.Path, query string, limit int, profile sandbox.Profile) ([]machine.Path, error) {
	f := finder{query: []byte(strings.ToLower(query)), profile: profile.Resolve(), keep: max(limit, shortlist)}
	if err := f.profile.CheckRead(sandbox.FollowLinks(dir)); err != nil {
		return nil, err
	}
	why := unreadable
	err := x.withRoots(ctx, []machine.Path{dir}, profile.Hidden(), func(roots []*root) {
		for _, r := range roots {
			if r.events != nil || time.Since(r.scanned) > walkLifetime {
				x.refreshLocked(roots)
			}
			why, f.root = r.uncovered(), r.path
			f.search(r.top, 0)
		}
	})
	if err != nil {
		return nil, err
	}
	if why != covered {
		return nil, fmt.Errorf("%w: %s has no index, because %s", errors.ErrUnsupported, dir, why.at(dir).Reason)
	}
	var paths []machine.Path
	for _, name := range f.ranked(query) {
		if len(paths) < limit && f.profile.CheckRead(f.root.Resolve(name)) == nil {
			paths = append(paths, dir.Resolve(name))
		}
	}
	return paths, nil
}

// A finder keeps the most promising matches, by a measure that costs far less than their score.
type finder struct {
	root    machine.Path
	query   []byte // in lower case
	profile sandbox.Profile
	keep    int

	path, lower []byte // of the entry at hand, below root
	matches     []match
	worst       *match // the last that the latest trim kept
}

type match struct {
	name   string
	tier   int
	length int
}

// The tiers of a match, the best first.
const (
	wholeInName = iota
	wholeInPath
	scatteredInName
	scatteredInPath
)

func (m match) compare(other match) int { return cmp.Or(m.tier-other.tier, m.length-other.length) }

// search visits a folder whose path has the first bytes of the query already.
func (f *finder) search(in *folder, matched int) {
	pathEnd, lowerEnd := len(f.path), len(f.lower)
	for i := range in.entries {
		e := &in.entries[i]
		f.path, f.lower = append(f.path[:pathEnd], e.name...), appendLower(f.lower[:lowerEnd], e.name)
		switch {
		case e.folder != nil && !slices.Contains(generatedFolders, e.name):
			f.path, f.lower = append(f.path, '/'), append(f.lower, '/')
			f.search(e.folder, f.advance(matched, f.lower[lowerEnd:]))
		case e.stamp.is(unix.S_IFREG) && e.gap != versionControl && f.advance(matched, f.lower[lowerEnd:]) == len(f.query):
			f.consider(f.lower[lowerEnd:])
		}
	}
}

func (f *finder) advance(matched int, text []byte) int {
	for _, b := range text {
		if matched < len(f.query) && f.query[matched] == b {
			matched++
		}
	}
	return matched
}

func appendLower(lower []byte, name string) []byte {
	for i := range len(name) {
		b := name[i]
		if b >= utf8.RuneSelf {
			return append(lower, strings.ToLower(name[i:])...)
		}
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		lower = append(lower, b)
	}
	return lower
}

func (f *finder) consider(base []byte) {
	m := match{tier: scatteredInPath, length: len(f.path)}
	switch {
	case bytes.Contains(base, f.query):
		m.tier = wholeInName
	case bytes.Contains(f.lower, f.query):
		m.tier = wholeInPath
	case f.advance(0, base) == len(f.query):
		m.tier = scatteredInName
	}
	if f.worst != nil && m.compare(*f.worst) >= 0 {
		return
	}
	m.name = string(f.path)
	if f.matches = append(f.matches, m); len(f.matches) == 2*f.keep {
		f.trim()
	}
}

func (f *finder) trim() {
	slices.SortFunc(f.matches, func(a, b match) int { return cmp.Or(a.compare(b), strings.Compare(a.name, b.name)) })
	if len(f.matches) > f.keep {
		f.matches = f.matches[:f.keep]
		f.worst = new(f.matches[f.keep-1])
	}
}

func (f *finder) ranked(query string) (ranked []string) {
	f.trim()
	// The library would put letters that are scattered over the starts of folders before a whole word.
	var whole, scattered []string
	for _, m := range f.matches {
		if m.tier <= wholeInPath {
			whole = append(whole, m.name)
		} else {
			scattered = append(scattered, m.name)
		}
	}
	if query == "" {
		return whole
	}
	for _, names := range [][]string{whole, scattered} {
		for _, m := range fuzzy.Find(query, names) {
			ranked = append(ranked, m.Str)
		}
	}
	return ranked
}
