package patch

import (
	"bytes"
	"encoding/binary"
)

// Delta returns what turns base into data, if that is under half of data's size. It is a list
// of three uvarints each: how many bytes of base to copy, how many to skip, and how many new ones follow.
func Delta(base, data []byte) (delta []byte, worthIt bool) {
	// A comparison by lines takes several times the memory of its text.
	const longestCompared = 8 << 20
	add := func(copied, skipped int, added []byte) {
		for _, n := range []int{copied, skipped, len(added)} {
			delta = binary.AppendUvarint(delta, uint64(n))
		}
		delta = append(delta, added...)
	}
	head, tail := commonEnds(base, data)
	before, after := base[head:len(base)-tail], data[head:len(data)-tail]
	if max(len(before), len(after)) > longestCompared {
		return nil, false
	}
	diff := Compare(before, after)
	copied, next := head, 0
	for _, h := range diff.Hunks {
		copied += sizeOf(diff.Old[next:h.OldStart])
		var added []byte
		for _, line := range diff.New[h.NewStart:h.NewEnd] {
			added = append(added, line...)
		}
		add(copied, sizeOf(diff.Old[h.OldStart:h.OldEnd]), added)
		copied, next = 0, h.OldEnd
	}
	add(copied+sizeOf(diff.Old[next:])+tail, 0, nil)
	return delta, len(delta) < len(data)/2
}

// commonEnds returns how many bytes a and b start with alike, and how many of the rest they end with.
func commonEnds(a, b []byte) (head, tail int) {
	most := min(len(a), len(b))
	for _, step := range []int{4096, 1} {
		for head+step <= most && bytes.Equal(a[head:head+step], b[head:head+step]) {
			head += step
		}
	}
	for _, step := range []int{4096, 1} {
		for head+tail+step <= most && bytes.Equal(a[len(a)-tail-step:len(a)-tail], b[len(b)-tail-step:len(b)-tail]) {
			tail += step
		}
	}
	return head, tail
}

func sizeOf(lines []string) (size int) {
	for _, line := range lines {
		size += len(line)
	}
	return size
}

// ApplyDelta is the reverse of Delta. It fails if delta does not fit base.
func ApplyDelta(base, delta []byte) (data []byte, ok bool) {
	take := func(from *[]byte, n uint64) (taken []byte) {
		if ok = ok && n <= uint64(len(*from)); ok {
			taken, *from = (*from)[:n], (*from)[n:]
		}
		return taken
	}
	number := func() uint64 {
		n, size := binary.Uvarint(delta)
		ok = ok && size > 0
		take(&delta, uint64(size))
		return n
	}
	for data, ok = make([]byte, 0, len(base)+len(delta)), true; ok && len(delta) > 0; {
		data = append(data, take(&base, number())...)
		take(&base, number())
		added := number()
		data = append(data, take(&delta, added)...)
	}
	return data, ok && len(base) == 0
}
