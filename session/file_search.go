package session

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/tool"
)

const (
	maxMatches    = 50
	indexLifetime = 10 * time.Second // about one burst of typing
	indexDepth    = 12
	indexEntries  = 10_000 // below each top-level folder
)

// SearchFiles completes an @ mention. A query that starts with "environment:"
// searches that machine, and any other the primary.
func (s *Session) SearchFiles(ctx context.Context, query string) ([]thread.FileMatch, error) {
	c := s.configuration()
	ids, prefix := environmentIDs(c.settings.Environments), ""
	if len(ids) == 0 {
		return nil, nil
	}
	id := ids[0]
	query = strings.TrimPrefix(query, `"`)
	if named, rest, ok := strings.Cut(query, ":"); ok && slices.Contains(ids, named) {
		id, prefix, query = named, named+":", rest
	}
	places := c.readyPlaces(ctx)
	i := slices.IndexFunc(places, func(place *tool.Place) bool { return place.ID == id })
	if i < 0 {
		return nil, nil
	}
	names, err := s.fileIndex.names(ctx, places[i])
	if err != nil {
		return nil, err
	}
	var matches []thread.FileMatch
	for _, name := range bestMatches(names, query) {
		mention := prefix + name
		if strings.ContainsAny(mention, " \t") {
			mention = `"` + mention + `"`
		}
		matches = append(matches, thread.FileMatch{EnvironmentID: id, URI: places[i].Cwd.Resolve(name), Mention: mention})
	}
	return matches, nil
}

// A fileIndex remembers the files of the place that was searched last.
type fileIndex struct {
	mu     sync.Mutex // guards the rest, and is held while listing
	key    string
	listed time.Time
	files  []string
}

func (x *fileIndex) names(ctx context.Context, place *tool.Place) ([]string, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if key := place.ID + ":" + string(place.Cwd); key != x.key || time.Since(x.listed) > indexLifetime {
		files, err := listFiles(ctx, place)
		if err != nil {
			return nil, err
		}
		x.key, x.listed, x.files = key, time.Now(), files
	}
	return x.files, nil
}

// listFiles walks each top-level folder by itself, so that a huge one hides no other.
func listFiles(ctx context.Context, place *tool.Place) ([]string, error) {
	top, _, err := place.Files.Walk(ctx, place.Cwd, machine.WalkLimits{Depth: 1, Entries: indexEntries}, place.Profile)
	if err != nil {
		return nil, err
	}
	below := make([][]machine.Entry, len(top))
	var walks errgroup.Group
	walks.SetLimit(8)
	for i, entry := range top {
		if entry.Kind == machine.Directory && !isGenerated(entry.Path.Base()) {
			walks.Go(func() error {
				limits := machine.WalkLimits{Depth: indexDepth, Entries: indexEntries, SkipHidden: true}
				below[i], _, _ = place.Files.Walk(ctx, entry.Path, limits, place.Profile) // an unreadable folder has no matches
				return ctx.Err()
			})
		}
	}
	if err := walks.Wait(); err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range slices.Concat(append(below, top)...) {
		name := entry.Path.RelativeTo(place.Cwd)
		if entry.Kind == machine.Regular && !slices.ContainsFunc(strings.Split(path.Dir(name), "/"), isGenerated) {
			names = append(names, name)
		}
	}
	return names, nil
}

func isGenerated(folder string) bool {
	return slices.Contains([]string{".git", ".hg", ".venv", ".cache", "node_modules", "__pycache__", "target"}, folder)
}

func bestMatches(names []string, query string) []string {
	type match struct {
		name string
		rank int
	}
	var matches []match
	query = strings.ToLower(query)
	for _, name := range names {
		if rank, ok := rankName(strings.ToLower(name), query); ok {
			matches = append(matches, match{name, rank})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.rank-b.rank, len(a.name)-len(b.name), strings.Compare(a.name, b.name))
	})
	var best []string
	for _, m := range matches[:min(len(matches), maxMatches)] {
		best = append(best, m.name)
	}
	return best
}

// rankName is lower for a better match. The query's letters must all occur, in order.
func rankName(name, query string) (rank int, ok bool) {
	switch {
	case strings.HasPrefix(name, query) || strings.HasPrefix(path.Base(name), query):
		return 0, true
	case strings.Contains(name, query):
		return 1, true
	}
	for _, letter := range query {
		if _, name, ok = strings.Cut(name, string(letter)); !ok {
			return 0, false
		}
	}
	return 2, true
}
