package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"agent-sidecar/internal/machine"
)

// TriggerKind says how a tool reads a Trigger.
type TriggerKind int

// The kinds of Trigger.
const (
	Settings     TriggerKind = iota // of an editor, an agent or a hook manager
	Link                            // a symbolic link to another Trigger, or on the way to one
	GitFile                         // a .git that names the git folder
	GitCommonDir                    // names the folder with the config and hooks
	GitConfig
	GitHooks
)

// A Trigger is a file or folder that one of the user's tools runs, or takes programs from, without asking.
type Trigger struct {
	Path machine.Path // with the links above it followed. It need not exist
	Kind TriggerKind
	Tool string
	// Folder is the one that the user has to open for it to run. It is empty if they need not.
	Folder machine.Path
	// Via is the file that makes it a Trigger, such as a config that includes it. It is empty if its name does.
	Via machine.Path

	plain []string // as in setting
}

// Parts returns what exists of t, less the entries that are plain.
func (t Trigger) Parts() (parts []machine.Path) {
	info, err := os.Lstat(string(t.Path))
	if err != nil {
		return nil
	} else if t.plain == nil || !info.IsDir() {
		return []machine.Path{t.Path}
	}
	for _, name := range namesIn(t.Path) {
		if !matchesAny(t.plain, name) {
			parts = append(parts, t.Path.Resolve(name))
		}
	}
	return parts
}

func (t Trigger) covers(path machine.Path) bool {
	return fold(t.Path).Contains(fold(path)) && setting{plain: t.plain}.covers(partsBelow(t.Path, path))
}

// landmarks are the first parts of all the names that make a folder worth a survey.
var landmarks = sync.OnceValues(func() (exact map[string]bool, wild []string) {
	exact = map[string]bool{gitName: true, "head": true}
	for _, s := range settings {
		for _, name := range s.names {
			if first, _, _ := strings.Cut(name, "/"); strings.Contains(first, "*") {
				wild = append(wild, first)
			} else {
				exact[first] = true
			}
		}
	}
	return exact, wild
})

// IsLandmark reports whether a folder with an entry of this name may have a Trigger.
func IsLandmark(name string) bool {
	exact, wild := landmarks()
	name = fold(name)
	return exact[name] || matchesAny(wild, name)
}

// A Survey lists the triggers that lie in a Profile's writable folders. It reads only the folders
// that it is pointed to and what they refer to, and runs nothing.
type Survey struct {
	// Triggers come after those that lead to them.
	Triggers []Trigger
	// Repositories are those that were found, wherever they lie.
	Repositories []Repository

	profile  Profile
	managed  []managedHook
	seen     map[visit]bool
	personal func() []configEntry
	// These remember their answers, since many triggers share their folders.
	readLink func(machine.Path) string
	namesIn  func(machine.Path) []string
}

// A visit is one step of a Survey, which it takes only once.
type visit struct {
	step       string
	path, from machine.Path
}

// Survey looks at the workspace roots, at the repositories around all that is writable,
// and at the further folders given. It needs p to be resolved.
func (p Profile) Survey(folders []machine.Path) *Survey {
	s := &Survey{profile: p, seen: map[visit]bool{}, readLink: remembering(readLink), namesIn: remembering(namesIn)}
	s.personal = sync.OnceValue(s.readPersonalConfig)
	if p.WritesEverywhere() {
		return s
	}
	for _, root := range p.projects {
		s.folder(root)
	}
	for _, dir := range p.Writable {
		s.repositoriesAround(dir)
	}
	for _, dir := range folders {
		s.folder(dir)
	}
	return s
}

func remembering[T any](ask func(machine.Path) T) func(machine.Path) T {
	answers := map[machine.Path]T{}
	return func(path machine.Path) T {
		answer, known := answers[path]
		if !known {
			answer = ask(path)
			answers[path] = answer
		}
		return answer
	}
}

// WritesEverywhere reports full access, which leaves nothing to guard.
func (p Profile) WritesEverywhere() bool { return p.disabled || slices.Contains(p.Writable, "/") }

func (s *Survey) first(v visit) bool {
	seen := s.seen[v]
	s.seen[v] = true
	return !seen
}

func (s *Survey) folder(dir machine.Path) {
	if !s.first(visit{step: "folder", path: dir}) {
		return
	}
	s.repository(dir)
	if s.profile.InPackages(dir) {
		return
	}
	names := slices.DeleteFunc(namesIn(dir), func(name string) bool { return !IsLandmark(name) })
	for _, kind := range settings {
		for _, pattern := range kind.names {
			s.addMatches(kind.triggerIn(dir), dir, names, pattern)
		}
	}
}

// InPackages reports whether dir lies among a project's dependencies, whose settings are left to commands.
func (p Profile) InPackages(dir machine.Path) bool {
	return slices.ContainsFunc(strings.Split(dir.RelativeTo(deepest(p.Writable, dir)), "/"), holdsPackages)
}

// TempFolder returns the temporary folder that path lies in, unless a folder of the user's choice is nearer.
// It needs p to be resolved.
func (p Profile) TempFolder(path machine.Path) (dir machine.Path, found bool) {
	dir = deepest(p.Writable, path)
	return dir, dir != "" && !slices.Contains(p.projects, dir) && !InsideGit(string(dir))
}

// triggerIn returns the Trigger that s is in dir, without its Path.
func (s setting) triggerIn(dir machine.Path) Trigger {
	if s.inherited {
		dir = ""
	}
	return Trigger{Tool: s.tool, Folder: dir, plain: s.plain}
}

// addMatches adds t for each path below dir that fits pattern. names are those in dir.
func (s *Survey) addMatches(t Trigger, dir machine.Path, names []string, pattern string) {
	first, rest, deeper := strings.Cut(pattern, "/")
	for _, name := range names {
		switch {
		case !matches(first, fold(name)):
		case deeper:
			s.addMatches(t, dir.Resolve(name), namesIn(dir.Resolve(name)), rest)
		default:
			s.add(t, dir.Resolve(name))
		}
	}
}

// add lists t at name, and also where the links among its entries lead.
func (s *Survey) add(t Trigger, name machine.Path) (resolved machine.Path) {
	t = s.follow(t, name)
	if !s.first(visit{step: "add", path: t.Path}) {
		return t.Path
	}
	s.list(t)
	if t.Kind != Settings && t.Kind != GitHooks {
		return t.Path
	}
	for _, name := range s.namesIn(t.Path) {
		if entry := t.Path.Resolve(name); !matchesAny(t.plain, name) && !IsSampleHook(name) && s.readLink(entry) != "" {
			s.list(s.follow(Trigger{Tool: t.Tool, Folder: t.Folder}, entry))
		}
	}
	return t.Path
}

// follow returns t at the end of name's links, and lists those.
func (s *Survey) follow(t Trigger, name machine.Path) Trigger {
	var links []machine.Path
	t.Path, links = traceLinksWith(s.readLink, name)
	for _, link := range links {
		s.list(Trigger{Path: link, Kind: Link, Tool: t.Tool, Folder: t.Folder, Via: t.Via})
		t.Via = link
	}
	return t
}

// list leaves out what no command can write, and a folder that holds a whole workspace.
func (s *Survey) list(t Trigger) {
	if deepest(s.profile.Writable, t.Path) != "" && !slices.ContainsFunc(s.profile.projects, t.Path.Contains) {
		s.Triggers = append(s.Triggers, t)
	}
}

// namesIn also finds the known names in a folder whose mode lets them be opened, but not listed.
func namesIn(dir machine.Path) (names []string) {
	entries, err := os.ReadDir(string(dir)) // it need not be a folder, or exist
	if errors.Is(err, fs.ErrPermission) {
		exact, _ := landmarks()
		return slices.DeleteFunc(slices.Sorted(maps.Keys(exact)), func(name string) bool { return !exists(dir.Resolve(name)) })
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func exists(path machine.Path) bool {
	_, err := os.Lstat(string(path))
	return err == nil
}

// MaxTriggerSize is how much of a Trigger's file is read.
const MaxTriggerSize = 4 << 20

// ReadTrigger returns the content of a regular file. It never waits, as opening a pipe would.
func ReadTrigger(path machine.Path) (data []byte, whole bool) {
	file, err := os.OpenFile(string(path), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	data, err = io.ReadAll(io.LimitReader(file, MaxTriggerSize))
	return data, err == nil && len(data) < MaxTriggerSize
}
