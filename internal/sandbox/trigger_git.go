package sandbox

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// A Repository is a git folder, and the work tree through which it was found, if any.
type Repository struct{ GitDir, Top machine.Path }

// A configEntry knows its file.
type configEntry struct {
	GitEntry
	file machine.Path
}

func (s *Survey) repositoriesAround(dir machine.Path) {
	for ; s.first(visit{step: "around", path: dir}); dir = dir.Dir() {
		s.repository(dir)
	}
}

// repository adds the triggers of what git would find in dir: a .git, or dir itself as a bare repository.
func (s *Survey) repository(dir machine.Path) {
	if dotGit := dir.Resolve(gitName); exists(dotGit) {
		t := s.follow(Trigger{Kind: GitFile, Tool: "git"}, dotGit)
		if info, err := os.Stat(string(t.Path)); err == nil && !info.IsDir() {
			s.list(t)
			t = s.follow(Trigger{Tool: "git", Via: t.Path}, PointedTo(dir, t.Path))
		}
		s.gitFolder(Repository{t.Path, dir}, t.Via)
	}
	if hasHead(dir) && (exists(dir.Resolve("objects")) || exists(dir.Resolve("commondir"))) {
		s.gitFolder(Repository{GitDir: dir}, "")
	}
}

// hasHead reports whether dir has a HEAD that git may take for that of a repository.
func hasHead(dir machine.Path) bool {
	info, err := os.Lstat(string(dir.Resolve("HEAD")))
	if err != nil || !info.Mode().IsRegular() {
		return err == nil && info.Mode().Type() == os.ModeSymlink
	}
	const idLength = 40
	head, _ := ReadTrigger(dir.Resolve("HEAD"))
	return bytes.HasPrefix(head, []byte("ref:")) || len(head)-len(bytes.TrimLeft(head, "0123456789abcdefABCDEF")) >= idLength
}

// PointedTo returns the folder that a GitFile or GitCommonDir names, relative to dir.
func PointedTo(dir, pointer machine.Path) machine.Path {
	data, _ := ReadTrigger(pointer)
	return PointerTarget(dir, pointer, data)
}

// PointerTarget is PointedTo for a pointer that would hold data.
func PointerTarget(dir, pointer machine.Path, data []byte) machine.Path {
	text, _, _ := strings.Cut(string(data), "\x00")
	if fold(pointer.Base()) != "commondir" {
		text = strings.TrimPrefix(text, "gitdir: ")
	}
	return JoinAsIs(dir, strings.TrimRight(text, "\r\n"))
}

// JoinAsIs is like Path.Resolve, but does not clean the result, because a ".." may follow a link.
func JoinAsIs(dir machine.Path, name string) machine.Path {
	if strings.HasPrefix(name, "/") {
		return machine.Path(name)
	}
	return dir + "/" + machine.Path(name)
}

// gitFolder adds the triggers of a repository, which via leads to. One below a .git counts even while it is broken.
func (s *Survey) gitFolder(repo Repository, via machine.Path) {
	gitDir, top := repo.GitDir, repo.Top
	if !InsideGit(string(gitDir)) && !hasHead(gitDir) || !s.first(visit{"git", gitDir, top}) {
		return
	}
	s.Repositories = append(s.Repositories, repo)
	entries := s.controls(gitDir, via)
	if pointer := gitDir.Resolve("commondir"); exists(pointer) {
		common := s.follow(Trigger{Tool: "git", Via: pointer}, PointedTo(gitDir, pointer)).Path
		entries = append(entries, s.controls(common, pointer)...)
		s.hookManagers(common.Resolve("hooks"), top)
	}
	s.hookManagers(gitDir.Resolve("hooks"), top)
	for _, e := range slices.Concat(s.personal(), entries) {
		if e.Key() == "core.hookspath" && e.Value != "" {
			hooks := s.add(Trigger{Kind: GitHooks, Tool: "git", Via: e.file}, s.expand(cmp.Or(top, gitDir), e.Value))
			s.hookManagers(hooks, top)
			if hooks.Base() == "_" { // Husky's, which run their namesakes one folder up
				s.add(Trigger{Kind: GitHooks, Tool: "git", Via: e.file}, hooks.Dir())
			}
		}
	}
	if s.profile.checkFolders(gitDir) == nil {
		s.gitFoldersBelow(gitDir.Resolve("worktrees"))
		s.gitFoldersBelow(gitDir.Resolve("modules"))
	}
}

// controls adds a git folder's own triggers, and returns its configuration.
func (s *Survey) controls(gitDir, via machine.Path) (entries []configEntry) {
	for _, control := range gitControls {
		t, name := Trigger{Kind: control.kind, Tool: "git", Via: via}, gitDir.Resolve(control.name)
		if control.kind == GitConfig {
			entries = append(entries, s.config(t, name, map[machine.Path]bool{})...)
		} else {
			s.add(t, name)
		}
	}
	return entries
}

// gitFoldersBelow goes deeper than one level, since a submodule's name may have slashes.
func (s *Survey) gitFoldersBelow(dir machine.Path) {
	entries, _ := os.ReadDir(string(dir)) // most repositories have none
	for _, entry := range entries {
		if below := dir.Resolve(entry.Name()); exists(below.Resolve("HEAD")) || exists(below.Resolve("commondir")) {
			t := s.follow(Trigger{Tool: "git"}, below)
			s.gitFolder(Repository{GitDir: t.Path}, t.Via)
		} else if entry.IsDir() {
			s.gitFoldersBelow(below)
		}
	}
}

// config adds a file and those that it includes, on whatever condition, and returns their entries.
func (s *Survey) config(t Trigger, name machine.Path, read map[machine.Path]bool) (all []configEntry) {
	file := s.add(t, name)
	if read[file] {
		return nil
	}
	read[file] = true
	data, _ := ReadTrigger(file)
	entries, _ := ParseGitConfig(data) // git refuses to work with a broken one
	for _, e := range entries {
		all = append(all, configEntry{e, file})
		if t.Via = file; e.Name == "path" && (e.Section == "include" || e.Section == "includeif") {
			all = append(all, s.config(t, s.expand(name.Dir(), e.Value), read)...)
		}
	}
	return all
}

// readPersonalConfig matters because it may name hooks in every repository, or lie in a workspace of dotfiles.
func (s *Survey) readPersonalConfig() (entries []configEntry) {
	home := s.profile.Home
	if home == "" {
		return nil
	}
	xdg := home.Resolve(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), ".config"))
	for _, name := range []machine.Path{"/etc/gitconfig", xdg.Resolve("git/config"), home.Resolve(cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), ".gitconfig"))} {
		entries = append(entries, s.config(Trigger{Kind: GitConfig, Tool: "git"}, name, map[machine.Path]bool{})...)
	}
	return entries
}

// expand returns the path that a value of git's config names.
func (s *Survey) expand(dir machine.Path, value string) machine.Path {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return JoinAsIs(s.profile.Home, rest)
	}
	return JoinAsIs(dir, value)
}

func (s *Survey) hookManagers(hooks, top machine.Path) {
	if top == "" {
		return
	}
	for _, name := range s.namesIn(hooks) {
		if IsSampleHook(name) {
			continue
		}
		hook := hooks.Resolve(name)
		script, _ := ReadTrigger(hook)
		for manager, patterns := range hookManagers {
			if !bytes.Contains(script, []byte(manager)) {
				continue
			}
			m, names := managedHook{hook, top, patterns}, namesIn(top)
			s.managed = append(s.managed, m)
			for _, pattern := range patterns {
				s.addMatches(m.trigger(""), top, names, pattern)
			}
		}
	}
}

// IsSampleHook reports whether git ignores a file of this name among its hooks. rsync writes one as .NAME.sample.RANDOM first.
func IsSampleHook(name string) bool { return strings.Contains(name+".", ".sample.") }
