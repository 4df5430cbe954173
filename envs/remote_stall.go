package envs

import (
	"context"
	"sync"
	"time"

	"agent-sidecar/internal/execproto"
)

// AwaitStall returns when the machine has been silent for two round trips, each
// lengthened by slack, or when ctx ends. It is for a caller that has just asked
// something that it can do without, and so cannot wait for missed heartbeats.
func (r *remote) AwaitStall(ctx context.Context, slack time.Duration) {
	if _, link, _ := r.state(); link != nil {
		link.pace.awaitSilence(ctx, slack, link.monitor.Progress, link.ping)
	}
}

func (l *link) ping(ctx context.Context) {
	_, _ = callOn(ctx, l, execproto.EnvironmentStatus, execproto.Empty{})
}

// A pace estimates a link's round trip by its quickest call.
type pace struct {
	mu        sync.Mutex // guards roundTrip
	roundTrip time.Duration
}

func (p *pace) observe(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.roundTrip == 0 || took < p.roundTrip {
		p.roundTrip = took
	}
}

func (p *pace) usual() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTrip
}

// doubt lets the estimate catch up with a link that has become slower for good.
func (p *pace) doubt(slack time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roundTrip = min(2*p.roundTrip+slack, defaultHeartbeat)
}

func (p *pace) awaitSilence(ctx context.Context, slack time.Duration, progress func() int64, ping func(context.Context)) {
	var pings sync.WaitGroup
	defer pings.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for pinged := false; ; pinged = true {
		before := progress()
		select {
		case <-time.After(p.usual() + slack):
		case <-ctx.Done():
			return
		}
		if pinged && progress() == before {
			p.doubt(slack)
			return
		}
		pings.Go(func() { ping(ctx) }) // a machine that is only slow at the question answers this at once
	}
}
