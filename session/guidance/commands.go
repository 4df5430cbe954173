package guidance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// commandFolder is where a project keeps its commands: skills of one file each, which only the user can load.
const commandFolder = ".claude/commands"

// maxDefaultDescription is how much of its first line describes a command that has no description.
const maxDefaultDescription = 100

var (
	// A path such as /etc/hosts is no command.
	invocationPattern  = lazy.Regexp(`(?s)^/([^\s/]+)(?:\s+(.*))?$`)
	wordPattern        = lazy.Regexp(`"([^"]*)"|'([^']*)'|(\S+)`)
	placeholderPattern = lazy.Regexp(`\$ARGUMENTS\[(\d+)\]|\$\{CLAUDE_SKILL_DIR\}|\$(\w+)`)
)

// Invocation splits a message such as "/release 1.2".
func Invocation(message string) (name, arguments string, ok bool) {
	parts := invocationPattern().FindStringSubmatch(message)
	if parts == nil {
		return "", "", false
	}
	return parts[1], strings.TrimSpace(parts[2]), true
}

// Fill puts a command's arguments into the skill's instructions. A placeholder
// that no argument answers stays as it is, since it may be part of a script.
func (s Skill) Fill(body, arguments string) string {
	var words []string
	for _, word := range wordPattern().FindAllStringSubmatch(arguments, -1) {
		words = append(words, word[1]+word[2]+word[3])
	}
	return placeholderPattern().ReplaceAllStringFunc(body, func(placeholder string) string {
		parts := placeholderPattern().FindStringSubmatch(placeholder)
		name := parts[1] + parts[2]
		index, err := strconv.Atoi(name)
		if err != nil {
			index = slices.Index(s.argumentNames, name)
		}
		switch {
		case name == "":
			return string(s.Path.Dir())
		case name == "ARGUMENTS":
			return arguments
		case 0 <= index && index < len(words):
			return words[index]
		default:
			return placeholder
		}
	})
}

// readInvocation takes from front matter what concerns the skill as a command.
func (s *Skill) readInvocation(fields map[string]yaml.Node) {
	s.ArgumentHint, s.NoCommand = textOf(fields["argument-hint"]), isNo(fields["user-invocable"])
	names := fields["arguments"]
	if names.Decode(&s.argumentNames) != nil {
		s.argumentNames = strings.Fields(textOf(names))
	}
}

// commandPaths returns the commands below root, as far as it got.
func (q Query) commandPaths(ctx context.Context, root machine.Path) (paths []machine.Path, err error) {
	entries, err := q.walk(ctx, root)
	for _, entry := range entries {
		if name := entry.Path.Base(); entry.Kind != machine.Directory && strings.HasSuffix(name, ".md") && name[0] != '.' {
			paths = append(paths, entry.Path)
		}
	}
	slices.Sort(paths)
	return paths, err
}

// parseCommand is parseSkill for a command, which is named by its path and needs no front matter.
func parseCommand(file machine.File, root skillRoot) (Skill, error) {
	name := strings.ReplaceAll(strings.TrimSuffix(file.Path.RelativeTo(root.dir), ".md"), "/", ":")
	command := Skill{Name: strings.Join(strings.Fields(name), "-"), Path: file.Path, UserOnly: true, isCommand: true, boundary: root.boundary}
	if err := root.boundary.check(file); err != nil {
		return command, err
	}
	text := clean(file.Data)
	if patch.Binary([]byte(text)) {
		return command, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	front, body, err := splitFrontMatter(text)
	if err != nil {
		body = text
	}
	fields := readFields(front)
	firstLine, _, _ := strings.Cut(strings.TrimLeft(body, "# "), "\n")
	command.Description = fmt.Sprintf("%.*s", maxDescription, cmp.Or(textOf(fields["description"]), patch.Clip(firstLine, maxDefaultDescription)))
	command.readInvocation(fields)
	return command, nil
}
