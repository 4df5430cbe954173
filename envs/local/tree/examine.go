package tree

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// sideFilePrefix starts the names of the files that a commit keeps beside their targets.
const sideFilePrefix = ".agent-sidecar-"

var versionControlNames = []string{".git", ".hg", ".jj", ".svn"}

// A visitPlan is what a listing has learnt about a folder that is about to be entered.
type visitPlan struct {
	thorough, quiet, unveiled bool // as in place
	isNew                     bool
	again                     bool // it was unreadable, which has been reported
}

// examine returns the entry for a name, and reports how it differs from old.
func (s *scan) examine(f *folder, at place, name string, old *entry) (now entry, exists bool) {
	var stat unix.Stat_t
	err := unix.Fstatat(at.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	now = entry{name: name, stamp: stampOf(&stat)}
	switch {
	case isGone(err), strings.HasPrefix(name, sideFilePrefix):
		return now, false
	case err != nil:
		now.gap = unreadable
	case slices.Contains(versionControlNames, name):
		s.examineRepository(at, &now, old)
		return now, true
	case now.stamp.is(unix.S_IFDIR):
		if at.path+"/"+name == s.stateDir {
			return now, false
		}
		s.examineFolder(f, at, &now, old)
		return now, true
	case !now.stamp.is(unix.S_IFREG) && !now.stamp.is(unix.S_IFLNK):
		return now, false
	case old != nil && old.stamp == now.stamp && (old.gap == covered || old.gap == hidden) && !old.racy && !s.isRehidden(at, old):
		return *old, true
	default:
		if !s.keep(f, at, &now, old) {
			return now, false
		}
	}
	s.reportFile(f, at, &now, old)
	return now, true
}

func (s *scan) reportFile(f *folder, at place, now, old *entry) {
	if old != nil && old.folder != nil {
		if now.gap == unreadable && now.stamp == (stamp{}) { // it may well be there still
			s.drop(old.folder, at.enter(old.name, old.folder))
		} else {
			s.remove(old, at)
		}
		old = nil
	}
	if now.stamp.hardLinked && (old == nil || old.stamp != now.stamp) {
		s.mu.Lock()
		s.newLink = true
		s.mu.Unlock()
	}
	why := now.gap
	if why == covered && old != nil {
		why = old.gap
	}
	switch {
	case at.quiet && !at.unveiled:
	case why != covered && old == nil:
		s.report(at, now.name, step{gap: why}.arriving(now))
	case why != covered:
		if old.stamp != now.stamp {
			if old.version().kept() {
				s.report(at, now.name, step{before: old.version(), outgrown: true, doubt: doubtOutgrown})
			}
			shrank := old.gap != covered && (now.stamp.size < old.stamp.size || now.stamp.inode != old.stamp.inode)
			s.report(at, now.name, step{gap: why, vanished: shrank})
		}
	case old == nil:
		s.report(at, now.name, step{after: now.version(), newDirs: at.newDirs, arrived: s.arrival(at, now)}.arriving(now))
	case old.version() != now.version() || old.stamp.inode != now.stamp.inode:
		change := step{before: old.version(), after: now.version(), vacated: old.stamp.inode}
		change.writes, change.changed = s.events.writesTo(f, now.name), now.stamp.changed
		if old.stamp.inode != now.stamp.inode {
			change.arrived = s.arrival(at, now)
		}
		s.report(at, now.name, change)
	}
}

// arrival returns the inode of a file or folder that is new to its name, if it is older than the previous scan.
func (s *scan) arrival(at place, e *entry) uint64 {
	if at.quiet {
		return 0
	}
	if born, known := birthTime(at.fd, e.name); known && !e.stamp.hardLinked && born.Before(s.previous.Add(-clockTick)) && !isStaged(at.path+"/"+e.name) {
		return e.stamp.inode
	}
	return 0
}

// examineRepository reports only that a repository came or went, since it changes with most of its commands.
func (s *scan) examineRepository(at place, now, old *entry) {
	now.gap = versionControl
	switch now.noteBirth(at); {
	case old == nil:
		s.report(at, now.name, step{gap: newRepository}.arriving(now))
	case old.stamp.is(unix.S_IFDIR) && (old.stamp.inode != now.stamp.inode || old.born != now.born):
		s.report(at, now.name, step{gap: versionControl, vanished: true})
	}
}

func (s *scan) examineFolder(parent *folder, at place, now, old *entry) {
	isIgnored := at.ignores(now.name, true)
	skip := isIgnored && !at.repo.Tracks(at.path+"/"+now.name)
	if skip || (old == nil || old.folder == nil) && !at.quiet {
		now.noteBirth(at)
	}
	wasEntered := old != nil && old.folder != nil
	if wasEntered && old.stamp.inode != now.stamp.inode {
		modes := folderModes{old.stamp.folderMode(), now.stamp.folderMode()}
		s.report(at, now.name, step{folder: modes, vacated: old.stamp.inode, arrived: s.arrival(at, now)})
	} else if old != nil && old.stamp.is(unix.S_IFDIR) && old.stamp.mode != now.stamp.mode {
		s.report(at, now.name, step{folder: folderModes{old.stamp.folderMode(), now.stamp.folderMode()}})
	}
	if wasEntered && (!skip || s.watched) {
		if skip { // until the command is over
			s.events.revisit(parent)
		}
		now.folder = old.folder
		now.visit.thorough = old.stamp.inode != now.stamp.inode || old.stamp.mode != now.stamp.mode || old.folder.ignored != isIgnored
		now.folder.ignored, now.folder.stale = isIgnored, now.folder.stale || now.visit.thorough
		return
	}
	wasFolder := old != nil && (old.stamp.is(unix.S_IFDIR) || old.stamp == stamp{})
	if old != nil && !wasFolder {
		s.remove(old, at)
	}
	switch {
	case wasEntered:
		s.drop(old.folder, at.enter(now.name, old.folder))
		now.top = readTop(at.fd, now.name)
	case skip && !wasFolder:
		now.top = readTop(at.fd, now.name)
		s.report(at, now.name, step{gap: ignored}.arriving(now))
	case !wasFolder:
		s.report(at, now.name, step{folder: folderModes{after: now.stamp.folderMode()}, arrived: s.arrival(at, now)}.arriving(now))
	case skip && old.stamp != now.stamp:
		now.top = readTop(at.fd, now.name)
		s.report(at, now.name, step{gap: ignored, vanished: !old.top.within(now.top)})
	case skip:
		now.top = old.top
	case old.stamp != now.stamp:
		s.report(at, now.name, step{gap: old.gap, vanished: !old.top.within(readTop(at.fd, now.name))})
	}
	if skip {
		now.gap = ignored
		s.events.watchIgnored(parent, at.fd, now.name)
		return
	}
	now.folder = &folder{parent: parent, ignored: isIgnored, stale: true}
	now.visit = visitPlan{
		quiet: wasFolder, unveiled: wasFolder && old.gap == ignored, isNew: !wasFolder,
		again: wasFolder && old.gap == unreadable && old.stamp == now.stamp,
	}
}

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// keep gives e its content or its gap. It reports false if the file has gone meanwhile.
func (s *scan) keep(f *folder, at place, e, old *entry) bool {
	unchanged := old != nil && old.stamp == e.stamp
	mayCopy := !at.quiet && !unchanged || s.store.canSpare(e.stamp.size)
	isIgnored := (at.ignored || e.stamp.size > maxIgnoredFile) && at.leavesOut(e.name)
	switch size := e.stamp.size; {
	case size > machine.MaxCheckpointFile:
		e.gap = tooLarge
	case e.stamp.mode == unix.S_IFREG: // root could read it, but a mode of zero stands for none
		e.gap = unreadable
	case isIgnored && (!s.watched || !old.version().kept()):
		e.gap = ignored
	case !mayCopy && (!at.repo.HasPacks() || unchanged) && !old.version().kept():
		e.gap = noRoom
	}
	if e.gap != covered {
		return true
	}

	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	var data []byte
	var err error
	if e.stamp.is(unix.S_IFLNK) {
		var n int
		n, err = unix.Readlinkat(at.fd, e.name, buffer[:])
		data = buffer[:max(n, 0)]
	} else {
		data, err = readFile(at.fd, e.name, buffer[:0], e.stamp.size)
	}
	if err != nil {
		e.gap = unreadable
		return !errors.Is(err, unix.ENOENT)
	}
	e.racy = e.stamp.racyAt(s.began) || e.stamp.size != int64(len(data))
	if isIgnored { // it is let go once the command is over
		e.racy = true
		s.events.revisit(f)
	}
	e.stamp.size = int64(len(data))
	same := old != nil && old.content.is(data)
	if same {
		e.content = old.content
	} else {
		e.content.pack, e.content.id = at.repo.Find(data)
	}
	switch {
	case e.content.pack != nil:
	case s.hiding.hides(at.path + "/" + e.name):
		if old.version().copy != nil {
			s.store.holdsHidden.Store(true)
		}
		e.content, e.gap = content{}, hidden
	case !same && mayCopy:
		e.content, _ = s.store.put(data)
	}
	if e.gap == covered && !e.content.kept() {
		e.gap = noRoom
	}
	return true
}

// isRehidden reports whether a file that has not changed has to lose its copy, or get one.
func (s *scan) isRehidden(at place, e *entry) bool {
	return s.rehiding && e.content.pack == nil && s.hiding.hides(at.path+"/"+e.name) != (e.gap == hidden)
}

// readFile appends a file to data. Where it has the size expected, one read is enough.
func readFile(dir int, name string, data []byte, expected int64) ([]byte, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written through it
	for data = slices.Grow(data, int(expected)+1); len(data) <= machine.MaxCheckpointFile; data = slices.Grow(data, 4096) {
		n, err := unix.Pread(fd, data[len(data):cap(data)], int64(len(data)))
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, err
		}
		if data = data[:len(data)+n]; n == 0 || int64(len(data)) == expected {
			return data, nil
		}
	}
	return nil, unix.EFBIG
}
