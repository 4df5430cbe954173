package sandbox

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
)

// own lists this process's files. It is global because it describes the
// process, whichever connection or thread a Profile comes from.
var own struct {
	sync.Mutex
	paths []string
	// unborn are those that did not exist when they were reserved.
	unborn []machine.Path
}

// published are the entries of a reserved folder that are meant for the model, or for the hooks that share its sandbox.
func published(dir machine.Path) []machine.Path {
	return []machine.Path{dir.Resolve("skills"), dir.Resolve("AGENTS.md"), dir.Resolve("hooks")}
}

// Reserve puts this process's configuration, state or sockets out of the reach
// of every Profile resolved from now on, so that a command can grant itself
// nothing. Only the skills, AGENTS.md and hooks of a reserved folder stay readable.
// A path that is still missing when a command starts may be created as a folder.
func Reserve(paths ...string) {
	own.Lock()
	defer own.Unlock()
	for _, name := range paths {
		absolute, err := filepath.Abs(name)
		if err != nil || name == "" {
			continue
		}
		own.paths = appendNew(own.paths, absolute)
		if _, err := os.Lstat(absolute); err != nil {
			own.unborn = appendNew(own.unborn, machine.Path(absolute))
		}
	}
}

func unbornFolders() []machine.Path {
	own.Lock()
	defer own.Unlock()
	return slices.Clone(own.unborn)
}

// Resolve returns p as it applies on this machine right now: with the links in
// its paths followed, the git folders behind linked worktrees read-only, and
// reserved paths and credential stores hidden, under second mounts too. An executor checks paths against the result.
func (p Profile) Resolve() Profile {
	if p.disabled {
		return p
	}
	r := p
	if p.DefaultRoot != "" && holds(p.DefaultRoot, cmp.Or(p.Home, "/")) {
		r.dropDefaultRoot()
	}
	targets, links := make([]machine.Path, len(r.Writable)), make([][]machine.Path, len(r.Writable))
	isProject := make([]bool, len(r.Writable))
	for i, dir := range r.Writable {
		targets[i], links[i] = traceLinks(dir)
		// New names the .git of each folder that the user chose, and not of the temporary ones.
		isProject[i] = slices.Contains(p.ReadOnly, dir.Resolve(gitName)) || slices.Contains(p.Writable, dir.Resolve(gitName))
	}
	// A command may have put a link in a writable folder, to gain what it leads to.
	planted := func(link machine.Path) bool { return deepestFolded(targets, link.Dir()) != "" }
	named, temp := r.Writable, []machine.Path(nil)
	r.Writable, r.ReadOnly, r.DenyRead, r.AllowRead = nil, nil, slices.Clone(p.DenyRead), slices.Clone(p.AllowRead)
	for i, target := range targets {
		if !slices.ContainsFunc(links[i], planted) {
			r.Writable = appendNew(r.Writable, target)
			if isProject[i] {
				r.projects = appendNew(r.projects, target)
			} else if slices.Contains(tempNames(), named[i]) {
				temp = appendNew(temp, target)
			}
		}
	}
	r.shareTemp(temp)
	for _, name := range p.ReadOnly {
		target := FollowLinks(name)
		if slices.Contains(p.made, target) {
			continue
		}
		r.ReadOnly = appendNew(r.ReadOnly, target)
		if name.Base() != gitName {
			continue
		}
		if dirs := linkedGitDirs(name); len(dirs) > 0 && !slices.Contains(r.Writable, dirs[0]) { // unless granted by name
			r.ReadOnly = appendNew(r.ReadOnly, dirs...)
		}
	}
	if dir := standInHome(); dir != "" && !slices.Contains(r.Writable, "/") && !slices.Contains(r.Writable, dir) {
		r.ReadOnly = appendNew(r.ReadOnly, dir)
	}
	for _, glob := range p.DenyRead {
		fixed, pattern := SplitGlob(glob)
		r.DenyRead = appendNew(r.DenyRead, joinGlob(FollowLinks(fixed), pattern))
	}
	if p.HideCredentials {
		for _, glob := range p.AllowRead {
			fixed, pattern := SplitGlob(glob)
			if target, links := traceLinks(fixed); !slices.ContainsFunc(links, planted) {
				r.AllowRead = appendNew(r.AllowRead, joinGlob(target, pattern))
			}
		}
		r.findCredentials()
	}
	r.reserved, r.survey = reservedPaths(), &lazySurvey{}
	r.addAliases(readMounts())
	return r
}

// standInHome returns the folder that the bootstrap has made for a container's user who has no home to write in.
// It lies in a temporary folder, but holds what a home folder would: the mirrors and caches of all projects.
func standInHome() machine.Path {
	dir, err := machine.ParsePath(os.Getenv("XDG_CACHE_HOME"))
	if err != nil || dir.Base() != "agent-sidecar-"+strconv.Itoa(os.Getuid()) {
		return ""
	}
	return FollowLinks(dir)
}

func (p Profile) isReserved(name machine.Path) bool { return deepestFolded(p.reserved, name) != "" }

func (p Profile) isPublished(name machine.Path) bool {
	return deepest(published(deepestFolded(p.reserved, name)), name) != ""
}

// reservedPaths includes the files that settings are linked to, because people
// keep those in a dotfiles repository, which may well be the workspace.
func reservedPaths() (paths []machine.Path) {
	own.Lock()
	names := slices.Clone(own.paths)
	own.Unlock()
	for _, name := range names {
		dir := FollowLinks(machine.Path(name))
		paths = appendNew(paths, dir)
		for _, folder := range []machine.Path{dir, dir.Resolve("rules")} {
			entries, _ := os.ReadDir(string(folder)) // it need not be a folder, or exist
			for _, entry := range entries {
				if link := folder.Resolve(entry.Name()); entry.Type() == os.ModeSymlink && !slices.Contains(published(dir), link) {
					paths = appendNew(paths, FollowLinks(link))
				}
			}
		}
	}
	return paths
}

// holds reports whether dir is inner or a folder above it. It compares the folders
// and not their names, which links, mounts and a disk that ignores case multiply.
func holds(dir, inner machine.Path) bool {
	outer, err := os.Stat(string(dir))
	if err != nil {
		return false
	}
	for inner = FollowLinks(inner); ; inner = inner.Dir() {
		if info, err := os.Stat(string(inner)); err == nil && os.SameFile(outer, info) {
			return true
		}
		if inner == "/" {
			return false
		}
	}
}

// FollowLinks resolves as much of name as exists.
func FollowLinks(name machine.Path) machine.Path {
	resolved, _ := traceLinks(name)
	return resolved
}

// traceLinks also returns the links on the way. It reads each once, so the two
// results agree whatever happens to the links meanwhile.
func traceLinks(name machine.Path) (resolved machine.Path, links []machine.Path) {
	return traceLinksWith(readLink, name)
}

// readLink returns nothing for what is not a link.
func readLink(path machine.Path) string {
	target, _ := os.Readlink(string(path))
	return target
}

func traceLinksWith(read func(machine.Path) string, name machine.Path) (resolved machine.Path, links []machine.Path) {
	const maxLinks = 40
	resolved = "/"
	for rest := string(name); rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := machine.Path(path.Join(string(resolved), step))
		target := read(next)
		if target == "" || len(links) == maxLinks {
			resolved = next
			continue
		}
		if links, rest = append(links, next), target+"/"+rest; path.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, links
}

// linkedGitDirs returns the folders that the .git file of a linked worktree or
// a submodule stands for, the outermost first. They hold its hooks and configuration.
func linkedGitDirs(dotGit machine.Path) (dirs []machine.Path) {
	target, ok := strings.CutPrefix(readPointer(dotGit), "gitdir: ")
	if !ok {
		return nil
	}
	gitDir := FollowLinks(dotGit.Dir().Resolve(target))
	if common := readPointer(gitDir.Resolve("commondir")); common != "" {
		dirs = append(dirs, FollowLinks(gitDir.Resolve(common)))
	}
	return append(dirs, gitDir)
}

// readPointer returns the line in a small regular file, or nothing.
func readPointer(name machine.Path) string {
	const longest = 4096
	if info, err := os.Stat(string(name)); err != nil || !info.Mode().IsRegular() || info.Size() > longest {
		return ""
	}
	text, _ := os.ReadFile(string(name))
	return strings.TrimSpace(string(text))
}
