package guidance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

const (
	skillName         = "SKILL.md"
	codexMetadataName = "agents/openai.yaml" // beside it

	maxFrontMatter = 8 << 10
	maxDescription = 1024
	maxSkillBody   = 256 << 10
	maxSkillDepth  = 3
	maxSkillFiles  = 5000
)

// A Skill is a SKILL.md, known by its front matter.
type Skill struct {
	Name        string
	Description string
	Path        machine.Path
	// UserOnly keeps it from the model until the user names it.
	UserOnly bool
	// NoCommand means that /name does not load it. ArgumentHint says what may follow /name.
	NoCommand    bool
	ArgumentHint string

	argumentNames []string
	isCommand     bool // it is one file, whose front matter is optional
	boundary      *boundary
}

// skillFolders are where a project keeps its skills.
var skillFolders = []string{".agents/skills", ".codex/skills", ".claude/skills"}

// A skillRoot is a folder to search for skills.
type skillRoot struct {
	dir      machine.Path
	boundary *boundary
	commands bool // it holds commands instead
}

// Load reads a skill's instructions.
func (q Query) Load(ctx context.Context, s Skill) (string, error) {
	files, err := q.Files.Read(ctx, []machine.Path{s.Path}, maxSkillBody, q.Profile)
	if err == nil {
		err = s.boundary.check(files[0]) // it may have become a link since it was found
	}
	switch {
	case err != nil:
		return "", err
	case files[0].Kind != machine.Regular:
		return "", fmt.Errorf("%s is gone", s.Path)
	case files[0].Size > maxSkillBody:
		return "", fmt.Errorf("%s is over the limit of %d KiB for a skill", s.Path, maxSkillBody>>10)
	}
	text := clean(files[0].Data)
	_, body, err := splitFrontMatter(text)
	if err != nil && s.isCommand {
		return text, nil
	}
	return body, err
}

// skillRoots returns those that exist and may be searched, the most specific first.
func (f *Found) skillRoots(p project) (roots []skillRoot) {
	add := func(dir machine.Path, within *boundary, commands bool) {
		if p.at[dir].Kind != machine.Directory {
			return
		}
		if err := within.check(p.at[dir]); err != nil {
			f.warnf("the skills in %s are left out: %v", dir, err)
			return
		}
		roots = append(roots, skillRoot{dir, within, commands})
	}
	for _, dir := range p.dirs {
		for _, name := range skillFolders {
			add(dir.Resolve(name), p.boundaryAt(dir), false)
		}
		add(dir.Resolve(commandFolder), p.boundaryAt(dir), true)
	}
	for _, dir := range p.query.SkillRoots {
		add(dir, nil, false)
	}
	for _, dir := range p.query.CommandRoots {
		add(dir, nil, true)
	}
	return roots
}

func (f *Found) addSkills(ctx context.Context, p project) error {
	q, roots := p.query, f.skillRoots(p)
	candidates, faults := make([][]machine.Path, len(roots)), make([]error, len(roots))
	var walks sync.WaitGroup
	for i, root := range roots {
		find := q.skillPaths
		if root.commands {
			find = q.commandPaths
		}
		walks.Go(func() { candidates[i], faults[i] = find(ctx, root.dir) })
	}
	walks.Wait()
	var rootOf []skillRoot // of each candidate
	for i, root := range roots {
		if faults[i] != nil {
			f.warnf("the search for skills in %s stopped: %v", root.dir, faults[i])
		}
		rootOf = append(rootOf, slices.Repeat([]skillRoot{root}, len(candidates[i]))...)
	}
	paths := slices.Concat(candidates...)
	if len(paths) == 0 {
		return nil
	}
	count := len(paths)
	for _, path := range paths[:count] {
		paths = append(paths, path.Dir().Resolve(codexMetadataName))
	}
	files, err := q.Files.Read(ctx, paths, maxFrontMatter, q.Profile)
	if err != nil {
		return err
	}
	for i, file := range files[:count] {
		if file.Kind != machine.Regular && file.Err == nil {
			continue
		}
		switch skill, err := parseSkill(file, files[count+i], rootOf[i]); {
		case q.SkillOff != nil && q.SkillOff(skill.Name, file):
		case err != nil:
			f.warnf("the skill %s is left out: %v", file.Path, err)
		default:
			f.Skills = append(f.Skills, skill)
		}
	}
	return nil
}

func (q Query) walk(ctx context.Context, root machine.Path) ([]machine.Entry, error) {
	limits := machine.WalkLimits{Depth: maxSkillDepth, Entries: maxSkillFiles, SkipHidden: true, FollowLinks: true}
	entries, truncated, err := q.Files.Walk(ctx, root, limits, q.Profile)
	if truncated {
		err = fmt.Errorf("it has more than %d entries", maxSkillFiles)
	}
	return entries, err
}

// skillPaths returns where below root a skill could be, as far as it got.
func (q Query) skillPaths(ctx context.Context, root machine.Path) (paths []machine.Path, err error) {
	entries, err := q.walk(ctx, root)
	spelled := map[machine.Path]string{} // by folder: a skill.md that works on a Mac must work on a devbox too
	for _, entry := range entries {
		if dir, name := entry.Path.Dir(), entry.Path.Base(); strings.EqualFold(name, skillName) && spelled[dir] != skillName {
			spelled[dir] = name
		}
	}
	for _, entry := range entries {
		if entry.Kind == machine.Directory && !strings.HasPrefix(entry.Path.Base(), ".") {
			paths = append(paths, entry.Path.Resolve(cmp.Or(spelled[entry.Path], skillName)))
		}
	}
	slices.Sort(paths)
	return paths, err
}

// parseSkill returns a skill with its name even if it fails, since that may be one which is turned off.
func parseSkill(file, codexMetadata machine.File, root skillRoot) (Skill, error) {
	if root.commands {
		return parseCommand(file, root)
	}
	skill := Skill{Name: file.Path.Dir().Base(), Path: file.Path, boundary: root.boundary}
	if err := root.boundary.check(file); err != nil {
		return skill, err
	}
	text := clean(file.Data)
	if patch.Binary([]byte(text)) {
		return skill, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	front, _, err := splitFrontMatter(text)
	if err != nil {
		return skill, err
	}
	fields := readFields(front)
	// Without spaces, so that $name can be typed.
	skill.Name = strings.Join(strings.Fields(cmp.Or(textOf(fields["name"]), skill.Name)), "-")
	if skill.Description = textOf(fields["description"]); skill.Description == "" {
		return skill, errors.New("its front matter has no description")
	}
	if start := fmt.Sprintf("%.*s", maxDescription, skill.Description); start != skill.Description {
		skill.Description = start + "…"
	}
	skill.UserOnly = userOnly(fields, readFields(clean(codexMetadata.Data)))
	skill.readInvocation(fields)
	return skill, nil
}

// userOnly reads both Claude Code's way of keeping a skill from the model, and Codex's.
func userOnly(front, codexMetadata map[string]yaml.Node) bool {
	for _, spelling := range []string{"disable-model-invocation", "disable_model_invocation"} {
		if disable := front[spelling]; textOf(disable) != "" && !isNo(disable) {
			return true
		}
	}
	policy := codexMetadata["policy"]
	var rules map[string]yaml.Node
	unreadable := policy.Decode(&rules) != nil
	return unreadable || isNo(rules["allow_implicit_invocation"])
}
