package tool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

const (
	maxNamesCompared = 10_000 // in one folder
	maxNameSlips     = 3      // characters in one name
)

// withNearestName adds to the error for a missing path the real file that the model may have meant.
func withNearestName(ctx context.Context, place *envs.Place, path machine.Path, err error) error {
	nearest, found := nearestFile(ctx, place, path)
	if !found {
		return err
	}
	name := nearest.RelativeTo(place.Cwd)
	if foldName(string(nearest)) == foldName(string(path)) { // only escapes can show such a difference
		return fmt.Errorf("%w; did you mean %+q?", err, name)
	}
	return fmt.Errorf("%w; did you mean %q?", err, name)
}

// nearestFile mends each missing part of a path in turn. It sees only what the place's profile lets a command see.
func nearestFile(ctx context.Context, place *envs.Place, path machine.Path) (_ machine.Path, found bool) {
	files, err := place.Files.Read(ctx, []machine.Path{path}, 0, place.Profile)
	if err != nil || files[0].Err != nil || files[0].Kind != machine.Missing {
		return "", false
	}
	var missing []string // the last part first
	nearest := path
	for range files[0].MissingDirs + 1 {
		missing, nearest = append(missing, nearest.Base()), nearest.Dir()
	}
	for i, name := range slices.Backward(missing) {
		entries, _, err := place.Files.Walk(ctx, nearest, machine.WalkLimits{Depth: 1, Entries: maxNamesCompared, FollowLinks: true}, place.Profile)
		entries = slices.DeleteFunc(entries, func(entry machine.Entry) bool { return (entry.Kind == machine.Directory) == (i == 0) })
		if nearest = nearestEntry(name, entries); err != nil || nearest == "" {
			return "", false
		}
	}
	return nearest, nearest != path
}

// nearestEntry returns the entry that name is most likely a slip for, or "".
func nearestEntry(name string, entries []machine.Entry) (best machine.Path) {
	folded := foldName(name)
	limit := min(1+utf8.RuneCountInString(folded)/5, maxNameSlips)
	for _, entry := range entries {
		if entry.Path.Base() == name {
			return entry.Path
		}
		if d := levenshtein.ComputeDistance(folded, foldName(entry.Path.Base())); d <= limit {
			best, limit = entry.Path, d-1
		}
	}
	return best
}

// foldName evens out case, Unicode form and odd spaces, such as the narrow one in a macOS screenshot's name.
func foldName(name string) string { return strings.ToLower(norm.NFKC.String(name)) }
