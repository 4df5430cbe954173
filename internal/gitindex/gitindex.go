// Package gitindex reads the entries of git's index file.
package gitindex

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// AppendNames adds the names of an index's Entries.
func AppendNames(names []string, index []byte, idSize int) []string {
	for name := range Entries(index, idSize) {
		names = append(names, name)
	}
	return names
}

// Entries reads an index of version 2, 3 or 4, as far as it makes sense. It
// yields each name with what precedes it: the file's status, its ID and the flags.
func Entries(index []byte, idSize int) iter.Seq2[string, []byte] {
	const headerSize, statSize, extendedFlag = 12, 40, 0x40
	return func(yield func(string, []byte) bool) {
		if len(index) < headerSize || string(index[:4]) != "DIRC" {
			return
		}
		version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
		rest, previous := index[headerSize:], ""
		for range count {
			start := statSize + idSize + 2
			if len(rest) > start && rest[start-2]&extendedFlag != 0 {
				start += 2
			}
			if len(rest) <= start {
				break
			}
			text, shared := rest[start:], 0
			if version == 4 { // a name says how much of the one before it to drop
				var dropped int
				dropped, text = CutOffset(text)
				shared = len(previous) - dropped
			}
			name, after, ok := bytes.Cut(text, []byte{0})
			if !ok || shared < 0 || shared > len(previous) {
				break
			}
			previous = previous[:shared] + string(name)
			if !yield(previous, rest[:start]) {
				return
			}
			if version != 4 { // entries are padded to a multiple of 8 bytes
				after = rest[min(len(rest), (start+len(name)+8)&^7):]
			}
			rest = after
		}
	}
}

// CutOffset reads git's big-endian form of a number of any length.
func CutOffset(data []byte) (value int, rest []byte) {
	for i, b := range data {
		if value += int(b & 0x7f); b < 0x80 {
			return value, data[i+1:]
		}
		value = (value + 1) << 7
	}
	return 0, nil
}
