package execproto

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pierrec/lz4/v4"

	"agent-sidecar/envs"
)

// A compressed stream is a row of blocks. Each has its length in four bytes, and
// then the bytes: as they are if the length has plainFlag, and else in LZ4.
const (
	blockHead = 4
	plainFlag = 1 << 31
	// maxBlock is the most that an LZ4 block holds, before and after.
	maxBlock = 64 << 10
	// After a block that did not shrink, so many times its size is sent without trying.
	restFactor = 16
)

// compressed does not use LZ4's own framing, whose reader waits until its buffer
// is full, and whose writer goes on trying what does not shrink.
type compressed struct {
	envs.Stream

	outgoing []byte
	rest     int // how much more to send without trying

	incoming, block []byte
	unread          []byte // of block
	plain           int    // what has yet to come of a plain block
}

func (c *compressed) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		n, err := c.writeBlock(data[written:])
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// writeBlock sends the start of data, and returns how much.
func (c *compressed) writeBlock(data []byte) (int, error) {
	if c.rest > 0 {
		data = data[:min(len(data), c.rest)]
		c.rest -= len(data)
		return len(data), c.writePlain(data)
	}
	data = data[:min(len(data), maxBlock)]
	c.outgoing = resized(c.outgoing, blockHead+len(data)*7/8)
	size, err := lz4.CompressBlock(data, slices.Clip(c.outgoing[blockHead:]), nil)
	if err != nil || size == 0 { // it does not fit, so it would save too little
		c.rest = restFactor * len(data)
		return len(data), c.writePlain(data)
	}
	binary.BigEndian.PutUint32(c.outgoing, uint32(size))
	_, err = c.Stream.Write(c.outgoing[:blockHead+size])
	return len(data), err
}

func (c *compressed) writePlain(data []byte) error {
	_, err := c.Stream.Write(binary.BigEndian.AppendUint32(nil, plainFlag|uint32(len(data))))
	if err == nil {
		_, err = c.Stream.Write(data)
	}
	return err
}

func (c *compressed) Read(buffer []byte) (int, error) {
	for len(c.unread) == 0 && c.plain == 0 {
		if err := c.beginBlock(); err != nil {
			return 0, err
		}
	}
	if c.plain == 0 {
		n := copy(buffer, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	n, err := c.Stream.Read(buffer[:min(len(buffer), c.plain)])
	c.plain -= n
	return n, withinBlock(err)
}

func (c *compressed) beginBlock() error {
	var head [blockHead]byte
	if _, err := io.ReadFull(c.Stream, head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size&plainFlag != 0 {
		c.plain = int(size &^ plainFlag)
		return nil
	} else if size > maxBlock {
		return fmt.Errorf("a compressed block of %d bytes is over the limit of %d", size, maxBlock)
	}
	c.incoming, c.block = resized(c.incoming, int(size)), resized(c.block, maxBlock)
	if _, err := io.ReadFull(c.Stream, c.incoming); err != nil {
		return withinBlock(err)
	}
	n, err := lz4.UncompressBlock(c.incoming, c.block)
	c.unread = c.block[:n]
	return err
}

// withinBlock keeps a stream that was cut short from looking whole.
func withinBlock(err error) error {
	if errors.Is(err, io.EOF) && !errors.Is(err, envs.ErrLinkBroken) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func resized(buffer []byte, size int) []byte { return slices.Grow(buffer[:0], size)[:size] }
