package machine

import (
	"slices"
	"strings"
)

// FoldName returns p with its last element in lower case.
func (p Path) FoldName() Path { return p.Dir().Resolve(strings.ToLower(p.Base())) }

// entry is the name that f has in a folder, without following a link that is there.
func (f File) entry() Path {
	if f.Link != nil {
		return f.Link.At
	}
	return f.Resolved
}

// MarkAliases sets AliasOf where one read has found a file twice, because its
// disk ignores case. Only the folder's listing tells that from two files, so it calls
// list, which returns a folder's entries or nil, for names that differ in case alone.
func MarkAliases(files []File, list func(dir Path) []Entry) {
	alike := map[Path][]*File{}
	for i, file := range files {
		if file.Err == nil && file.Kind == Regular {
			name := file.entry().FoldName()
			alike[name] = append(alike[name], &files[i])
		}
	}
	listed, seen := map[Path]bool{}, map[Path]bool{}
	for name, group := range alike {
		if !slices.ContainsFunc(group, func(file *File) bool { return file.entry() != group[0].entry() }) {
			continue
		}
		if dir := name.Dir(); !seen[dir] {
			seen[dir] = true
			for _, entry := range list(dir) {
				listed[entry.Path] = true
			}
		}
		stored := slices.IndexFunc(group, func(file *File) bool { return listed[file.entry()] })
		for _, file := range group {
			if stored >= 0 && !listed[file.entry()] {
				file.AliasOf = group[stored].entry()
			}
		}
	}
}
