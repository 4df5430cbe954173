package pty

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"agent-sidecar/internal/machine"
)

const (
	// Buffers start small, since most commands say little, and grow when filled.
	minChunk = 1 << 10
	maxChunk = 64 << 10

	// maxBacklog is the most that the kernel holds for a pipe or a terminal.
	maxBacklog = 1 << 20
)

// An output is one stream of a process.
type output struct {
	stream machine.Stream
	file   *os.File
	ended  bool
	// One buffer is filled while the receiver holds the other.
	buffer, lent []byte
	size         int
}

// follow emits output until ctx ends, and then what had been written by that time.
func (o *output) follow(ctx context.Context, emit func(machine.Event) bool) {
	raw, err := o.file.SyscallConn()
	if o.ended || err != nil {
		return
	}
	var data []byte
	fill := func(fd uintptr) (done bool) {
		data = o.fill(int(fd))
		return len(data) > 0 || o.ended
	}
	deliver := func() bool {
		if len(data) == 0 {
			return false
		}
		o.buffer, o.lent = o.lent, o.buffer
		return emit(machine.Event{Stream: o.stream, Data: data}) && !o.ended
	}

	restore := unblockOn(ctx, o.file.SetReadDeadline)
	for more := true; more; {
		more = raw.Read(fill) == nil && deliver()
	}
	restore()
	for left := maxBacklog; left > 0 && !o.ended; left -= len(data) {
		if raw.Control(func(fd uintptr) { fill(fd) }) != nil || !deliver() {
			return
		}
	}
}

// fill reads what is there without waiting. A terminal yields 4 KiB at a time,
// so after a large read it tries again, to save the receiver many small events.
func (o *output) fill(fd int) []byte {
	if o.size = max(o.size, minChunk); len(o.buffer) < o.size {
		o.buffer = make([]byte, o.size)
	}
	filled := 0
	for filled < len(o.buffer) {
		n, err := syscall.Read(fd, o.buffer[filled:])
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if n <= 0 {
			o.ended = !errors.Is(err, syscall.EAGAIN) // a terminal ends with EIO
			break
		}
		if filled += n; n < minChunk {
			break
		}
	}
	if filled == o.size {
		o.size = min(4*o.size, maxChunk)
	}
	return o.buffer[:filled]
}

// unblockOn lets a file's deadline pass when ctx ends, until restore is called.
func unblockOn(ctx context.Context, setDeadline func(time.Time) error) (restore func()) {
	passed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0))
		close(passed)
	})
	return func() {
		if !stop() {
			<-passed
			_ = setDeadline(time.Time{})
		}
	}
}
