package session

import (
	"context"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
)

// ModelChoices lists, with no I/O, the models that config.toml names and the current model's efforts.
func (s *Session) ModelChoices() (models, efforts []string) {
	v := s.version()
	models = slices.Collect(maps.Keys(v.Config.Models))
	if v.Config.Model != "" {
		models = append(models, v.Config.Model)
	}
	slices.Sort(models)
	return slices.Compact(models), v.Catalog.Info(v.Settings.Model).Efforts
}

// SearchFiles completes an @ mention. A query that starts with "environment:"
// searches that machine, and any other the primary.
func (s *Session) SearchFiles(ctx context.Context, query string) ([]thread.FileMatch, error) {
	v := s.version()
	ids, prefix := v.SelectedIDs(), ""
	id, _ := v.PrimaryID()
	query = strings.TrimPrefix(query, `"`)
	if named, rest, ok := strings.Cut(query, ":"); ok && slices.Contains(ids, named) {
		id, prefix, query = named, named+":", rest
	}
	selection, selected := settings.Find(v.Settings.Environments, id)
	if !selected {
		return nil, nil
	}
	environments := v.Snapshot(s.withBuffers)
	place, ready := environments.ReadyPlace(ctx, selection)
	if !ready {
		return nil, nil
	}
	names, err := s.fileIndex.Search(ctx, environments.Environment(id).Tree(), place, query)
	if err != nil {
		return nil, err
	}
	var matches []thread.FileMatch
	for _, name := range names {
		mention := prefix + name
		if strings.ContainsAny(mention, " \t") {
			mention = `"` + mention + `"`
		}
		matches = append(matches, thread.FileMatch{EnvironmentID: id, URI: place.Cwd.Resolve(name), Mention: mention})
	}
	return matches, nil
}
