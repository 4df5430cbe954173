package remote

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const ms = time.Millisecond

// A pacedLink, whose round trip was 40 ms, needs the fake clock.
type pacedLink struct {
	pace
	heard, pinged atomic.Int64
	// roundTrips are those of the first pings. The last holds for the rest.
	roundTrips []time.Duration
}

func onPacedLink(t *testing.T, roundTrips []time.Duration, test func(*testing.T, *pacedLink)) {
	synctest.Test(t, func(t *testing.T) {
		link := &pacedLink{roundTrips: roundTrips}
		for _, took := range []time.Duration{900 * ms, 40 * ms, 300 * ms} {
			link.observe(took)
		}
		test(t, link)
	})
}

func (l *pacedLink) ping(context.Context) {
	nth := min(int(l.pinged.Add(1)), len(l.roundTrips))
	time.AfterFunc(l.roundTrips[nth-1], func() { l.heard.Add(1) })
}

// wait returns how long a caller would, up to two seconds.
func (l *pacedLink) wait(slack time.Duration, ping func(context.Context)) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	began := time.Now()
	l.awaitSilence(ctx, slack, l.heard.Load(), l.heard.Load, ping)
	return time.Since(began)
}

func TestAStallIsTwoSilentRoundTripsAndIsWaitedOutOnce(t *testing.T) {
	onPacedLink(t, []time.Duration{time.Hour}, func(t *testing.T, link *pacedLink) {
		assert.Equal(t, 2*(40+25)*ms, link.wait(25*ms, link.ping))
		assert.Zero(t, link.wait(25*ms, link.ping))
		assert.Equal(t, 2*(105+500)*ms, link.wait(500*ms, link.ping), "it had not been silent for as long as this caller allows")
		assert.Zero(t, link.wait(500*ms, link.ping))
	})
}

func TestAMachineThatAnswersPingsHasNotStalled(t *testing.T) {
	onPacedLink(t, []time.Duration{60 * ms, 60 * ms, 100 * ms, 60 * ms}, func(t *testing.T, link *pacedLink) {
		assert.Equal(t, 2*time.Second, link.wait(25*ms, link.ping), "although one answer was late")
	})
}

func TestALinkThatHasBecomeSlowSoonStopsCountingAsStalled(t *testing.T) {
	onPacedLink(t, []time.Duration{200 * ms}, func(t *testing.T, link *pacedLink) {
		for _, want := range []time.Duration{130 * ms, 260 * ms, 2 * time.Second} {
			assert.Equal(t, want, link.wait(25*ms, link.ping))
			<-time.After(time.Second)
		}
	})
}

func TestASerialExecutorNeedsOneSignOfLife(t *testing.T) {
	onPacedLink(t, []time.Duration{40 * ms}, func(t *testing.T, link *pacedLink) {
		link.ping(t.Context())
		assert.Equal(t, 2*time.Second, link.wait(25*ms, nil))
		assert.Equal(t, 130*ms, link.wait(25*ms, nil))
	})
}
