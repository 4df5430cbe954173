package tree

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/machine"
)

const (
	journalHead   = "agent-sidecar tree journal 1\n"
	journalSuffix = ".journal"
	// A journal is written anew once it has doubled and grown by journalSlack. While that
	// would drop the mark of another owner, it may grow by maxJournalSlack.
	journalSlack    = 1 << 20
	maxJournalSlack = 64 << 20
	journalBuffer   = 256 << 10
)

// The kinds of record. Each is followed by its length and its content.
const (
	folderRecord = 'f'
	markRecord   = 'm'
)

// The flags of an entry in a folderRecord.
const (
	isFolder = 1 << iota
	isIgnoredFolder
	inPack
	inStore
	isRacy
	isHardLinked
)

// A journal is a root's index on the disk. Before a command, it gains the folders that have changed
// and then a mark. So the latest record of each folder before a mark is what that command found.
// It is not flushed: a recovery checks every content against its hash.
type journal struct {
	file     *os.File
	size     int64
	baseSize int64 // after the first mark
	pending  []byte
	err      error
}

// A mark says that an owner's commands are watched from here on.
type mark struct {
	Watch   machine.Watch `json:"watch"` // with the roots resolved
	Root    machine.Path  `json:"root"`
	Mode    fs.FileMode   `json:"mode"`
	Scanned time.Time     `json:"scanned"`
}

// markLocked journals the roots of an owner that is about to be watched. If that fails, only recovery is lost.
func (x *Index) markLocked(o *owner) {
	watch := machine.Watch{Owner: o.name, Turn: o.turn, Roots: pathsOf(o.roots), Hidden: o.hidden}
	watch.Hidden.DenyRead = slices.Concat(watch.Hidden.DenyRead, o.profile.DenyRead)
	for _, r := range o.roots {
		slack := int64(journalSlack)
		for _, other := range x.owners {
			if other != o && slices.Contains(other.roots, r) {
				slack = maxJournalSlack
			}
		}
		if j := r.journal; j != nil && (j.size > 2*j.baseSize+slack || r.uncovered() != covered) {
			r.dropJournal()
		}
		if r.uncovered() == covered && r.mark(watch) != nil {
			r.dropJournal()
		}
	}
	o.replaced = nil
	x.holding.setNeeded(true)
}

func (r *root) mark(watch machine.Watch) error {
	whole := r.journal == nil
	if whole {
		file, err := r.holding.create(rand.Text() + journalSuffix)
		if err != nil {
			return err
		}
		r.journal = &journal{file: file, pending: []byte(journalHead)}
	}
	text, err := json.Marshal(mark{Watch: watch, Root: r.path, Mode: r.mode, Scanned: r.scanned})
	if err != nil {
		return err
	}
	j := r.journal
	j.addFolders(r.top, "", whole, nil)
	j.add(markRecord, text)
	j.flush()
	if j.pending = nil; whole {
		j.baseSize = j.size
	}
	return j.err
}

func (r *root) dropJournal() {
	if j := r.journal; j != nil {
		_ = os.Remove(j.file.Name())
		_ = j.file.Close()
		r.journal = nil
	}
}

// addFolders adds f and those below it, as far as they have changed. It returns scratch, for further use.
func (j *journal) addFolders(f *folder, path string, whole bool, scratch []byte) []byte {
	if whole || !f.journaled {
		scratch = appendText(scratch[:0], path)
		for i := range f.entries {
			scratch = appendEntry(scratch, &f.entries[i])
		}
		j.add(folderRecord, scratch)
	}
	for i := 0; i < len(f.entries) && (whole || !f.journaledBelow) && j.err == nil; i++ {
		if e := &f.entries[i]; e.folder != nil && (whole || !e.folder.journaled || !e.folder.journaledBelow) {
			scratch = j.addFolders(e.folder, path+"/"+e.name, whole, scratch)
		}
	}
	f.journaled, f.journaledBelow = true, true
	return scratch
}

func (j *journal) add(kind byte, content []byte) {
	if j.pending = appendText(append(j.pending, kind), content); len(j.pending) > journalBuffer {
		j.flush()
	}
}

func (j *journal) flush() {
	if j.err == nil {
		_, j.err = j.file.Write(j.pending)
	}
	j.size, j.pending = j.size+int64(len(j.pending)), j.pending[:0]
}

func appendText[T string | []byte](data []byte, text T) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func appendEntry(data []byte, e *entry) []byte {
	var flags int64
	for bit, set := range [...]bool{e.folder != nil, e.folder != nil && e.folder.ignored, e.content.pack != nil, e.content.copy != nil, e.racy, e.stamp.hardLinked} {
		if set {
			flags |= 1 << bit
		}
	}
	data = appendText(appendText(data, e.name), bytes.TrimRight(e.content.id[:], "\x00"))
	s := e.stamp
	for _, n := range [...]int64{flags, int64(e.gap), e.born, int64(s.inode), s.size, s.modified, s.changed - s.modified, int64(s.mode)} {
		data = binary.AppendVarint(data, n)
	}
	return data
}

// A cursor reads a journal. One that meets something torn is at its end.
type cursor []byte

func (c *cursor) number() int64 {
	value, n := binary.Varint(*c)
	if n <= 0 {
		*c = nil
		return 0
	}
	*c = (*c)[n:]
	return value
}

func (c *cursor) text() (text cursor) {
	length := c.number()
	if length < 0 || length > int64(len(*c)) {
		*c = nil
		return nil
	}
	text, *c = (*c)[:length], (*c)[length:]
	return text
}

// entry returns one with only the id of its content, and without its folder.
func (c *cursor) entry() (e entry, flags int64) {
	e.name = string(c.text())
	copy(e.content.id[:], c.text())
	flags, e.gap, e.born = c.number(), min(gap(c.number()), lost), c.number()
	e.stamp = stamp{inode: uint64(c.number()), size: c.number(), modified: c.number(), changed: c.number(), mode: uint32(c.number())}
	e.stamp.changed += e.stamp.modified
	e.racy, e.stamp.hardLinked = flags&isRacy != 0, flags&isHardLinked != 0
	return e, flags
}

// A snapshot is a root as a journal had it at a mark.
type snapshot struct {
	mark
	holding string
	folders map[string]cursor // their entries, by their path below the root
}

// readSnapshot returns that of the last mark of an owner's turn, or nil.
func readSnapshot(journal []byte, owner, turn string) (found *snapshot) {
	journal, ours := bytes.CutPrefix(journal, []byte(journalHead))
	end := 0
	for c := cursor(journal); ours && len(c) > 0; {
		kind := c[0]
		c = c[1:]
		var m mark
		if text := c.text(); kind == markRecord && json.Unmarshal(text, &m) == nil && m.Watch.Owner == owner && m.Watch.Turn == turn {
			found, end = &snapshot{mark: m, folders: map[string]cursor{}}, len(journal)-len(c)
		}
	}
	for c := cursor(journal[:end]); len(c) > 0; {
		kind := c[0]
		c = c[1:]
		if record := c.text(); kind == folderRecord {
			path := string(record.text())
			found.folders[path] = record
		}
	}
	return found
}
