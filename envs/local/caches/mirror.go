package caches

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// A rule says how the paths that match a glob are mirrored.
type rule struct {
	glob string
	how  treatment
}

type treatment int

const (
	omitted     treatment = iota // with all below it
	linked                       // each file, for those that the tool never writes in place
	linkedWhole                  // a file or a folder, as one link
	copied                       // each file
	searched                     // a folder that may hold something to mirror
)

// stampName is the file in a mirror that says what it was last made from, and when.
const stampName = ".agent-sidecar-mirror"

// A mirror brings what the user's cache holds into ours. The sandbox keeps
// commands from writing through the links that it makes.
type mirror struct {
	*tool
	// readable keeps what is hidden from a command from being copied for it.
	readable func(machine.Path) bool
	failed   bool
}

// update mirrors what has changed since the last time. Whatever it cannot
// mirror, the tool will download.
func (m *mirror) update(source machine.Path, ours *folder) {
	theirs, err := openFolder(source)
	if err != nil {
		if stamp, _ := ours.read(stampName); stamp != "" { // the user has deleted their cache
			dropDanglingLinks(ours, ours.entries(), nil)
			ours.unlink(stampName)
		}
		return
	}
	defer theirs.Close()
	stamp, _ := ours.read(stampName)
	number, from, _ := strings.Cut(stamp, " ")
	since, _ := strconv.ParseInt(number, 10, 64)
	if from != string(source) {
		since = 0
	}
	if m.witness != "" && since != 0 {
		var stat unix.Stat_t
		top, _, _ := strings.Cut(m.witness, "/")
		if _, kept := ours.stat(top); kept && unix.Lstat(string(source.Resolve(m.witness)), &stat) == nil && stat.Ctim.Nano() < since {
			return
		}
	}
	began := time.Now().Add(-2 * time.Second) // some disks keep coarse times
	m.folder(theirs, &target{folder: ours}, "", since, false)
	if !m.failed {
		_ = ours.write(stampName, strconv.FormatInt(began.UnixNano(), 10)+" "+string(source))
	}
}

// A target is a folder of ours, which is opened and created only if something goes into it.
type target struct {
	parent *target
	name   string
	folder *folder
}

func (t *target) open() (_ *folder, err error) {
	if t.folder == nil {
		var parent *folder
		if parent, err = t.parent.open(); err == nil {
			t.folder, err = parent.make(t.name)
		}
	}
	return t.folder, err
}

func (m *mirror) folder(theirs *folder, ours *target, dir string, since int64, copyAll bool) {
	entries := theirs.entries()
	copyAll = copyAll || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == m.copyBeside })
	copies := slices.ContainsFunc(m.rules, func(r rule) bool { return r.how == copied })

	// In a folder that has not changed, only copies and deeper folders can be out of date.
	var present map[string]bool
	if changed := theirs.changedSince(".", since); changed || dir == "" {
		into, err := ours.open()
		if m.note(err); err != nil {
			return
		}
		own := into.entries()
		if present = names(own); changed {
			dropDanglingLinks(into, own, entries)
		}
	}
	for _, entry := range entries {
		name := entry.Name()
		missing := present != nil && !present[name]
		if !missing && !entry.IsDir() && (!copies || !theirs.changedSince(name, since)) {
			continue
		}
		switch how := m.treatment(path.Join(dir, name), entry.IsDir()); {
		case how == omitted:
		case how == searched:
			if child, err := theirs.enter(name); err == nil {
				into, childSince := &target{parent: ours, name: name}, since
				if missing {
					childSince = 0
				}
				m.folder(child, into, path.Join(dir, name), childSince, copyAll)
				if _ = child.Close(); into.folder != nil {
					_ = into.folder.Close()
				}
			}
		case entry.Type().IsRegular() && (how == copied || copyAll):
			m.note(m.copy(theirs, ours, name))
		case missing:
			m.note(ours.folder.link(name, string(theirs.path.Resolve(name))))
		}
	}
}

// copy leaves a file of ours alone if it is the newer one.
func (m *mirror) copy(theirs *folder, ours *target, name string) error {
	into, err := ours.open()
	if err != nil || !m.readable(theirs.path.Resolve(name)) {
		return err
	}
	original, _ := theirs.stat(name)
	if stat, ok := into.stat(name); ok && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mtim.Nano() >= original.Mtim.Nano() {
		return nil
	}
	return into.copyFrom(theirs, name)
}

// note records a failure that trying again could mend.
func (m *mirror) note(err error) {
	m.failed = m.failed || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EMFILE)
}

func (m *mirror) treatment(name string, isFolder bool) treatment {
	for _, r := range m.rules {
		if doublestar.MatchUnvalidated(r.glob, name) && (!isFolder || r.how == omitted || r.how == linkedWhole) {
			return r.how
		}
		if isFolder && r.how != omitted && leadsInto(name, r.glob) {
			return searched
		}
	}
	return omitted
}

// leadsInto reports whether glob can match something below dir.
func leadsInto(dir, glob string) bool {
	for name := range strings.SplitSeq(dir, "/") {
		first, rest, more := strings.Cut(glob, "/")
		if first == "**" {
			return true
		}
		if glob = rest; !more || !doublestar.MatchUnvalidated(first, name) {
			return false
		}
	}
	return true
}

// dropDanglingLinks removes our links to what the user's folder no longer
// holds, which a tool could neither read nor replace.
func dropDanglingLinks(ours *folder, entries, originals []fs.DirEntry) {
	drop := func(parent *folder, entry fs.DirEntry) {
		if entry.Type() != fs.ModeSymlink {
			return
		}
		var stat unix.Stat_t
		if to := parent.readLink(entry.Name()); path.IsAbs(to) && errors.Is(unix.Lstat(to, &stat), fs.ErrNotExist) {
			parent.unlink(entry.Name())
		}
	}
	kept := names(originals)
	for _, entry := range entries {
		if kept[entry.Name()] {
			continue
		}
		drop(ours, entry)
		if child, err := ours.enter(entry.Name()); err == nil {
			child.walk(drop)
			_ = child.Close()
		}
	}
}

func names(entries []fs.DirEntry) map[string]bool {
	set := make(map[string]bool, len(entries))
	for _, entry := range entries {
		set[entry.Name()] = true
	}
	return set
}
