package mux

import "time"

const (
	// queueGoal is how long data may wait in the buffers of pipes, ssh, TCP and routers.
	// A keystroke waits there just as long. With no queue at all, the link would idle.
	queueGoal = 6 * time.Millisecond

	minInFlight   = 2 << 10
	firstInFlight = 32 << 10
	// sshWindow is what ssh itself keeps in flight.
	sshWindow = 2 << 20

	minFrame = 512
	// MaxFrame is the most data that is sent in one piece.
	MaxFrame = 512 << 10

	// maxBurst is how much lost time a sender may make up at once.
	maxBurst = 4 * time.Millisecond

	// minPeriod is the least time for which a window stands, so that one hiccup does not shrink it.
	minPeriod = 100 * time.Millisecond
)

// A window limits the bytes in flight to what the link delivers in its quickest round
// trip plus queueGoal. Each ping measures that rate, as in TCP's BBR: what was in
// flight ahead of the ping has arrived when its pong comes.
type window struct {
	size                  int64
	sent, pingedAt, acked int64 // counts of bytes
	pings                 []ping

	quickest time.Duration
	starting bool  // no lasting queue has been seen yet, so the size doubles in each round trip
	clearAt  int64 // how much had been sent when a ping last met no queue

	pacedTo time.Time // when all that was sent would have left at an even pace

	since    time.Time // when a measurement last bore the size out
	runnerUp int64     // the largest size that was measured since
}

type ping struct {
	at                time.Time
	sent, ahead, size int64
}

func newWindow() window { return window{size: firstInFlight, starting: true} }

func (w *window) unmeasured() bool { return w.quickest == 0 && len(w.pings) == 0 }

// maxInFlight is ssh's window, and room for what waits for a processor at either end: the shorter the link, the larger
// that share. More would only wait in ssh, which lets it go in bursts that make the link look faster than it is.
func (w *window) maxInFlight() int64 {
	const timeSlice = queueGoal / 2
	return sshWindow + sshWindow*int64(timeSlice)/int64(w.quickest+timeSlice)
}

func (w *window) nextFrame() int {
	if w.sent-w.acked >= w.size {
		return 0
	}
	return int(w.part())
}

// part is what is sent between two pings: so little that the queue outlasts the wait for the next pong.
func (w *window) part() int64 {
	return max(min(w.size/8, w.size*int64(queueGoal/3)/int64(w.quickest+queueGoal), MaxFrame), minFrame)
}

// spend notes n more bytes as sent.
func (w *window) spend(n int, now time.Time) {
	perRoundTrip := w.size
	if w.starting {
		perRoundTrip = min(2*w.size, w.maxInFlight())
	}
	if earliest := now.Add(-maxBurst); w.pacedTo.Before(earliest) {
		w.pacedTo = earliest
	}
	w.sent += int64(n)
	w.pacedTo = w.pacedTo.Add(time.Duration(float64(n) / float64(perRoundTrip) * float64(w.quickest)))
}

// pause returns how long the next frame has to wait, so that the window is spread over a round trip. A burst
// would queue, and ssh would make one packet of it, whose pings come back together and release the next burst.
func (w *window) pause(now time.Time) time.Duration {
	if early := w.pacedTo.Sub(now); early > time.Millisecond {
		return early
	}
	return 0
}

func (w *window) wantsPing() bool { return w.sent-w.pingedAt >= w.part() }

func (w *window) pinged(now time.Time) {
	w.pings, w.pingedAt = append(w.pings, ping{now, w.sent, w.sent - w.acked, w.size}), w.sent
}

func (w *window) ponged(now time.Time) {
	if len(w.pings) == 0 {
		return
	}
	p := w.pings[0]
	w.pings, w.acked = w.pings[1:], p.sent
	took := max(now.Sub(p.at), time.Microsecond)
	if w.quickest == 0 || took < w.quickest {
		w.quickest = took
	}
	queued := took - w.quickest
	if p.ahead > p.size*3/4 {
		p.ahead = max(p.ahead, p.size) // it is the pace, and not a lack of data, that has left some unused
	}
	fitting := int64(float64(p.ahead) * float64(w.quickest+queueGoal) / float64(took))
	switch {
	case queued >= queueGoal/3:
		w.starting = w.starting && p.sent-w.clearAt < 2*w.size
	case w.starting:
		w.clearAt, fitting = p.sent, max(fitting, 2*p.ahead)
	default:
		fitting = max(fitting, p.ahead*5/4)
	}
	if queued > queueGoal || fitting >= w.size { // else the writers had little to send, which says nothing about the link
		w.resize(now, fitting, took)
	}
}

// resize grows the window at once. It shrinks it when a whole period has not borne it out.
func (w *window) resize(now time.Time, fitting int64, took time.Duration) {
	if w.runnerUp = max(w.runnerUp, fitting); fitting < w.size && now.Sub(w.since) < max(2*took, minPeriod) {
		return
	}
	if w.size == minInFlight && w.runnerUp < minInFlight {
		// So little cannot be what makes the queue: the route has become slower, or others fill it.
		w.quickest, w.starting, w.clearAt = took, true, w.sent
	}
	w.size = min(max(w.runnerUp, w.size/2, minInFlight), w.maxInFlight())
	w.since, w.runnerUp = now, 0
}
