package config

import (
	"path/filepath"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/tomlfile"
)

// Skills is the [skills] table.
type Skills struct {
	Switches []SkillSwitch `toml:"config"`
}

// A SkillSwitch is a [[skills.config]] entry. It has a Name or a Path, which is that of a SKILL.md or its folder.
type SkillSwitch struct {
	Name    string `toml:"name"`
	Path    string `toml:"path"`
	Enabled *bool  `toml:"enabled"`
}

// Off reports whether the last entry that names a skill turns it off.
func (s Skills) Off(name string, file machine.File) bool {
	paths := []machine.Path{file.Path, file.Path.Dir(), file.Resolved, file.Resolved.Dir()}
	for _, entry := range slices.Backward(s.Switches) {
		if entry.Name != "" && entry.Name == name || entry.Path != "" && slices.Contains(paths, machine.Path(entry.Path)) {
			return entry.Enabled != nil && !*entry.Enabled
		}
	}
	return false
}

func (c *Config) checkSkills(file *tomlfile.File) error {
	var switches []SkillSwitch
	for i, entry := range c.Skills.Switches {
		key := file.At("skills", "config").Item(i)
		if entry.Name == "" && entry.Path == "" {
			return key.Errorf("needs a name or a path")
		}
		if entry.Path != "" {
			var err error
			if entry.Path, err = file.LocalPath(entry.Path); err != nil {
				return key.At("path").Wrap(err)
			}
			// The skill may be found by another route than the one that the entry takes.
			if resolved, err := filepath.EvalSymlinks(entry.Path); err == nil && resolved != entry.Path {
				switches = append(switches, SkillSwitch{Path: resolved, Enabled: entry.Enabled})
			}
		}
		switches = append(switches, entry)
	}
	c.Skills.Switches = switches
	return nil
}
