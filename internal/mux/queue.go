package mux

import "sync"

const blockSize = 32 << 10

type block [blockSize]byte

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

// A queue holds bytes until they are read. Unlike a bytes.Buffer it never moves
// them, and it takes no memory once it is empty.
type queue struct {
	blocks []*block
	start  int // within the first block
	size   int
}

func (q *queue) put(data []byte) {
	for len(data) > 0 {
		end := (q.start + q.size) % blockSize
		if end == 0 {
			q.blocks = append(q.blocks, spareBlocks.Get().(*block))
		}
		n := copy(q.blocks[len(q.blocks)-1][end:], data)
		data, q.size = data[n:], q.size+n
	}
}

func (q *queue) take(buffer []byte) (taken int) {
	for taken < len(buffer) && q.size > 0 {
		n := copy(buffer[taken:], q.blocks[0][q.start:min(q.start+q.size, blockSize)])
		taken, q.start, q.size = taken+n, q.start+n, q.size-n
		if q.start == blockSize || q.size == 0 {
			spareBlocks.Put(q.blocks[0])
			q.blocks[0] = nil
			q.blocks, q.start = q.blocks[1:], 0
		}
	}
	return taken
}
