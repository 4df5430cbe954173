package session

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
)

// maxMentions bounds the round trips that a pasted log or program can cause.
const maxMentions = 32

// A mention starts a word: @path, @"a path", @environment:path or $skill.
var mentionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s(])([@$])("[^"\n]+"|\S+)`)
})

// addMentions attaches the files and skills that words name. One that names
// nothing is just a word, such as @override or $HOME.
func (m *message) addMentions(ctx context.Context, words string) {
	if !strings.ContainsAny(words, "@$") {
		return
	}
	var loaded []string
	for _, match := range mentionPattern().FindAllStringSubmatch(words, maxMentions) {
		sigil, name := match[1], strings.Trim(strings.TrimRight(match[2], `.,;:!?)'`), `"`)
		switch {
		case name == "":
		case sigil == "@":
			m.mentionFile(ctx, name)
		case !slices.Contains(loaded, name):
			loaded = append(loaded, name)
			m.mentionSkill(ctx, name)
		}
	}
}

func (m *message) mentionFile(ctx context.Context, name string) {
	site, err := m.step.site("")
	if err != nil {
		return
	}
	explicit := false
	if id, path, ok := strings.Cut(name, ":"); ok && id != "" {
		if named, err := m.step.site(id); err == nil {
			site, name, explicit = named, path, true
		}
	}
	file := m.read(ctx, site.EnvironmentID, name)
	if explicit || file.Kind == machine.Regular || file.Kind == machine.Directory {
		m.attach(ctx, site.EnvironmentID, file)
	}
}

func (m *message) mentionSkill(ctx context.Context, name string) {
	environmentID, text, err := m.step.loadSkill(ctx, name)
	switch {
	case err == nil:
		m.parts = append(m.parts, text)
	case environmentID != "": // it is a skill
		m.step.turn.session.warn(err.Error())
	}
}
