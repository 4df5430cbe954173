package mux

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A path is a model of ssh over a link: what is written at once becomes packets, which
// arrive whole after a queue that drains at a rate, a delay, and perhaps some jitter.
type path struct {
	window
	rate              float64 // bytes a second
	roundTrip, jitter time.Duration
	random            *rand.Rand
	// channel, if set, is ssh's own window: no more than that is on its way, however fast the link.
	channel int

	now, freeAt, lastPong time.Time
	pongs                 []time.Time
	packets               []packet
	onItsWay              int
}

type packet struct {
	size      int
	confirmed time.Time
}

func newPath(rate float64, roundTrip time.Duration) *path {
	p := &path{window: newWindow(), rate: rate, roundTrip: roundTrip, now: time.Unix(1, 0), random: rand.New(rand.NewPCG(1, 2))}
	p.pinged(p.now)
	p.transmit(0, 1)
	return p
}

func (p *path) queue() time.Duration { return max(p.freeAt.Sub(p.now), 0) }

func (p *path) transmit(size, pings int) {
	for p.onItsWay += size; p.channel > 0 && p.onItsWay > p.channel; p.packets = p.packets[1:] {
		if p.onItsWay -= p.packets[0].size; p.packets[0].confirmed.After(p.freeAt) {
			p.freeAt = p.packets[0].confirmed
		}
	}
	p.freeAt = p.now.Add(p.queue() + time.Duration(float64(size)/p.rate*float64(time.Second)))
	if due := p.freeAt.Add(p.roundTrip); due.After(p.lastPong) {
		p.lastPong = due.Add(time.Duration(p.random.ExpFloat64() * float64(p.jitter)))
	}
	p.packets = append(p.packets, packet{size, p.lastPong})
	for range pings {
		p.pongs = append(p.pongs, p.lastPong)
	}
}

// flood sends all it may, and returns the share of the rate that it used and the longest queue.
func (p *path) flood(length time.Duration) (share float64, longest time.Duration) {
	before := p.sent
	for end := p.now.Add(length); p.now.Before(end); {
		bytes, pings := 0, 0
		for size := p.nextFrame(); size > 0 && p.pause(p.now) == 0; size = p.nextFrame() {
			if p.spend(size, p.now); p.wantsPing() {
				p.pinged(p.now)
				pings++
			}
			if bytes += size; bytes >= 32<<10 {
				p.transmit(bytes, pings)
				bytes, pings = 0, 0
			}
		}
		if bytes > 0 {
			p.transmit(bytes, pings)
		}
		longest = max(longest, p.queue())
		if pause := p.pause(p.now); pause > 0 {
			p.now = p.now.Add(pause)
		} else {
			p.now = p.pongs[0]
		}
		for len(p.pongs) > 0 && !p.pongs[0].After(p.now) {
			p.ponged(p.pongs[0])
			p.pongs = p.pongs[1:]
		}
	}
	return float64(p.sent-before) / p.rate / length.Seconds(), longest
}

func (p *path) assertFullWithoutAQueue(t *testing.T) {
	t.Helper()
	share, longest := p.flood(10 * time.Second)
	assert.Greater(t, share, 0.85, "%v bytes a second, %v", p.rate, p.roundTrip)
	assert.Less(t, longest, 20*time.Millisecond, "%v bytes a second, %v", p.rate, p.roundTrip)
}

func TestTheWindowFillsALinkWithoutAQueue(t *testing.T) {
	for _, rate := range []float64{250e3, 1.25e6, 12.5e6, 100e6} {
		for _, roundTrip := range []time.Duration{time.Millisecond, 50 * time.Millisecond, 150 * time.Millisecond} {
			if rate*roundTrip.Seconds() > sshWindow {
				continue // ssh cannot fill that either
			}
			p := newPath(rate, roundTrip)
			p.flood(time.Second + 25*roundTrip)
			p.assertFullWithoutAQueue(t)
		}
	}
}

func TestNoQueueFormsBehindTheWindowOfSSH(t *testing.T) {
	for _, roundTrip := range []time.Duration{20 * time.Millisecond, 50 * time.Millisecond} {
		p := newPath(300e6, roundTrip)
		p.channel, p.jitter = 2<<20, 500*time.Microsecond
		_, first := p.flood(time.Second)
		share, longest := p.flood(10 * time.Second)
		assert.Greater(t, share*p.rate*roundTrip.Seconds(), 0.9*float64(p.channel), roundTrip)
		assert.Less(t, max(first, longest), 20*time.Millisecond, roundTrip)
	}
}

func TestTheWindowFollowsALinkThatChanges(t *testing.T) {
	p := newPath(12.5e6, 50*time.Millisecond)
	for _, change := range []func(){
		func() { p.rate /= 10 },
		func() { p.rate *= 10 },
		func() { p.roundTrip *= 2 },
	} {
		p.flood(5 * time.Second)
		change()
		p.flood(8 * time.Second)
		p.assertFullWithoutAQueue(t)
	}
}

func TestOneLatePongDoesNotEndTheQuickStart(t *testing.T) {
	p := newPath(30e6, 50*time.Millisecond)
	p.ponged(p.pongs[0])
	p.now, p.pongs = p.now.Add(time.Minute), nil
	p.pinged(p.now)
	p.now = p.now.Add(p.roundTrip + queueGoal)
	p.ponged(p.now)
	p.flood(10 * p.roundTrip)
	share, _ := p.flood(2 * p.roundTrip)
	assert.Greater(t, share, 0.85)
}

func TestJitterDoesNotCloseTheWindow(t *testing.T) {
	p := newPath(2.5e6, 50*time.Millisecond)
	p.jitter = 2 * time.Millisecond
	share, _ := p.flood(10 * time.Second)
	assert.Greater(t, share, 0.85)
}
