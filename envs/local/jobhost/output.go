package jobhost

import (
	"bytes"

	"agent-sidecar/envs/job"
)

const (
	// keptOutput is how much of the end of a job's output is kept.
	keptOutput = 1 << 20
	// Output is gathered into chunks of about chunkSize, and each counts for at least chunkWeight.
	chunkSize   = 32 << 10
	chunkWeight = 64
)

// A chunk is a piece of output.
type chunk struct {
	data []byte // without the echo of what a user typed
	next int64  // the offset after data
	// echoed, if set, is what the job really printed. Only viewers and the typist get it.
	echoed []byte
	typist *attachment
}

// after returns the part of c from an offset on.
func (c chunk) after(from int64) job.Event {
	start := c.next - int64(len(c.data))
	return job.Event{Data: c.data[min(max(from-start, 0), int64(len(c.data))):], Skipped: max(start-from, 0), Next: c.next}
}

func (c chunk) weight() int { return max(len(c.data)+len(c.echoed), chunkWeight) }

// An output is the latest chunks of a job. They are numbered from its start.
type output struct {
	chunks  []chunk
	dropped int // how many came before chunks
	weight  int
	size    int64
}

// end is the number that the next chunk will have.
func (o *output) end() int { return o.dropped + len(o.chunks) }

func (o *output) add(c chunk) {
	o.size += int64(len(c.data))
	c.next = o.size
	// A plain chunk may grow, since attachments find what is new in it by the offset.
	if last := len(o.chunks) - 1; last >= 0 && c.echoed == nil && o.chunks[last].echoed == nil && len(o.chunks[last].data) < chunkSize {
		o.weight -= o.chunks[last].weight()
		c.data, o.chunks = append(o.chunks[last].data, c.data...), o.chunks[:last]
	} else {
		c.data = bytes.Clone(c.data)
	}
	o.chunks, o.weight = append(o.chunks, c), o.weight+c.weight()
	for o.weight-o.chunks[0].weight() >= keptOutput {
		o.weight -= o.chunks[0].weight()
		o.chunks[0] = chunk{}
		o.chunks, o.dropped = o.chunks[1:], o.dropped+1
	}
}

// unsent returns the next output that an attachment lacks, and counts it as sent.
func (o *output) unsent(a *attachment) (_ job.Event, ok bool) {
	for number := max(a.chunk, o.dropped); number < o.end(); number++ {
		c := o.chunks[number-o.dropped]
		event := c.after(a.offset)
		if a.chunk, a.offset = number, max(a.offset, c.next); c.echoed != nil {
			if a.chunk++; number >= a.firstLive && (a.viewer || a == c.typist) {
				event.Data = c.echoed
			}
		}
		if len(event.Data) > 0 {
			return event, true
		}
		a.offset -= event.Skipped // to be told with the next data
	}
	return job.Event{}, false
}

func (o *output) stored() storedOutput {
	stored := storedOutput{Next: o.size}
	for _, c := range o.chunks {
		stored.Data = append(stored.Data, c.data...)
	}
	return stored
}
