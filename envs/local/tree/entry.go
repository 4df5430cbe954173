package tree

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
)

const (
	// maxIgnoredFile is the size up to which a file is covered although git ignores it.
	maxIgnoredFile = 1 << 20
	// maxEntries is how many files and folders a root may hold.
	maxEntries = 1_000_000
	// clockTick is more than the times of files lag behind the clock.
	clockTick = 25 * time.Millisecond
)

// A gap is why an entry is not covered.
type gap uint8

const (
	covered gap = iota
	ignored
	tooLarge
	unreadable
	noRoom
	versionControl
	movedIn
	hidden
	lost
	notAProject
	tooMany
	tooMuch
	unseen
	newRepository
)

func (g gap) at(path machine.Path) machine.Gap {
	return machine.Gap{Path: path, Reason: [...]string{
		ignored:        "git ignores it",
		tooLarge:       "it is larger than 16 MiB",
		unreadable:     "it cannot be read",
		noRoom:         "there was no room for a copy of it",
		versionControl: "it belongs to version control",
		movedIn:        "it was moved here from a place that is not covered",
		hidden:         "the sandbox hides it",
		lost:           "the copy of it could not be read",
		notAProject:    "it is or holds a home folder",
		tooMany:        "it holds more than a million files",
		tooMuch:        "more changed there at once than the 50,000 files or 512 MiB that are kept",
		unseen:         "it was not covered when the command began",
		newRepository:  "it is a new repository, which undo leaves in place",
	}[g]}
}

// A folder is what the last scan found in one.
type folder struct {
	parent  *folder
	entries []entry // sorted by name
	rules   *git.Rules
	repo    *git.Repository // if it holds .git
	ignored bool            // it is entered only for the files that git tracks
	// complete means that entries were all that it held. wholeAt is its own stamp then, unless that was racy.
	complete bool
	wholeAt  stamp

	// These say that the root's journal is up to date with it, and with the folders below it.
	journaled, journaledBelow bool

	watch      int  // its descriptor in the root's events
	stale      bool // it must be listed again
	staleBelow bool
}

func (f *folder) markStale() {
	f.stale = true
	for above := f.parent; above != nil && !above.staleBelow; above = above.parent {
		above.staleBelow = true
	}
}

func (f *folder) find(name string) *entry {
	i, found := slices.BinarySearchFunc(f.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if !found {
		return nil
	}
	return &f.entries[i]
}

// An entry has a folder, a content or a gap.
type entry struct {
	name    string
	stamp   stamp
	folder  *folder
	top     *top // of an ignored folder
	content content
	// born is the time of birth of a folder that is new or not covered, if that is known.
	born int64
	gap  gap
	// racy has it examined again even if its stamp stays, as when it was read so soon after a change that another could leave that.
	racy  bool
	visit visitPlan
}

// A stamp changes with its file. No program can set the time of the last change back.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed int64
	mode              uint32
	hardLinked        bool
}

func stampOf(stat *unix.Stat_t) stamp {
	s := stamp{inode: stat.Ino, size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano(), mode: uint32(stat.Mode)} //nolint:unconvert // not on macOS
	s.hardLinked = s.is(unix.S_IFREG) && stat.Nlink > 1
	return s
}

func (s stamp) is(kind uint32) bool { return s.mode&unix.S_IFMT == kind }

// racyAt allows for the tick of the kernel's clock, and for disks that count in seconds.
func (s stamp) racyAt(now time.Time) bool {
	tick := clockTick
	if s.changed%int64(10*time.Millisecond) == 0 {
		tick += 2 * time.Second
	}
	return s.changed > now.Add(-tick).UnixNano()
}

// A version is a file or link at some time. The zero value is none.
type version struct {
	content
	size int64
	mode fs.FileMode // zero for a link
	link bool
}

func (e *entry) version() version {
	if e == nil || !e.content.kept() {
		return version{}
	}
	v := version{content: e.content, size: e.stamp.size, link: e.stamp.is(unix.S_IFLNK)}
	if !v.link {
		v.mode = e.stamp.permissions()
	}
	return v
}

func (s stamp) permissions() fs.FileMode {
	mode := fs.FileMode(s.mode).Perm()
	for bit, flag := range map[uint32]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky} {
		if s.mode&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// writes is how often a file was written between two scans.
type writes uint8

const (
	uncounted writes = iota
	once
	several
)

// A step is one difference between two scans. With a gap, it has no versions.
type step struct {
	path          machine.Path
	before, after version
	gap           gap
	newDirs       int
	contested     bool
	outgrown      bool        // after is missing only because it could not be kept
	folder        folderModes // set in place of the versions
	doubt         string
	// vanished means that data of which there is no copy may have left its place.
	vanished bool

	// These tell a save from a command's change.
	writes  writes
	changed int64 // of the stamp of after

	// These are set if something came to path or, with left, went from it.
	identity identity
	left     bool
	modified int64
	touched  bool // it has itself changed since the previous scan, and not just come along with its folder

	vacated uint64 // the inode that was at path, if any
	arrived uint64 // the inode of what is new at path, but older than the previous scan
}
