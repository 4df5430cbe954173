package envs

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// waitsOnFakeClock returns how long three steps in a row would wait, up to a second,
// on a link whose round trip was 40 ms and is now the one given.
func waitsOnFakeClock(t *testing.T, roundTrip time.Duration) (waits []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		var link pace
		link.observe(900 * time.Millisecond)
		link.observe(40 * time.Millisecond)
		link.observe(300 * time.Millisecond)
		var heard atomic.Int64
		ping := func(ctx context.Context) {
			select {
			case <-time.After(roundTrip):
				heard.Add(1)
			case <-ctx.Done():
			}
		}
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			began := time.Now()
			link.awaitSilence(ctx, 25*time.Millisecond, heard.Load, ping)
			waits = append(waits, time.Since(began))
			cancel()
		}
	})
	return waits
}

func TestAStallIsTwoSilentRoundTrips(t *testing.T) {
	assert.Equal(t, 2*(40+25)*time.Millisecond, waitsOnFakeClock(t, time.Hour)[0])
}

func TestAMachineThatAnswersPingsHasNotStalled(t *testing.T) {
	assert.Equal(t, []time.Duration{time.Second, time.Second, time.Second}, waitsOnFakeClock(t, 60*time.Millisecond))
}

func TestALinkThatHasBecomeSlowSoonStopsCountingAsStalled(t *testing.T) {
	assert.Equal(t, []time.Duration{130 * time.Millisecond, 260 * time.Millisecond, time.Second}, waitsOnFakeClock(t, 200*time.Millisecond))
}
