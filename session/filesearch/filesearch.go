// Package filesearch finds the files of a project by a few letters of their names.
package filesearch

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sahilm/fuzzy"
	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

const (
	// MaxMatches is how many names a search gives.
	MaxMatches    = 50
	maxFolders    = 5
	indexLifetime = 10 * time.Second // about one burst of typing
	indexDepth    = 12
	indexEntries  = 10_000 // below each top-level folder
)

// An Index remembers the files of the place that was searched last. The zero value is ready.
type Index struct {
	mu     sync.Mutex // guards the rest, and is held while listing
	key    string
	listed time.Time
	files  []string
}

// Search returns the names below the place's cwd that have the query's letters in order, the best first.
// It walks the folder only where the machine's tree has no answer, as in a home folder.
func (x *Index) Search(ctx context.Context, tree envs.Tree, place *envs.Place, query string) ([]string, error) {
	if paths, err := tree.Find(ctx, place.Cwd, query, MaxMatches, place.Profile); err == nil {
		names := make([]string, len(paths))
		for i, path := range paths {
			names[i] = path.RelativeTo(place.Cwd)
		}
		return names, nil
	}
	names, err := x.names(ctx, place)
	matches := rank(names, query)
	return matches[:min(len(matches), MaxMatches)], err
}

// WithFolders adds to a search's files those of their folders whose own name completes the query, each
// with a slash at its end. They follow the leading files that have the query in their own name.
func WithFolders(names []string, query string) []string {
	query = strings.ToLower(query)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), query) }
	var folders []string
	for _, name := range names {
		for dir := path.Dir(name); dir != "." && dir != "/" && len(folders) < maxFolders; dir = path.Dir(dir) {
			if has(dir+"/") && !has(path.Dir(dir)+"/") && !slices.Contains(folders, dir+"/") {
				folders = append(folders, dir+"/")
			}
		}
	}
	at := 0
	for at < min(len(names), maxFolders) && has(path.Base(names[at])) {
		at++
	}
	return slices.Insert(slices.Clone(names), at, folders...)
}

func (x *Index) names(ctx context.Context, place *envs.Place) ([]string, error) {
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
func listFiles(ctx context.Context, place *envs.Place) ([]string, error) {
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
	// Of names that match equally well, the shorter comes first.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return names, nil
}

func isGenerated(folder string) bool {
	return slices.Contains([]string{".git", ".hg", ".venv", ".cache", "node_modules", "__pycache__", "target"}, folder)
}

func rank(names []string, query string) []string {
	if query == "" {
		return names
	}
	// The library would put letters that are scattered over the starts of folders before a whole word.
	var whole, scattered []string
	for _, match := range fuzzy.Find(query, names) {
		if strings.Contains(strings.ToLower(match.Str), strings.ToLower(query)) {
			whole = append(whole, match.Str)
		} else {
			scattered = append(scattered, match.Str)
		}
	}
	return append(whole, scattered...)
}
