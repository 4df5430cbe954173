// Package gitindex reads the names in git's index file.
package gitindex

import (
	"bytes"
	"encoding/binary"
)

// AppendNames reads an index of version 2, 3 or 4, as far as it makes sense.
func AppendNames(names []string, index []byte, idSize int) []string {
	const headerSize, statSize, extendedFlag = 12, 40, 0x40
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return names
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
		names = append(names, previous)
		if version != 4 { // entries are padded to a multiple of 8 bytes
			after = rest[min(len(rest), (start+len(name)+8)&^7):]
		}
		rest = after
	}
	return names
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
