package termtext

// A ring keeps the last tailSize bytes that were added to it.
type ring struct {
	data   []byte
	oldest int // moves once data is full
}

func (r *ring) add(more []byte) {
	more = more[max(len(more)-tailSize, 0):]
	room := min(tailSize-len(r.data), len(more))
	r.data = append(r.data, more[:room]...)
	for more = more[room:]; len(more) > 0; {
		n := copy(r.data[r.oldest:], more)
		r.oldest, more = (r.oldest+n)%tailSize, more[n:]
	}
}

// appendTo appends what the ring holds, oldest first.
func (r *ring) appendTo(dst []byte) []byte {
	return append(append(dst, r.data[r.oldest:]...), r.data[:r.oldest]...)
}
