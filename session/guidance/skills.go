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
)

const (
	skillName      = "SKILL.md"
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

	boundary *boundary
}

// skillFolders are where a project keeps its skills.
var skillFolders = []string{".agents/skills", ".codex/skills"}

// A skillRoot is a folder to search for skills.
type skillRoot struct {
	dir      machine.Path
	boundary *boundary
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
	_, body, err := splitFrontMatter(clean(files[0].Data))
	return body, err
}

// skillRoots returns those that exist and may be searched, the most specific first.
func (f *Found) skillRoots(p project) (roots []skillRoot) {
	add := func(dir machine.Path, within *boundary) {
		if p.at[dir].Kind != machine.Directory {
			return
		}
		if err := within.check(p.at[dir]); err != nil {
			f.warnf("the skills in %s are left out: %v", dir, err)
			return
		}
		roots = append(roots, skillRoot{dir, within})
	}
	for _, dir := range p.dirs {
		for _, name := range skillFolders {
			add(dir.Resolve(name), p.boundaryAt(dir))
		}
	}
	for _, dir := range p.query.SkillRoots {
		add(dir, nil)
	}
	return roots
}

func (f *Found) addSkills(ctx context.Context, p project) error {
	q, roots := p.query, f.skillRoots(p)
	candidates, faults := make([][]machine.Path, len(roots)), make([]error, len(roots))
	var walks sync.WaitGroup
	for i, root := range roots {
		walks.Go(func() { candidates[i], faults[i] = q.skillPaths(ctx, root.dir) })
	}
	walks.Wait()
	var boundaries []*boundary // of each candidate
	for i, root := range roots {
		if faults[i] != nil {
			f.warnf("the search for skills in %s stopped: %v", root.dir, faults[i])
		}
		boundaries = append(boundaries, slices.Repeat([]*boundary{root.boundary}, len(candidates[i]))...)
	}
	paths := slices.Concat(candidates...)
	if len(paths) == 0 {
		return nil
	}
	files, err := q.Files.Read(ctx, paths, maxFrontMatter, q.Profile)
	for i, file := range files {
		if file.Kind != machine.Regular {
			continue
		}
		if skill, err := parseSkill(file, boundaries[i]); err != nil {
			f.warnf("the skill %s is left out: %v", file.Path, err)
		} else {
			f.Skills = append(f.Skills, skill)
		}
	}
	return err
}

// skillPaths returns where below root a skill could be, as far as it got.
func (q Query) skillPaths(ctx context.Context, root machine.Path) (paths []machine.Path, err error) {
	limits := machine.WalkLimits{Depth: maxSkillDepth, Entries: maxSkillFiles, SkipHidden: true, FollowLinks: true}
	entries, truncated, err := q.Files.Walk(ctx, root, limits, q.Profile)
	if truncated {
		err = fmt.Errorf("it has more than %d entries", maxSkillFiles)
	}
	for _, entry := range entries {
		if entry.Kind == machine.Directory && !strings.HasPrefix(entry.Path.Base(), ".") {
			paths = append(paths, entry.Path.Resolve(skillName))
		}
	}
	slices.Sort(paths)
	return paths, err
}

func parseSkill(file machine.File, within *boundary) (Skill, error) {
	if err := within.check(file); err != nil {
		return Skill{}, err
	}
	if slices.Contains(file.Data, 0) {
		return Skill{}, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	front, _, err := splitFrontMatter(clean(file.Data))
	if err != nil {
		return Skill{}, err
	}
	var fields struct{ Name, Description string }
	// Text pasted from a page has no-break spaces, which YAML does not take for spaces.
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(front, "\u00a0", " ")), &fields); err != nil {
		if strings.Contains(err.Error(), "mapping values are not allowed") {
			err = fmt.Errorf(`%w; a value with ": " in it needs quotes`, err)
		}
		return Skill{}, err
	}
	description := strings.Join(strings.Fields(fields.Description), " ")
	if description == "" {
		return Skill{}, errors.New("its front matter has no description")
	}
	if start := fmt.Sprintf("%.*s", maxDescription, description); start != description {
		description = start + "…"
	}
	return Skill{
		// Without spaces, so that $name can be typed.
		Name:        strings.Join(strings.Fields(cmp.Or(fields.Name, file.Path.Dir().Base())), "-"),
		Description: description,
		Path:        file.Path,
		boundary:    within,
	}, nil
}

// splitFrontMatter keeps the opening fence in front, so that YAML errors name the right line.
func splitFrontMatter(text string) (front, body string, err error) {
	offset := 0
	for line := range strings.Lines(text) {
		fence := strings.TrimRight(line, " \t\n") == "---"
		if offset == 0 && !fence {
			break
		}
		if offset > 0 && fence {
			return text[:offset], strings.TrimSpace(text[offset+len(line):]), nil
		}
		offset += len(line)
	}
	return "", "", fmt.Errorf("it must start with at most %d KiB of front matter between two lines of ---", maxFrontMatter>>10)
}
