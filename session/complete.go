package session

import (
	"maps"
	"slices"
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
