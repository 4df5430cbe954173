package hostfs

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// maxLinkDepth is where Linux, too, takes a chain of links for a loop.
const maxLinkDepth = 40

// A place is where a path leads.
type place struct {
	path        machine.Path // has no link in it
	info        fs.FileInfo  // nil if nothing is there
	link        *machine.Link
	missingDirs int
}

func kindOf(info fs.FileInfo) machine.Kind {
	if info == nil {
		return machine.Missing
	}
	return kindOfMode(info.Mode())
}

func kindOfMode(mode fs.FileMode) machine.Kind {
	switch {
	case mode.IsRegular():
		return machine.Regular
	case mode.IsDir():
		return machine.Directory
	default:
		return machine.Special
	}
}

// A resolver follows links for the length of one operation. It remembers what
// it saw, so paths that share their folders cost one system call each.
type resolver map[machine.Path]place

func (r resolver) resolve(path machine.Path) (place, error) {
	if len(path) >= unix.PathMax {
		return place{}, pathError("resolve", path[:64]+"…", unix.ENAMETOOLONG)
	}
	if _, err := machine.ParsePath(string(path)); err != nil {
		return place{}, ErrNoPath
	}
	found, err := r.find(path, 0)
	return found, pathError("resolve", path, err)
}

func (r resolver) find(path machine.Path, depth int) (found place, err error) {
	if known, ok := r[path]; ok {
		return known, nil
	}
	found.path = path
	if path != "/" {
		dir, err := r.find(path.Dir(), depth)
		if err != nil {
			return place{}, err
		}
		found.path = dir.path.Resolve(path.Base())
		if dir.info == nil {
			found.missingDirs = dir.missingDirs + 1
			return found, nil
		}
	}
	switch found.info, err = os.Lstat(string(found.path)); {
	case isMissing(err):
	case err != nil:
		return place{}, err
	case found.info.Mode()&fs.ModeSymlink != 0:
		if found, err = r.follow(found.path, depth+1); err != nil {
			return place{}, err
		}
	}
	r[path] = found
	return found, nil
}

func (r resolver) follow(link machine.Path, depth int) (found place, err error) {
	if depth > maxLinkDepth {
		return place{}, unix.ELOOP
	}
	target, err := os.Readlink(string(link))
	if err != nil {
		return place{}, err
	}
	found.path = link.Dir()
	if strings.HasPrefix(target, "/") {
		found.path = "/"
	}
	// One element at a time, because ".." leaves the folder that a link led to.
	for name := range strings.SplitSeq(target, "/") {
		if found, err = r.find(found.path.Resolve(name), depth); err != nil {
			return place{}, err
		}
	}
	found.link = &machine.Link{At: link, Target: target}
	return found, nil
}
