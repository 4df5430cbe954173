package guidance

import (
	"context"
	"slices"

	"agent-sidecar/internal/machine"
)

// MaxSettingsFile is how much is read of a file that declares hooks or MCP servers.
const MaxSettingsFile = 1 << 20

// settingsNames are the files in which a project declares hooks and MCP servers.
var settingsNames = []string{".codex/hooks.json", ".codex/config.toml", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json"}

// Settings are those of one folder of a project.
type Settings struct {
	Dir   machine.Path
	Files []machine.File
}

// FindSettings returns the settings from the git root down to the query's folder.
func (q Query) FindSettings(ctx context.Context) ([]Settings, error) {
	p, err := q.readProject(ctx, q.Files, settingsNames, nil, MaxSettingsFile)
	if err != nil {
		return nil, err
	}
	return p.settings(), nil
}

// addSettings reads the files again only if one was cut short.
func (f *Found) addSettings(ctx context.Context, p project) (err error) {
	if !p.query.Project {
		return nil
	}
	f.Settings = p.settings()
	isCut := func(file machine.File) bool { return file.Err == nil && file.Size > int64(len(file.Data)) }
	if slices.ContainsFunc(f.Settings, func(s Settings) bool { return slices.ContainsFunc(s.Files, isCut) }) {
		f.Settings, err = p.query.FindSettings(ctx)
	}
	return err
}

func (p project) settings() (found []Settings) {
	for _, dir := range slices.Backward(p.dirs) {
		settings := Settings{Dir: dir}
		for _, name := range settingsNames {
			if file := p.at[dir.Resolve(name)]; file.Kind == machine.Regular {
				file.Err = p.boundaryAt(dir).check(file)
				settings.Files = append(settings.Files, file)
			}
		}
		if len(settings.Files) > 0 {
			found = append(found, settings)
		}
	}
	return found
}
