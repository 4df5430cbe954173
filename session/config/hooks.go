package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/hook"
)

const hooksName = "hooks.json"

// readHooksFile reads the hooks.json beside config.toml.
func (c *Config) readHooksFile(dirs Dirs) error {
	name := filepath.Join(dirs.Config, hooksName)
	data, err := tomlfile.ReadText(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.noteHooksLeftBehind(dirs)
		return nil
	case err != nil:
		return err
	case len(data) > tomlfile.MaxSize:
		return fmt.Errorf("%s is larger than the limit of 1 MiB", name)
	}
	declared, err := hook.ParseFile(name, data)
	if err != nil {
		return err
	}
	return c.addHooks(name, declared)
}

// noteHooksLeftBehind is for a user who has linked Codex's config.toml, and counts on the hooks beside it.
func (c *Config) noteHooksLeftBehind(dirs Dirs) {
	if _, err := os.Readlink(dirs.File()); err != nil {
		return
	}
	target, _ := filepath.EvalSymlinks(dirs.File()) // Load reports a link to nothing
	theirs := filepath.Join(filepath.Dir(target), hooksName)
	if _, err := os.Stat(theirs); err == nil && target != "" {
		c.Warnings = append(c.Warnings, fmt.Sprintf("The hooks in %s do not run. To use them, link that file into %s too.", theirs, dirs.Config))
	}
}

func (c *Config) readHooksTable(file *tomlfile.File) error {
	for _, event := range file.At("hooks").Children() {
		declared, err := hook.ParseTable(file.File(), map[string]any{event.Name(): c.HooksAsWritten[event.Name()]})
		if err != nil {
			return event.Wrap(errors.Unwrap(err))
		} else if err := c.addHooks(file.File(), declared); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) addHooks(source string, declared hook.Declared) error {
	if declared.Unenforced != "" {
		return fmt.Errorf("%s: a hook for %s is not supported, and ignoring it would allow more than you intend; remove it", source, declared.Unenforced)
	}
	if len(declared.Unsupported) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s: ignoring hooks that are not supported: %s", source, strings.Join(declared.Unsupported, ", ")))
	}
	c.Hooks = append(c.Hooks, declared.Hooks...)
	return nil
}
