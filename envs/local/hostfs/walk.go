package hostfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Listing is the result of a walk.
type Listing struct {
	Entries []machine.Entry
	// Truncated says that a limit on entries or folders cut the walk short.
	Truncated bool
	// Unreadable holds why each folder that could not be entered was left out.
	Unreadable map[machine.Path]error
}

// Walk lists the files and folders below dir, shallowest first and then by
// name. It leaves out what the profile hides.
func (a Access) Walk(dir machine.Path, limits machine.WalkLimits) (Listing, error) {
	known, profile := a.known, a.profile
	top, err := a.find(dir)
	if err != nil {
		return Listing{}, err
	}
	type folder struct {
		shown, resolved machine.Path
		depth           int
	}
	listing := Listing{Unreadable: map[machine.Path]error{}}
	entered := map[machine.Path]bool{top.path: true}
	for queue := []folder{{dir, top.path, 1}}; len(queue) > 0; queue = queue[1:] {
		current := queue[0]
		room := limits.Entries - len(listing.Entries)
		names, err := readDir(current.resolved, room+1, func(name fs.DirEntry) bool {
			_, kind := known.child(current.resolved, name, limits.FollowLinks, profile)
			return kind == machine.Regular || kind == machine.Directory
		})
		if err != nil && current.depth == 1 {
			return Listing{}, err
		} else if err != nil {
			listing.Unreadable[current.shown] = err
		}
		for _, name := range names[:min(room, len(names))] {
			resolved, kind := known.child(current.resolved, name, limits.FollowLinks, sandbox.Unconfined())
			shown := current.shown.Resolve(name.Name())
			listing.Entries = append(listing.Entries, machine.Entry{Path: shown, Kind: kind})
			hidden := limits.SkipHidden && strings.HasPrefix(name.Name(), ".")
			switch {
			case kind != machine.Directory || current.depth >= limits.Depth || hidden || entered[resolved]:
			case len(entered) == limits.Folders:
				listing.Truncated = true
			default:
				entered[resolved] = true
				queue = append(queue, folder{shown, resolved, current.depth + 1})
			}
		}
		if len(names) > room {
			listing.Truncated = true
			break
		}
	}
	return listing, nil
}

// child says where a name in a resolved folder leads. What is hidden or broken is Missing.
func (r resolver) child(dir machine.Path, name fs.DirEntry, followLinks bool, profile sandbox.Profile) (machine.Path, machine.Kind) {
	path := dir.Resolve(name.Name())
	if name.Type()&fs.ModeSymlink != 0 && followLinks {
		found, err := r.readable(path, profile)
		if err != nil {
			return path, machine.Missing
		}
		return found.path, kindOf(found.info)
	}
	if profile.CheckRead(path) != nil {
		return path, machine.Missing
	}
	return path, kindOfMode(name.Type())
}

// readDir returns, sorted, up to limit of the names in dir that keep accepts.
func readDir(dir machine.Path, limit int, keep func(fs.DirEntry) bool) ([]fs.DirEntry, error) {
	file, err := open(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var names []fs.DirEntry
	for len(names) < limit {
		batch, err := file.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(batch, func(name fs.DirEntry) bool { return !keep(name) })...)
	}
	slices.SortFunc(names, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return names[:min(limit, len(names))], nil
}
