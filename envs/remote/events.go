package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
)

// maxQueued is how far a process may be ahead of its reader before the whole
// link waits. An executor that takes acknowledgements never gets that far.
const maxQueued = 4 * execproto.Window

// An entry is an event with its number.
type entry struct {
	machine.Event
	seq uint64
	end error // set on the last one: io.EOF, or why the outcome is unknown
}

// An eventQueue puts a process's events in order, each once, whether they come
// live or from a replay.
type eventQueue struct {
	ready    []entry
	weight   int              // of ready
	received uint64           // all up to here have been in ready
	early    map[uint64]entry // those that wait for one before them
	exited   bool             // the exit has come
	end      error            // nothing more will

	taken uint64 // the last that Next has returned
	owed  int    // the weight taken since the last acknowledgement
}

func (q *eventQueue) add(e entry) {
	switch {
	case q.end != nil || e.seq <= q.received:
		return
	case e.seq == q.received+1:
		q.push(e)
	case q.early == nil:
		q.early = map[uint64]entry{e.seq: e}
	default:
		q.early[e.seq] = e
	}
	q.exited = q.exited || e.Exit != nil
	for next, ok := q.early[q.received+1]; ok && q.end == nil; next, ok = q.early[q.received+1] {
		delete(q.early, next.seq)
		q.push(next)
	}
}

func (q *eventQueue) push(e entry) {
	q.received, q.end = e.seq, e.end
	if e.end == nil {
		q.ready = append(q.ready, e)
		q.weight += execproto.Weight(e.Data)
	}
}

// replay adds what the executor has kept, and marks what it has not.
func (q *eventQueue) replay(kept execproto.ReadResult) {
	for _, chunk := range kept.Chunks {
		q.add(decodeEvent(execproto.ProcessOutput, chunk))
	}
	for _, dial := range kept.Dials {
		q.add(decodeEvent(execproto.ProcessDial, dial))
	}
	last := max(kept.NextSeq, 1) - 1
	if kept.Closed {
		end := execproto.Event{Seq: last}
		if kept.Failure != nil {
			end.Failure = *kept.Failure
		}
		q.add(decodeEvent(execproto.ProcessClosed, end))
	}
	// A replay does not number the exit. Since only the oldest events are ever
	// lost, it can take the last number that is free.
	if kept.Exited && !q.exited {
		seq := last
		for q.early[seq].seq != 0 {
			seq--
		}
		q.add(decodeEvent(execproto.ProcessExited, execproto.Event{
			Seq: seq, ExitCode: kept.ExitCode, Signal: kept.Signal, SandboxDenied: &kept.SandboxDenied, Checkpoint: kept.Checkpoint,
		}))
	}
	for q.received < last && q.end == nil {
		lostUpTo := last
		if len(q.early) > 0 {
			lostUpTo = min(last, slices.Min(slices.Collect(maps.Keys(q.early)))-1)
		}
		q.received = lostUpTo - 1
		q.add(entry{seq: lostUpTo, Event: machine.Event{Dropped: true}})
	}
	if kept.Failure != nil {
		q.fail(failure(*kept.Failure))
	}
}

func (q *eventQueue) fail(cause error) {
	if q.end == nil {
		q.end = cause
	}
}

func (q *eventQueue) take() (machine.Event, bool) {
	if len(q.ready) == 0 {
		return machine.Event{}, false
	}
	e := q.ready[0]
	q.ready[0] = entry{}
	q.ready, q.taken = q.ready[1:], e.seq
	q.weight -= execproto.Weight(e.Data)
	q.owed += execproto.Weight(e.Data)
	return e.Event, true
}

func decodeEvent(method string, wire execproto.Event) entry {
	e := entry{seq: wire.Seq}
	switch {
	case method == execproto.ProcessOutput:
		e.Stream, e.Data, e.Secrets, e.Warning, e.TakenBack = wire.Stream, wire.Chunk, wire.Secrets, wire.Warning, wire.TakenBack
		e.Listening = wire.Listening
	case method == execproto.ProcessDial:
		e.Dial = (*machine.Dial)(wire.Dial)
	case method == execproto.ProcessExited && wire.ExitCode == nil:
		e.end = failure("it gave no exit code")
	case method == execproto.ProcessExited:
		e.Exit = &machine.Exit{Code: *wire.ExitCode, Signal: wire.Signal, SandboxDenied: wire.SandboxDenied != nil && *wire.SandboxDenied}
		e.Exit.Checkpoint, e.Exit.RefusedInTemp = wire.Checkpoint, wire.RefusedInTemp
	case wire.Failure != "":
		e.end = failure(wire.Failure)
	default:
		e.end = io.EOF
	}
	return e
}

func failure(reason string) error {
	return fmt.Errorf("the executor lost track of the process, so %w: %s", envs.ErrOutcomeUnknown, reason)
}

// update changes the queue, and tells whoever waits for the change.
func (p *remoteProcess) update(change func(*eventQueue)) (full bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := &p.events
	change(q)
	poke(p.readable)
	if q.end != nil || len(q.early) > 0 {
		poke(p.due)
	}
	return q.weight > maxQueued
}

// receive runs on the link's reader.
func (p *remoteProcess) receive(ctx context.Context, method string, event execproto.Event) {
	for p.update(func(q *eventQueue) { q.add(decodeEvent(method, event)) }) {
		select {
		case <-p.roomy:
		case <-ctx.Done():
			return
		case <-p.session.ctx.Done():
			return
		}
	}
}

func (p *remoteProcess) Next(ctx context.Context) (machine.Event, error) {
	for {
		p.mu.Lock()
		event, ok := p.events.take()
		end, owed := p.events.end, p.events.owed
		p.mu.Unlock()
		switch {
		case ok:
			if event.Exit != nil && p.unwatched != nil {
				event.Exit.Checkpoint.Gaps = p.unwatched
			}
			if poke(p.roomy); p.paced && owed >= execproto.Window/4 {
				poke(p.due)
			}
			return event, nil
		case end != nil:
			return event, end
		}
		select {
		case <-p.readable:
		case <-ctx.Done():
			return event, ctx.Err()
		}
	}
}

// tend acknowledges events and fetches the missed ones, until the last has come.
func (p *remoteProcess) tend(link *link) {
	s := p.session
	defer s.remove(p)
	for {
		var err error
		select {
		case <-p.due:
		case <-link.monitor.Broken():
			if link, err = s.await(s.ctx); err == nil {
				err = p.catchUp(s.ctx)
			}
		}
		if err == nil && p.hasGap() {
			err = p.catchUp(s.ctx)
		}
		if err != nil {
			p.update(func(q *eventQueue) { q.fail(err) })
			return
		}
		if ended := p.acknowledge(link); ended {
			return
		}
	}
}

func (p *remoteProcess) hasGap() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.events.early) > 0 && p.events.end == nil
}

func (p *remoteProcess) catchUp(ctx context.Context) error {
	p.mu.Lock()
	params := execproto.ReadParams{ProcessID: p.id, AfterSeq: p.events.received}
	hadGap := len(p.events.early) > 0
	p.mu.Unlock()
	kept, err := insist(ctx, p.session, execproto.ProcessRead, params)
	switch {
	case err == nil && hadGap && kept.NextSeq <= params.AfterSeq+1:
		return failure("it has skipped an event")
	case err == nil:
		p.update(func(q *eventQueue) { q.replay(kept) })
		return nil
	case p.session.ctx.Err() != nil:
		return p.session.lost()
	case errors.Is(err, ctx.Err()):
		return err
	}
	return failure(err.Error())
}

// acknowledge lets the executor forget what Next has returned, and everything once the end has come.
func (p *remoteProcess) acknowledge(link *link) (ended bool) {
	p.mu.Lock()
	q := &p.events
	params := execproto.AcknowledgeParams{ProcessID: p.id, Seq: q.taken}
	if q.owed, ended = 0, q.end != nil; ended {
		params.Seq = q.received
	}
	p.mu.Unlock()
	if p.paced {
		_ = link.conn.Notify(p.session.ctx, execproto.ProcessAcknowledge, params) // a new link sends it again
	}
	return ended
}
