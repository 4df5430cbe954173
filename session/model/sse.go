package model

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

// maxEvent bounds the data of one server-sent event.
const maxEvent = 32 << 20

var errEventTooLarge = errors.New("an event is larger than 32 MiB")

// events yields the data of each server-sent event, valid until the next. Event
// names are ignored: every format repeats them in the data, and gateways drop them.
func events(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 16<<10), maxEvent+len("\uFEFFdata: \r\n"))
		lines.Split(lineSplitter())
		var data []byte
		for first := true; lines.Scan(); first = false {
			line := lines.Bytes()
			if first {
				line = bytes.TrimPrefix(line, []byte("\uFEFF"))
			}
			if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				if value = bytes.TrimPrefix(value, []byte(" ")); len(data)+len(value) > maxEvent {
					yield(nil, errEventTooLarge)
					return
				}
				data = append(append(data, value...), '\n')
			} else if len(line) == 0 {
				if len(data) > 1 && !yield(data[:len(data)-1], nil) {
					return
				}
				data = data[:0]
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(nil, errEventTooLarge)
		case err != nil:
			yield(nil, err)
		case len(data) > 1: // a last event without its blank line
			yield(data[:len(data)-1], nil)
		}
	}
}

// lineSplitter is bufio.ScanLines without its quadratic search of a long line
// that arrives in small reads.
func lineSplitter() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}
