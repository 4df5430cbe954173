package remote

import (
	"context"
	"sync"
	"time"

	"agent-sidecar/envs/execproto"
)

// UntilStall implements [envs.StallWatcher].
func (r *Machine) UntilStall(ctx context.Context, slack time.Duration) context.Context {
	ctx, stalled := context.WithCancel(ctx)
	_, link, _ := r.state()
	if link == nil {
		time.AfterFunc(2*slack, stalled)
		return ctx
	}
	heard, ping := link.monitor.Progress(), link.ping
	if !link.session.supports(execproto.CanHeartbeat) {
		// It serves one request at a time, so it can show life only ahead of the caller's.
		link.conn.Prod(string(execproto.EnvironmentStatus))
		ping = nil
	}
	go func() {
		defer stalled()
		link.pace.awaitSilence(ctx, slack, heard, link.monitor.Progress, ping)
	}()
	return ctx
}

// UntilStall is that of its machine.
func (p *remoteProcess) UntilStall(ctx context.Context, slack time.Duration) context.Context {
	return p.session.remote.UntilStall(ctx, slack)
}

func (l *link) ping(ctx context.Context) {
	_, _ = callOn(ctx, l, execproto.EnvironmentStatus, execproto.Empty{})
}

// A pace estimates a link's round trip by its quickest call, and remembers its latest stall.
type pace struct {
	mu          sync.Mutex // guards the rest
	roundTrip   time.Duration
	stalledAt   int64 // the link's progress
	silentSince time.Time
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

// noteStall also lets the estimate catch up with a link that has become slower for good.
func (p *pace) noteStall(progress int64, since time.Time, slack time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.silentSince.IsZero() || progress != p.stalledAt {
		p.stalledAt, p.silentSince = progress, since
		p.roundTrip = min(2*p.roundTrip+slack, defaultHeartbeat)
	}
}

func (p *pace) stillStalled(progress int64, atLeast time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.silentSince.IsZero() && progress == p.stalledAt && time.Since(p.silentSince) >= atLeast
}

// awaitSilence returns when progress stands still or ctx ends. It starts from heard.
// Without a way to ping, one sign of life has to do.
func (p *pace) awaitSilence(ctx context.Context, slack time.Duration, heard int64, progress func() int64, ping func(context.Context)) {
	var pings sync.WaitGroup
	defer pings.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	for missed, since := 0, time.Now(); !p.stillStalled(heard, 2*slack); {
		select {
		case <-time.After(p.usual() + slack):
		case <-ctx.Done():
			return
		}
		switch now := progress(); {
		case now != heard && ping == nil:
			<-ctx.Done()
			return
		case now != heard:
			heard, missed, since = now, 0, time.Now()
		case missed > 0:
			p.noteStall(heard, since, slack)
			return
		default:
			missed++
		}
		if ping != nil {
			pings.Go(func() { ping(ctx) }) // a machine that is only slow at the question answers this at once
		}
	}
}
