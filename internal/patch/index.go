package patch

import (
	"encoding/binary"
	"hash/maphash"
	"index/suffixarray"
	"slices"
)

const hashSize = 4

// A runIndex finds a run of lines without reading the file, however common each of its lines is.
type runIndex struct {
	seed   maphash.Seed
	hashes *suffixarray.Index // of every line, end to end
	found  map[string][]int   // by a run's hashes, since many chunks may share a common run
}

func newRunIndex(v *view) *runIndex {
	x := &runIndex{seed: maphash.MakeSeed(), found: map[string][]int{}}
	hashes := make([]byte, 0, hashSize*v.count())
	for i := range v.count() {
		hashes = x.appendHash(hashes, v.line(i))
	}
	x.hashes = suffixarray.New(hashes)
	return x
}

func (x *runIndex) appendHash(hashes []byte, line string) []byte {
	return binary.LittleEndian.AppendUint32(hashes, uint32(maphash.String(x.seed, line)))
}

// candidates returns, in order, every line where run starts and, if hashes collide, some where it does not.
func (x *runIndex) candidates(run []string) []int {
	var hashes []byte
	for _, line := range run {
		hashes = x.appendHash(hashes, line)
	}
	lines, known := x.found[string(hashes)]
	if !known {
		lines = x.hashes.Lookup(hashes, -1)
		for i := range lines {
			lines[i] /= hashSize
		}
		slices.Sort(lines)
		x.found[string(hashes)] = lines
	}
	return lines
}
