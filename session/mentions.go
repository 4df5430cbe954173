package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"agent-sidecar/envs"
	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// maxMentions bounds the round trips that a pasted log or program can cause.
const maxMentions = 32

// maxFolderNames is how many names the model gets of an attached folder.
const maxFolderNames = 300

var (
	// A mention starts a word: @path, @"a path", @environment:path or $skill.
	mentionPattern = lazy.Regexp(`(?:^|[\s(])([@$])("[^"\n]+"|\S+)`)
	// A path may end in a line, as in :42, :42:7 or :42-50.
	linePattern = lazy.Regexp(`:\d+([:-]\d+)?$`)
	codePattern = lazy.Regexp("(?s)```.*?(```|$)|`[^`\n]*`")
)

// addMentions attaches the files and skills that words name. One that names nothing is just a
// word, such as @override or $HOME, but the user hears of an @name outside code that found no file.
func (m *message) addMentions(ctx context.Context, words string) {
	if !strings.ContainsAny(words, "@$") {
		return
	}
	t := m.step.turn
	var files []string
	for _, match := range mentionPattern().FindAllStringSubmatch(words, -1) {
		sigil, name := match[1], strings.Trim(strings.TrimRight(match[2], `.,;:!?)'`), `"`)
		switch {
		case name == "":
		case sigil == "$":
			t.calledFor[name] = true
		case len(files) <= maxMentions && !slices.Contains(files, name):
			files = append(files, name)
		}
	}
	if len(files) > maxMentions {
		files = files[:maxMentions]
		t.session.warn(fmt.Sprintf("Only the first %d words of a message that begin with @ are looked up as files.", maxMentions))
	}
	var unmatched []string
	prose := codePattern().ReplaceAllString(words, "")
	for _, name := range files {
		meant := strings.ContainsFunc(name, unicode.IsLetter) && (strings.Contains(prose, "@"+name) || strings.Contains(prose, `@"`+name))
		if !m.mentionFile(ctx, name) && meant {
			unmatched = append(unmatched, "@"+patch.Clip(name, 80))
		}
	}
	if len(unmatched) > 0 { // each time, unlike Session.warn
		message := "Nothing was attached for " + strings.Join(unmatched, ", ") + ": there is no such file or folder."
		t.session.events.Publish(thread.Warning{ThreadID: t.session.id, Message: message})
	}
	m.parts = append(m.parts, m.step.skillsCalledFor(ctx)...)
}

func (m *message) mentionFile(ctx context.Context, name string) (found bool) {
	selected, err := m.step.environment("")
	explicit := false
	if id, path, ok := strings.Cut(name, ":"); ok && id != "" {
		if named, unknown := m.step.environment(id); unknown == nil {
			selected, name, explicit, err = named, path, true, nil
		}
	}
	if err != nil {
		return false
	}
	file := m.read(ctx, selected.EnvironmentID, linePattern().ReplaceAllString(name, ""))
	exists := file.Kind == machine.Regular || file.Kind == machine.Directory || errors.Is(file.Err, sandbox.ErrDenied)
	if found = explicit || exists || errors.Is(file.Err, errStoppedUnread); found {
		m.attach(selected.EnvironmentID, file)
	}
	return found
}

// listing names what lies in an attached folder, as far as the agent may see it.
func listing(ctx context.Context, place *envs.Place, dir machine.Path) []byte {
	entries, truncated, err := place.Files.Walk(ctx, dir, machine.WalkLimits{Depth: 3, Entries: maxFolderNames, SkipHidden: true}, place.Profile)
	if err != nil {
		return fmt.Appendf(nil, "[it cannot be listed: %v]", err)
	}
	var lines []string
	for _, entry := range entries {
		if lines = append(lines, entry.Path.RelativeTo(dir)); entry.Kind == machine.Directory {
			lines[len(lines)-1] += "/"
		}
	}
	if slices.Sort(lines); truncated {
		lines = append(lines, "[there is more]")
	}
	return []byte(strings.Join(lines, "\n"))
}

// skillsCalledFor loads, once, each of this step's skills that the user has named.
func (st *stepContext) skillsCalledFor(ctx context.Context) (texts []string) {
	t := st.turn
	for _, skill := range st.skills {
		if !t.calledFor[skill.Name] {
			continue
		}
		delete(t.calledFor, skill.Name)
		if text, err := skillText(ctx, skill); err == nil {
			texts = append(texts, text)
		} else if ctx.Err() == nil {
			t.session.warn(err.Error())
		}
	}
	return texts
}

// lateSkills are those that the user named before their machine was ready.
func (st *stepContext) lateSkills(ctx context.Context) (entries []*model.Entry) {
	for _, text := range st.skillsCalledFor(ctx) {
		entries = append(entries, &model.Entry{Kind: model.Context, Text: text})
	}
	return entries
}
