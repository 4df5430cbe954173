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
}

// Load reads a skill's instructions.
func (q Query) Load(ctx context.Context, s Skill) (string, error) {
	files, err := q.Files.Read(ctx, []machine.Path{s.Path}, maxSkillBody, q.Profile)
	switch {
	case err != nil:
		return "", err
	case files[0].Err != nil:
		return "", files[0].Err
	case files[0].Kind != machine.Regular:
		return "", fmt.Errorf("%s is gone", s.Path)
	case files[0].Size > maxSkillBody:
		return "", fmt.Errorf("%s is over the limit of %d KiB for a skill", s.Path, maxSkillBody>>10)
	}
	_, body, err := splitFrontMatter(clean(files[0].Data))
	return body, err
}

func (f *Found) addSkills(ctx context.Context, q Query, roots []machine.Path) error {
	candidates, faults := make([][]machine.Path, len(roots)), make([]error, len(roots))
	var walks sync.WaitGroup
	for i, root := range roots {
		walks.Go(func() { candidates[i], faults[i] = q.skillPaths(ctx, root) })
	}
	walks.Wait()
	for i, err := range faults {
		if err != nil {
			f.warnf("the search for skills in %s stopped: %v", roots[i], err)
		}
	}
	paths := slices.Concat(candidates...)
	if len(paths) == 0 {
		return nil
	}
	files, err := q.Files.Read(ctx, paths, maxFrontMatter, q.Profile)
	for _, file := range files {
		if file.Kind != machine.Regular {
			continue
		}
		if skill, err := parseSkill(file); err != nil {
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

func parseSkill(file machine.File) (Skill, error) {
	if file.Err != nil {
		return Skill{}, file.Err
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
