package config

import (
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/model"
)

// readWebSearch takes Codex's words, and a boolean. Its indexed lies between the two modes, and gets the narrower.
func (c *Config) readWebSearch(file *tomlfile.File) error {
	key := file.At("web_search")
	switch key.Text() {
	case "live", "true":
		c.WebSearch = model.LiveSearch
	case "cached", "indexed":
		c.WebSearch = model.CachedSearch
	case "false":
	default:
		return key.OneOf("disabled", "cached", "live")
	}
	return nil
}
