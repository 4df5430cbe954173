package hook

import (
	"regexp"
	"slices"
	"strings"

	"agent-sidecar/internal/lazy"
)

var conditionPattern = lazy.Regexp(`(?s)^\s*([\w-]+)(?:\((.*)\))?\s*$`)

// conditionHolds applies an "if" such as Bash(git push *) or Edit(*.go). In doubt the hook runs.
func (h Hook) conditionHolds(view View) bool {
	parts := conditionPattern().FindStringSubmatch(h.If)
	if parts == nil {
		return true
	}
	tool, glob := parts[1], parts[2]
	if !slices.Contains(view.names, tool) {
		return false
	}
	if path, ok := view.Input["file_path"].(string); ok && glob != "" {
		return globbed(`(.*/)?`, strings.TrimLeft(strings.TrimPrefix(strings.ReplaceAll(glob, "**/", "*"), "./"), "~/"), "").MatchString(path)
	}
	script, ok := view.Input["command"].(string)
	if !ok || glob == "" {
		return true
	}
	commands, err := commandsIn(script, nil)
	further := ""
	for _, suffix := range []string{":*", " *"} {
		if prefix, open := strings.CutSuffix(glob, suffix); open {
			glob, further = prefix, "( .*)?"
		}
	}
	pattern := globbed(`(.*[ /])?`, glob, further) // also behind a wrapper such as sudo
	return err != nil || slices.ContainsFunc(commands, func(words []string) bool {
		return slices.Contains(words, "") || pattern.MatchString(strings.Join(words, " ")) // an empty word was a variable
	})
}

func globbed(before, glob, after string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^` + before + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + after + "$")
}
