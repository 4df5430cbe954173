package guidance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A project is what one read found around a query's folder.
type project struct {
	query Query
	dirs  []machine.Path // from the query's up to the last of roots
	roots []machine.Path // of its repository, and then of any superprojects
	at    map[machine.Path]machine.File
}

// readProject reads, in one round trip, the named files of every folder that
// could turn out to be part of the project, and some others.
func (q Query) readProject(ctx context.Context, reader Reader, names []string, others []machine.Path, limit int64) (project, error) {
	dirs := []machine.Path{q.Dir}
	for dir := q.Dir; q.Project && dir != dir.Dir(); dir = dir.Dir() {
		dirs = append(dirs, dir.Dir())
	}
	paths := slices.Concat(dirs, others)
	if q.Home != "" {
		paths = append(paths, q.Home)
	}
	for _, dir := range dirs {
		for _, name := range slices.Concat(gitFiles, names) {
			paths = append(paths, dir.Resolve(name))
		}
	}
	files, err := reader.Read(ctx, paths, max(limit, maxGitFile), q.Profile)
	if err != nil {
		return project{}, err
	}
	at := make(map[machine.Path]machine.File, len(files))
	for i, file := range files {
		at[paths[i]] = file
	}
	p := project{query: q, at: at}
	p.roots = p.findRoots(dirs)
	p.dirs = dirs[:slices.Index(dirs, p.roots[len(p.roots)-1])+1]
	return p, nil
}

// A boundary says where the links of a project may lead. Whoever wrote the
// project chose them, and must not get the user's other files sent to a model.
// A nil boundary, for the user's own files, lets them lead anywhere.
type boundary struct {
	folders   []machine.Path // with links resolved
	home      machine.Path   // likewise
	allowRead []string
}

// boundaryAt returns the boundary for the files of one of the project's folders.
// A submodule has other authors, so its links cannot reach into its superproject.
func (p project) boundaryAt(dir machine.Path) *boundary {
	home, own, root := p.at[p.query.Home].Resolved, p.at[dir].Resolved, p.at[p.rootOf(dir)].Resolved
	if !p.query.Project || own.Contains(home) {
		return nil
	}
	b := &boundary{folders: []machine.Path{own}, home: home, allowRead: p.query.AllowRead}
	if !root.Contains(home) { // a repository of dotfiles does not vouch for all that is unpacked below it
		b.folders = append(b.folders, root)
	}
	return b
}

// check reports why a file could not be read, or may not be used.
func (b *boundary) check(file machine.File) error {
	inside := func(dir machine.Path) bool {
		return dir.Contains(file.Resolved) && !sandbox.InsideGit(file.Resolved.RelativeTo(dir))
	}
	switch {
	case file.Err != nil || b == nil || file.Kind == machine.Missing || slices.ContainsFunc(b.folders, inside):
		return file.Err
	case file.Kind != machine.Directory && !strings.HasSuffix(string(file.Resolved), ".md"):
		// allow_read also opens credentials, for commands. That must not let a link send them.
		return fmt.Errorf("it leads out of the project's files, to %s", file.Resolved)
	case !sandbox.Allows(b.allowRead, b.home, file.Resolved):
		return fmt.Errorf("it leads out of the project's files, to %s; if that is meant, add that path to allow_read", file.Resolved)
	default:
		return nil
	}
}

// CheckLinks reports a file that is named as one of the project's, but lies
// elsewhere. It costs a round trip if the file's path has a link in it.
func (q Query) CheckLinks(ctx context.Context, file machine.File) error {
	if file.Err != nil || file.Resolved == file.Path {
		return file.Err
	}
	p, err := q.readProject(ctx, q.Files, nil, nil, 0)
	if err != nil {
		return err
	}
	for _, dir := range p.dirs {
		if dir.Contains(file.Path) || p.at[dir].Resolved.Contains(file.Path) {
			return p.boundaryAt(dir).check(file)
		}
	}
	return nil
}
