package mirror

import (
	"cmp"
	"context"
	"io/fs"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
)

// MakeWay removes the empty folders that have the name of a file which set adds below root, and returns
// what it has done. Such folders do not travel, so the other machine could not know that the name was taken.
func (e *Ends) MakeWay(ctx context.Context, root machine.Path, set patch.Set, disk envs.ExecutorFileSystem, profile sandbox.Profile) (made []machine.LayoutChange, _ error) {
	var added []machine.Name
	for _, edit := range set {
		if edit.NewPath != "" && edit.NewPath != edit.OldPath {
			added = append(added, machine.Name(edit.NewPath.RelativeTo(root)))
		}
	}
	var paths []machine.Path
	for _, name := range e.Source.EmptyFolders(root, added) {
		paths = append(paths, name.In(root))
	}
	if len(paths) == 0 {
		return nil, nil
	}
	folders, err := disk.Read(ctx, paths, 0, profile)
	if err != nil {
		return nil, err
	}
	removals := make([]machine.LayoutChange, len(folders))
	for i, folder := range folders {
		removals[i] = machine.LayoutChange{Path: folder.Path, Before: fs.ModeDir | folder.Mode}
	}
	outcomes, err := disk.Rearrange(ctx, removals, profile)
	for i, failure := range outcomes {
		if failure == nil {
			made = append(made, removals[i])
		}
		err = cmp.Or(err, failure)
	}
	return made, err
}
