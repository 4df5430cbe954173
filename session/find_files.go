package session

import (
	"context"
	"path"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/filesearch"
	"agent-sidecar/session/settings"
)

// A searchRoot is a folder of the workspace, as the cwd of its place.
type searchRoot struct {
	*envs.Place
	tree envs.Tree
	// home is the machine's own cwd, from which a mention is written.
	home machine.Path
}

// searchRoots returns a machine's cwd and then its extra roots, or nothing unless it is selected and ready.
func (s *Session) searchRoots(ctx context.Context, v settings.Version, id string) []searchRoot {
	selection, selected := settings.Find(v.Settings.Environments, id)
	if !selected {
		return nil
	}
	environments := v.Snapshot(s.withBuffers)
	place, ready := environments.ReadyPlace(ctx, selection)
	if !ready {
		return nil
	}
	roots := []searchRoot{{place, environments.Environment(id).Tree(), place.Cwd}}
	for _, extra := range v.Settings.ExtraRoots {
		if extra.EnvironmentID == id && !place.Cwd.Contains(extra.URI) {
			other := *place
			other.Cwd = extra.URI
			roots = append(roots, searchRoot{&other, roots[0].tree, place.Cwd})
		}
	}
	return roots
}

// match describes a name below the root, which ends in a slash if it is a folder's.
func (r searchRoot) match(prefix, name string) thread.FileMatch {
	uri, folder := r.Cwd.Resolve(name), strings.HasSuffix(name, "/")
	mention := prefix + uri.RelativeTo(r.home)
	if folder {
		mention += "/"
	}
	if strings.ContainsAny(mention, " \t") {
		mention = `"` + mention + `"`
	}
	return thread.FileMatch{EnvironmentID: r.ID, URI: uri, Mention: mention, Folder: folder}
}

// machineIn splits "environment:rest" if that names a selected machine. Anything else is on the primary.
func machineIn(v settings.Version, text string) (id, prefix, rest string) {
	if named, rest, ok := strings.Cut(text, ":"); ok && slices.Contains(v.SelectedIDs(), named) {
		return named, named + ":", rest
	}
	id, _ = v.PrimaryID()
	return id, "", text
}

// SearchFiles completes an @ mention, with files and folders. A query that starts
// with "environment:" searches that machine, and any other the primary.
func (s *Session) SearchFiles(ctx context.Context, query string) ([]thread.FileMatch, error) {
	v := s.version()
	id, prefix, query := machineIn(v, strings.TrimPrefix(query, `"`))
	roots := s.searchRoots(ctx, v, id)
	found := make([][]string, len(roots))
	for i, root := range roots {
		names, err := s.fileIndex.Search(ctx, root.tree, root.Place, strings.TrimPrefix(query, string(root.Cwd)+"/"))
		if err != nil {
			return nil, err
		}
		found[i] = filesearch.WithFolders(names, query)
	}
	var matches []thread.FileMatch
	for rank := range filesearch.MaxMatches { // the roots take turns, so that a large one hides no other
		for i, names := range found {
			if rank < len(names) && len(matches) < filesearch.MaxMatches {
				matches = append(matches, roots[i].match(prefix, names[rank]))
			}
		}
	}
	return matches, nil
}

// LocateFile returns the files that a name in an answer may mean: the one at that path, or else those
// whose paths end in it. Without an environment it tries the primary first, and then the other machines.
func (s *Session) LocateFile(ctx context.Context, environmentID, name string) ([]thread.FileMatch, error) {
	v := s.version()
	ids := []string{environmentID}
	if environmentID == "" {
		id, prefix, rest := machineIn(v, name)
		if ids, name = []string{id}, rest; prefix == "" {
			ids = v.SelectedIDs()
		}
	}
	for _, id := range ids {
		prefix := id + ":"
		if primary, _ := v.PrimaryID(); id == primary {
			prefix = ""
		}
		if matches, err := s.locateIn(ctx, s.searchRoots(ctx, v, id), prefix, name); len(matches) > 0 || err != nil {
			return matches, err
		}
	}
	return nil, thread.Errorf(thread.NotFound, "no file %s was found on %s", name, strings.Join(ids, " or "))
}

func (s *Session) locateIn(ctx context.Context, roots []searchRoot, prefix, name string) (matches []thread.FileMatch, _ error) {
	for _, root := range roots {
		files, err := root.Files.Read(ctx, []machine.Path{root.Resolve(name)}, 0, root.Profile)
		if err != nil {
			return nil, err
		} else if files[0].Kind == machine.Regular {
			return []thread.FileMatch{root.match(prefix, string(files[0].Path))}, nil
		}
	}
	name = path.Clean(name)
	for _, root := range roots {
		names, err := s.fileIndex.Search(ctx, root.tree, root.Place, "/"+name)
		if err != nil {
			return nil, err
		}
		for _, found := range names {
			if strings.HasSuffix(found, "/"+name) {
				matches = append(matches, root.match(prefix, found))
			}
		}
	}
	return matches, nil
}
