package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
)

// ErrTrigger is the refusal to write a Trigger or a temporary file of the user's, which an approval of that path lifts.
var ErrTrigger = fmt.Errorf("%w", ErrDenied)

// maxShielded is how many triggers a Layout makes read-only, since each costs a command a mount.
const maxShielded = 64

// Guarding returns p with the further folders in which its Layout looks for triggers. It leaves those
// below made writable, where commands have made a repository of their own and the caller watches over it.
func (p Profile) Guarding(folders, made []machine.Path) Profile {
	p.guarded, p.made = folders, made
	return p
}

// shielded returns the existing triggers that a command could write, the uppermost first.
func (p Profile) shielded() (paths []machine.Path) {
	// Those at the top of a root, or of a git folder that was granted, come before all others.
	rank := func(t Trigger) int {
		if slices.Contains(p.Writable, t.Path.Dir()) {
			return 0
		}
		return strings.Count(string(t.Path), "/")
	}
	triggers := p.Survey(p.guarded).Triggers
	slices.SortStableFunc(triggers, func(a, b Trigger) int { return rank(a) - rank(b) })
	for _, t := range triggers {
		// Naming a Trigger opens it, but to name a repository's .git file is to mean its folder.
		opened := t.Kind != GitFile && slices.Contains(p.Writable, t.Path)
		if t.Kind != Link && !opened && deepest(p.made, t.Path) == "" && p.checkFolders(t.Path) == nil {
			if paths = appendNew(paths, p.lessGranted(t, t.Parts())...); len(paths) >= maxShielded {
				return paths[:maxShielded]
			}
		}
	}
	return paths
}

// lessGranted takes the granted files out of a Trigger's parts. A folder that holds one gives way
// to its other entries, since git replaces a file by removing it.
func (p Profile) lessGranted(t Trigger, parts []machine.Path) (rest []machine.Path) {
	for _, part := range parts {
		switch {
		case p.Grants(t, part):
		case slices.ContainsFunc(p.Writable, func(file machine.Path) bool { return part.Contains(file) && p.Grants(t, file) }):
			rest = append(rest, p.lessGranted(t, Trigger{Path: part, plain: []string{}}.Parts())...)
		default:
			rest = append(rest, part)
		}
	}
	return rest
}

// Grants reports whether p names this file of a Trigger, so that a command may put anything in it.
// That never goes for a git folder's own config: named, it is writable, but keeps only harmless keys.
func (p Profile) Grants(t Trigger, file machine.Path) bool {
	return slices.Contains(p.Writable, file) && (t.Kind == Settings || t.Kind == GitHooks || t.Kind == GitConfig && file.Base() != "config")
}

// Guards reports whether a file is kept from commands only because it runs unasked. It needs p to be resolved.
func (p Profile) Guards(file machine.Path) bool {
	root := deepest(p.Writable, file)
	if p.survey == nil || p.WritesEverywhere() || file == root || deepest(p.projects, file) == "" && !InsideGit(string(root)) || p.checkFolders(file) != nil {
		return false
	}
	if NamesSetting(file.RelativeTo(root)) {
		return true
	}
	_, found := p.survey.toolThatRuns(p, root, file)
	return found
}

// NamesSetting reports whether a relative path is, by its names alone, a setting that commands may not write.
func NamesSetting(relative string) bool {
	_, found := toolThatRuns(relative)
	return found && !slices.ContainsFunc(strings.Split(relative, "/"), holdsPackages)
}

// A lazySurvey grows as the paths of file tools are checked against it.
type lazySurvey struct {
	sync.Mutex
	*Survey
}

// checkTrigger reports that a path below root is a Trigger. Until p is resolved, it goes by names alone.
func (p Profile) checkTrigger(root, path machine.Path) error {
	if path == root || p.WritesEverywhere() {
		return nil
	}
	tool, found := toolThatRuns(path.RelativeTo(root))
	if !found && p.survey != nil {
		tool, found = p.survey.toolThatRuns(p, root, path)
	}
	if !found {
		return nil
	}
	return fmt.Errorf("%w: %s can make %s run programs by itself, outside the sandbox", ErrTrigger, path, tool)
}

func (s *lazySurvey) toolThatRuns(p Profile, root, path machine.Path) (tool string, found bool) {
	s.Lock()
	defer s.Unlock()
	if s.Survey == nil {
		var folders []machine.Path
		if p.index != nil { // a nested repository or a link may name a file that is far from it
			folders = p.index.Landmarks(p.projects, time.Time{})
		}
		s.Survey = p.Survey(folders)
	}
	s.repositoriesIn(root)
	for dir := path.Dir(); len(dir) > len(root); dir = dir.Dir() {
		s.folder(dir)
		s.repositoriesIn(dir)
	}
	for _, t := range s.Triggers {
		if len(t.Path) > len(root) && t.covers(path) {
			return t.Tool, true
		}
	}
	for entry := path; len(entry) > len(root); entry = entry.Dir() {
		if i := slices.IndexFunc(s.managed, func(m managedHook) bool { return m.reads(entry) }); i >= 0 {
			return s.managed[i].trigger(entry).Tool, true
		}
	}
	// A folder with a HEAD becomes a repository as soon as it has these.
	for dir := path.Dir(); root.Contains(dir); dir = dir.Dir() {
		for _, name := range []string{"objects", "commondir"} {
			if entry := dir.Resolve(name); fold(entry).Contains(fold(path)) && !exists(entry) && hasHead(dir) {
				return "git", true
			}
		}
	}
	return "", false
}

// repositoriesIn surveys the clones directly in dir, which may share hooks or a config that lie beside them.
func (s *Survey) repositoriesIn(dir machine.Path) {
	if !s.first(visit{step: "repositories", path: dir}) {
		return
	}
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if clone := dir.Resolve(entry.Name()); entry.IsDir() && exists(clone.Resolve(gitName)) {
			s.repository(clone)
		}
	}
}

// grantedGitControls is for an executor that cannot survey. It goes by the names of the writable folders.
func (p Profile) grantedGitControls() (paths []machine.Path) {
	for _, dir := range p.Writable {
		if dir.Base() == gitName || InsideGit(string(dir)) && slices.Contains([]string{"worktrees", "modules"}, dir.Dir().Base()) {
			for _, control := range gitControls {
				paths = append(paths, dir.Resolve(control.name))
			}
			paths = append(paths, dir.Resolve("modules"))
		}
	}
	return slices.DeleteFunc(paths, func(path machine.Path) bool { return slices.Contains(p.Writable, path) })
}
