package mcp

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const howToNamePaths = "For a path in the workspace, begin it with " + workspaceVariable + "; otherwise give the server a cwd"

// These are the signs that a value is a path, though nothing is there yet.
var (
	pathOption    = lazy.Regexp(`(?i)[-_](path|file|dir|directory|folder|root|db|out|output)$`)
	fileExtension = lazy.Regexp(`(?i)\.(db|sqlite3?|duckdb|jsonl?|ya?ml|toml|ini|conf|env|csv|txt|log|md|pem)$`)
	// In SQLAlchemy's URLs a relative path follows three slashes, and an absolute one four.
	relativeURL = lazy.Regexp(`(?i)^(?:(?:jdbc:)?(?:sqlite3?|duckdb)(?:\+\w+)?:(?:///?)?|file:)([^/:?][^?]*)`)
)

// A setting is an argument or a variable's value, with the option or variable that it is for.
type setting struct{ name, value string }

func settingsOf(cmd machine.Command) (settings []setting) {
	option := ""
	for _, word := range cmd.Argv[1:] {
		name, value, joined := strings.Cut(word, "=")
		switch {
		case joined && !strings.Contains(name, ":"): // as in --db=./data, but not in a URL's query
			settings, option = append(settings, setting{name, value}), ""
		case strings.HasPrefix(word, "-"):
			option = word
		default:
			settings, option = append(settings, setting{option, word}), ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		settings = append(settings, setting{name, cmd.Env[name]})
	}
	return settings
}

// checkRelativePaths refuses the values that are surely relative paths. It returns those that
// look like one, or that name something in the workspace, as a subcommand may by chance.
func checkRelativePaths(ctx context.Context, env envs.Environment, cmd machine.Command, workspace machine.Path) (doubtful []string, err error) {
	if program := cmd.Argv[0]; strings.Contains(program, "/") && !path.IsAbs(program) {
		return nil, relativePathError(program)
	}
	var words []string
	var paths []machine.Path
	for _, s := range settingsOf(cmd) {
		word, inURL := s.value, relativeURL().FindStringSubmatch(s.value)
		if inURL != nil {
			word = inURL[1]
		}
		switch first, _, _ := strings.Cut(word, "/"); {
		case first == "." || first == "..":
			return nil, relativePathError(word)
		case first == "" || first == "~" || strings.Contains(first, ":"): // no cwd changes these
		case inURL != nil || !strings.Contains(word, "@") && (pathOption().MatchString(s.name) || fileExtension().MatchString(word)):
			doubtful = append(doubtful, word)
		default:
			words, paths = append(words, word), append(paths, workspace.Resolve(first))
		}
	}
	if len(paths) == 0 {
		return doubtful, nil
	}
	files, err := env.Files().Read(ctx, paths, 0, sandbox.Unconfined())
	for i, file := range files {
		if file.Err == nil && file.Kind != machine.Missing {
			doubtful = append(doubtful, words[i])
		}
	}
	return doubtful, err
}

func relativePathError(word string) error {
	return fmt.Errorf("%q is a relative path, but a server does not start in the workspace. %s", word, howToNamePaths)
}
