package mux

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A path is a model of a link: a queue that drains at a rate, and then a delay.
type path struct {
	window
	rate      float64 // bytes a second
	roundTrip time.Duration

	now, freeAt time.Time
	pongs       []time.Time
}

func newPath(rate float64, roundTrip time.Duration) *path {
	p := &path{window: newWindow(), rate: rate, roundTrip: roundTrip, now: time.Unix(1, 0)}
	p.ping()
	return p
}

func (p *path) queue() time.Duration { return max(p.freeAt.Sub(p.now), 0) }

func (p *path) ping() {
	p.pinged(p.now)
	p.pongs = append(p.pongs, p.now.Add(p.queue()+p.roundTrip))
}

// flood sends all it may, and returns the share of the rate that it used and the longest queue.
func (p *path) flood(length time.Duration) (share float64, longest time.Duration) {
	before := p.sent
	for end := p.now.Add(length); p.now.Before(end); {
		for size := p.nextFrame(); size > 0; size = p.nextFrame() {
			p.freeAt = p.now.Add(p.queue() + time.Duration(float64(size)/p.rate*float64(time.Second)))
			if p.sent += int64(size); p.wantsPing() {
				p.ping()
			}
		}
		longest = max(longest, p.queue())
		p.now, p.pongs = p.pongs[0], p.pongs[1:]
		p.ponged(p.now)
	}
	return float64(p.sent-before) / p.rate / length.Seconds(), longest
}

func (p *path) assertFullWithoutAQueue(t *testing.T) {
	t.Helper()
	share, longest := p.flood(10 * time.Second)
	assert.Greater(t, share, 0.95, "%v bytes a second, %v", p.rate, p.roundTrip)
	assert.Less(t, longest, 20*time.Millisecond, "%v bytes a second, %v", p.rate, p.roundTrip)
}

func TestTheWindowFillsALinkWithoutAQueue(t *testing.T) {
	for _, rate := range []float64{250e3, 1.25e6, 12.5e6, 100e6} {
		for _, roundTrip := range []time.Duration{time.Millisecond, 50 * time.Millisecond, 150 * time.Millisecond} {
			p := newPath(rate, roundTrip)
			p.flood(time.Second + 25*roundTrip)
			p.assertFullWithoutAQueue(t)
		}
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
