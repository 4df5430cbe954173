package secret

import (
	"iter"
	"strings"
)

// A dictionary finds any of its entries in one pass over a text, however many it has.
// The zero dictionary is empty.
type dictionary struct {
	byStart map[string][]string // by their first startLength bytes
	starts  [1 << 10]uint64     // a bit for each hash of those, which spares most lookups
}

// startLength is the least that an entry has.
const startLength = 3

func startHash(text string) uint16 {
	return uint16((uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16) * 0x9e3779b1 >> 16)
}

func (d *dictionary) add(entry string) {
	if d.byStart == nil {
		d.byStart = map[string][]string{}
	}
	d.byStart[entry[:startLength]] = append(d.byStart[entry[:startLength]], entry)
	hash := startHash(entry)
	d.starts[hash/64] |= 1 << (hash % 64)
}

// in yields each entry that occurs in text, with its offset.
func (d *dictionary) in(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for rest := text; len(rest) >= startLength; rest = rest[1:] {
			if hash := startHash(rest); d.starts[hash/64]&(1<<(hash%64)) == 0 {
				continue
			}
			for _, entry := range d.byStart[rest[:startLength]] {
				if strings.HasPrefix(rest, entry) && !yield(len(text)-len(rest), entry) {
					return
				}
			}
		}
	}
}
