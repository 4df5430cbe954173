package session

import (
	"maps"
	"slices"
)

// ModelChoices lists, with no I/O, the models that config.toml names and the current model's efforts.
func (s *Session) ModelChoices() (models, efforts []string) {
	c := s.configuration()
	models = slices.Collect(maps.Keys(c.config.Models))
	if c.config.Model != "" {
		models = append(models, c.config.Model)
	}
	slices.Sort(models)
	return slices.Compact(models), c.catalog.Info(c.settings.Model).Efforts
}
