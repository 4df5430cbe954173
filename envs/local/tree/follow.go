package tree

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
)

// A Follower tells which of the files below a root that git does not ignore may have
// changed, whoever changed them. It is not safe for concurrent use.
type Follower struct {
	index *Index
	root  machine.Path
	top   seenFolder
}

// A Sighting is a name that may have changed.
type Sighting struct {
	Name machine.Name
	// Listed is false for a file that has gone, has come to be ignored, or cannot be reached.
	Listed bool
	// These are set if the index has them at hand.
	Sum  machine.Sum
	Mode fs.FileMode
	Size int64
}

// A seenFolder is a folder as its Follower last saw it.
type seenFolder struct {
	// listing stands for one listing of the folder, since each makes its entries anew.
	listing *entry
	files   []seenFile // sorted by name
	below   map[string]*seenFolder
}

type seenFile struct {
	name  string
	stamp stamp
	racy  bool
}

// Follow returns a Follower of root, to which every file is new.
func (x *Index) Follow(root machine.Path) *Follower { return &Follower{index: x, root: root} }

// Changes returns what may have changed since the last call. It reads no file.
func (f *Follower) Changes(ctx context.Context) ([]Sighting, error) {
	var c comparison
	err := f.index.withCurrent(ctx, f.root, func(r *root, top place) {
		c.root, c.now = r.path, time.Now()
		c.folder(&f.top, r.top, top)
	})
	return c.sightings, err
}

// withCurrent calls use with a root that is covered and up to date.
func (x *Index) withCurrent(ctx context.Context, path machine.Path, use func(*root, place)) error {
	var refusal error
	err := x.withRoots(ctx, []machine.Path{path}, machine.Hidden{}, func(roots []*root) {
		x.refreshLocked(roots)
		r := roots[0]
		if why := r.uncovered(); why != covered {
			refusal = fmt.Errorf("%s cannot be mirrored, because %s", path, why.at(path).Reason)
			return
		}
		top := r.outer
		top.path = string(r.path)
		use(r, top)
	})
	return cmp.Or(err, refusal)
}

// enter returns the place of a folder in p, which is nil if the index has not entered it.
func (p place) enter(name string, f *folder) place {
	if f != nil {
		p.ignored = f.ignored
	} else {
		p.ignored = p.ignores(name, true)
	}
	p.path += "/" + name
	return p
}

func (p place) leavesOut(file string) bool {
	return p.ignores(file, false) && !p.repo.Tracks(p.path+"/"+file)
}

// A comparison brings a Follower up to date with the index.
type comparison struct {
	root      machine.Path
	now       time.Time
	sightings []Sighting
}

// folder takes a nil f for a folder that is gone.
func (c *comparison) folder(seen *seenFolder, f *folder, at place) {
	if f == nil {
		f = &folder{}
	}
	at = at.within(f.repo, f.rules)
	var listing *entry
	if len(f.entries) > 0 {
		listing = &f.entries[0]
	}
	if listing != seen.listing {
		seen.listing = listing
		c.files(seen, f, at)
	}
	for name, below := range seen.below {
		var now *folder
		if e := f.find(name); e != nil {
			now = e.folder
		}
		if c.folder(below, now, at.enter(name, now)); now == nil {
			delete(seen.below, name)
		}
	}
}

func (c *comparison) files(seen *seenFolder, f *folder, at place) {
	nameOf := func(file string) machine.Name {
		return machine.Name(machine.Path(at.path + "/" + file).RelativeTo(c.root))
	}
	earlier := map[string]seenFile{}
	for _, file := range seen.files {
		earlier[file.name] = file
	}
	seen.files = seen.files[:0]
	for i := range f.entries {
		e := &f.entries[i]
		if e.folder != nil && seen.below[e.name] == nil {
			if seen.below == nil {
				seen.below = map[string]*seenFolder{}
			}
			seen.below[e.name] = &seenFolder{}
		}
		if !e.stamp.is(unix.S_IFREG) && !e.stamp.is(unix.S_IFLNK) || at.leavesOut(e.name) {
			continue
		}
		seen.files = append(seen.files, seenFile{name: e.name, stamp: e.stamp, racy: e.racy || e.stamp.racyAt(c.now)})
		if old, known := earlier[e.name]; !known || old.racy || old.stamp != e.stamp {
			sighting := Sighting{Name: nameOf(e.name), Listed: true}
			if v := e.version(); v.copy != nil && !v.link {
				sighting.Sum, sighting.Mode, sighting.Size = machine.Sum(hex.EncodeToString(v.id[:])), v.mode.Perm(), v.size
			}
			c.sightings = append(c.sightings, sighting)
		}
		delete(earlier, e.name)
	}
	for name := range earlier {
		c.sightings = append(c.sightings, Sighting{Name: nameOf(name)})
	}
}

// Ignored reports, for each name below a root, whether git would ignore a file there.
func (x *Index) Ignored(ctx context.Context, path machine.Path, names []machine.Name) ([]bool, error) {
	ignored := make([]bool, len(names))
	err := x.withCurrent(ctx, path, func(r *root, top place) {
		for i, name := range names {
			ignored[i] = ignoredBelow(r.top, top, string(name))
		}
	})
	return ignored, err
}

func ignoredBelow(f *folder, at place, name string) bool {
	var repo *git.Repository
	var rules *git.Rules
	var next *folder
	first, rest, deeper := strings.Cut(name, "/")
	if f != nil {
		repo, rules = f.repo, f.rules
		if e := f.find(first); e != nil {
			next = e.folder
		}
	}
	if at = at.within(repo, rules); !deeper {
		return at.leavesOut(name)
	}
	return ignoredBelow(next, at.enter(first, next), rest)
}

// NeverFollowed reports whether a part of name belongs to version control or to this program, in any case.
func NeverFollowed(name machine.Name) bool {
	for part := range strings.SplitSeq(strings.ToLower(string(name)), "/") {
		if strings.HasPrefix(part, sideFilePrefix) || slices.Contains(versionControlNames, part) {
			return true
		}
	}
	return false
}
