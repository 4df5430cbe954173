package git

import (
	"encoding/binary"
	"os"
	"path"
	"regexp"
	"time"

	"agent-sidecar/internal/gitindex"
)

// AttributesName is that of the file which says how git converts the files beside and below it.
const AttributesName = ".gitattributes"

var (
	// Line ends are not among these, since converting them changes the size.
	convertingAttribute = regexp.MustCompile(`filter|\bident\b|encoding`)
	hiddenAttributes    = regexp.MustCompile(`(?i)attributesfile|\[\s*(include|attr)`)
)

// MayConvert reports whether a file of attributes could give a file and its blob other bytes of the same size.
func MayConvert(path string) bool { return convertingAttribute.Match(readFile(path)) }

// Staged is what git's index says of the files, as of one time. It is safe for concurrent use.
type Staged struct {
	repo    *Repository
	entries map[string][]byte // as in gitindex.Entries
	// Written is when git wrote it. A file that had changed just before may have changed again unnoticed.
	Written time.Time
}

// A Stat is what git's index keeps of a file's status. The times are in nanoseconds.
type Stat struct {
	Inode             uint64
	Size              int64
	Modified, Changed int64
}

// Staged reads the index. It returns nil if attributes outside the working tree may convert files, and works on nil.
// The caller must mind those in the working tree.
func (r *Repository) Staged() *Staged {
	if !r.HasPacks() || r.index == nil {
		return nil
	}
	common := resolve(r.dir, readText(r.dir+"/commondir"))
	config := readText("/etc/gitconfig") + personalConfig() + readText(common+"/config") + readText(r.dir+"/config.worktree")
	if hiddenAttributes.MatchString(config) || MayConvert(common+"/info/attributes") || MayConvert(personalDir()+"/attributes") || MayConvert("/etc/gitattributes") {
		return nil
	}
	// Its time is from before this read, so if git has replaced it since, fewer entries are trusted.
	index := readFile(r.dir + "/index")
	s := &Staged{repo: r, entries: make(map[string][]byte, len(index)/100), Written: r.index.ModTime()}
	for name, entry := range gitindex.Entries(index, r.idSize) {
		if s.entries[name] = entry; path.Base(name) == AttributesName {
			if _, err := os.Lstat(r.top + "/" + name); err != nil { // git then reads the one in its index
				return nil
			}
		}
	}
	return s
}

// Find returns the pack and the ID of a regular file's blob, if the file has not changed
// since git looked at it and the blob has the same size. Otherwise the pack is nil.
func (s *Staged) Find(path string, stat Stat) (_ *Pack, id ID) {
	const (
		idStart, regularFile = 40, 0o10
		notPlain             = 0xf000 // assumed unchanged, with further flags, or in a merge
	)
	entry, idSize := s.entries[relative(s.repo.top, path)], s.repo.idSize
	if entry == nil {
		return nil, ID{}
	}
	word := func(i int) int64 { return int64(binary.BigEndian.Uint32(entry[4*i:])) }
	known := Stat{Changed: word(0)*1e9 + word(1), Modified: word(2)*1e9 + word(3), Inode: uint64(word(5)), Size: word(9)}
	stat.Inode = uint64(uint32(stat.Inode))
	if known != stat || word(6)>>12 != regularFile || binary.BigEndian.Uint16(entry[idStart+idSize:])&notPlain != 0 {
		return nil, ID{}
	}
	copy(id[:], entry[idStart:idStart+idSize])
	if pack := s.repo.Holder(id); pack != nil && pack.hasWhole(id, stat.Size) {
		return pack, id
	}
	return nil, ID{}
}
