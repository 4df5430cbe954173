package gate

import (
	"context"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/session/policy"
)

// maxPointer is the longest .git or commondir file that is believed.
const maxPointer = 4096

// A repository is what git would find from some folder. Its paths have their links followed.
type repository struct {
	top machine.Path // of the working tree
	// gitDirs holds the folder that all its worktrees share and then, if that is another, this one's own.
	gitDirs []machine.Path
	// placeCwd is where the cwd of the place that it was found from leads.
	placeCwd machine.Path
	// fresh means that a confined command has made it, so that the machine does not keep it read-only.
	fresh bool
}

// A machineFolder names a folder among those of all machines.
type machineFolder struct {
	machine policy.Machine
	dir     machine.Path
}

// A finder looks for repositories on one machine. It runs no git, which would heed their config.
type finder struct {
	files envs.Reader
	place *envs.Place
}

func finderAt(t *Turn, place *envs.Place) finder {
	return finder{t.Environments.Environment(place.ID).Files(), place}
}

func (f finder) read(ctx context.Context, paths ...machine.Path) ([]machine.File, error) {
	return f.files.Read(ctx, paths, maxPointer, f.place.Profile)
}

// find returns nil if dir is in no repository. The usual kind takes one round trip.
func (f finder) find(ctx context.Context, dir machine.Path) (*repository, error) {
	files, err := f.readAround(ctx, dir)
	if err == nil && files[0].Err == nil && files[0].Resolved != dir { // git climbs from where the links lead
		files, err = f.readAround(ctx, files[0].Resolved)
	}
	if err != nil {
		return nil, err
	}
	for found := range slices.Chunk(files[2:], 3) {
		dotGit, head, objects := found[0], found[1], found[2]
		r := &repository{top: dotGit.Path.Dir(), placeCwd: files[1].Resolved, fresh: dotGit.Fresh}
		if isGitDir(head, objects) {
			r.gitDirs = []machine.Path{dotGit.Resolved}
			return r, nil
		}
		if target, ok := strings.CutPrefix(pointer(dotGit), "gitdir: "); ok {
			if r.gitDirs, err = f.follow(ctx, r.top.Resolve(target)); len(r.gitDirs) == 0 {
				return nil, err
			}
			return r, nil
		}
	}
	return nil, nil
}

// readAround returns dir, the cwd, and then the .git, HEAD and objects of each folder from dir upwards.
func (f finder) readAround(ctx context.Context, dir machine.Path) ([]machine.File, error) {
	paths := []machine.Path{dir, f.place.Cwd}
	for ; ; dir = dir.Dir() {
		paths = append(paths, dir.Resolve(".git"), dir.Resolve(".git/HEAD"), dir.Resolve(".git/objects"))
		if dir == "/" {
			return f.read(ctx, paths...)
		}
	}
}

// follow returns the folders behind the .git file of a submodule or a linked worktree.
// A command may have written that file, so each must prove to be a git folder.
func (f finder) follow(ctx context.Context, dir machine.Path) ([]machine.Path, error) {
	own, err := f.read(ctx, dir, dir.Resolve("HEAD"), dir.Resolve("objects"), dir.Resolve("commondir"))
	switch {
	case err != nil:
		return nil, err
	case own[1].Kind != machine.Regular:
		return nil, nil
	case isGitDir(own[1], own[2]):
		return []machine.Path{own[0].Resolved}, nil
	}
	dir = own[0].Resolved.Resolve(pointer(own[3]))
	shared, err := f.read(ctx, dir, dir.Resolve("HEAD"), dir.Resolve("objects"))
	if err != nil || !isGitDir(shared[1], shared[2]) {
		return nil, err
	}
	return []machine.Path{shared[0].Resolved, own[0].Resolved}, nil
}

func isGitDir(head, objects machine.File) bool {
	return head.Kind == machine.Regular && objects.Kind == machine.Directory
}

func pointer(file machine.File) string { return strings.TrimSpace(string(file.Data)) }

// holdsHome reports whether the working tree or a git folder is / or holds the home folder.
func (r *repository) holdsHome(info machine.Info) bool {
	return slices.ContainsFunc(append([]machine.Path{r.top}, r.gitDirs...), func(dir machine.Path) bool {
		return sandbox.DefaultRoots(dir, info) == nil
	})
}

// holdsRoot reports whether the thread works in this repository.
func (r *repository) holdsRoot(place *envs.Place) bool {
	return r.top.Contains(r.placeCwd) || slices.ContainsFunc(place.Roots(), r.top.Contains)
}

// spellings adds the name that a path has below a cwd that is a link, which is how a profile knows it.
func (r *repository) spellings(place *envs.Place, path machine.Path) []machine.Path {
	if !r.placeCwd.Contains(path) || sandbox.DefaultRoots(r.placeCwd, place.Info) == nil {
		return []machine.Path{path}
	}
	return []machine.Path{path, place.Cwd.Resolve(path.RelativeTo(r.placeCwd))}
}

func (r *repository) canWrite(place *envs.Place, path machine.Path) bool {
	return slices.ContainsFunc(r.spellings(place, path), func(name machine.Path) bool { return place.Profile.CheckWrite(name) == nil })
}

func (r *repository) listed(place *envs.Place, list []machine.Path, path machine.Path) bool {
	return slices.ContainsFunc(r.spellings(place, path), func(name machine.Path) bool { return slices.Contains(list, name) })
}

// canCommit reports whether commands may write the git folders.
func (r *repository) canCommit(place *envs.Place) bool {
	// The folders behind a root's .git are read-only wherever they lie, unless they are named.
	if !r.fresh && r.listed(place, place.Profile.ReadOnly, r.top.Resolve(".git")) && !r.listed(place, place.Profile.Writable, r.gitDirs[0]) {
		return false
	}
	return r.unprotected(place) || !slices.ContainsFunc(r.gitDirs, func(dir machine.Path) bool { return !r.canWrite(place, dir.Resolve("index")) })
}

// unprotected reports whether the git folders are writable like any other, as those of a clone in a subfolder are.
func (r *repository) unprotected(place *envs.Place) bool {
	return !slices.ContainsFunc(r.gitDirs, func(dir machine.Path) bool {
		above, _, _ := strings.Cut(string(dir)+"/", "/.git/")
		dotGit := machine.Path(above).Resolve(".git")
		return !r.canWrite(place, dotGit.Dir()) || !r.fresh && r.listed(place, slices.Concat(place.Profile.ReadOnly, place.Profile.Writable), dotGit)
	})
}

// inGitDir also reports whether the path is part of the config or the hooks, which no opening covers.
func (r *repository) inGitDir(path machine.Path) (inside, control bool) {
	for _, dir := range r.gitDirs {
		if dir.Contains(path) {
			name, _, _ := strings.Cut(path.RelativeTo(dir), "/")
			inside, control = true, control || name == "hooks" || strings.HasPrefix(name, "config")
		}
	}
	return inside, control
}
