package execserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/base64"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
)

// A child is a process of local.Machine, which can do a little more than any envs.Process.
type child interface {
	envs.Process
	Gone() <-chan struct{}
	TryWrite(input []byte) (written int)
}

// A process is a child as a session holds it.
type process struct {
	session      *session
	id           string
	acknowledged bool // the client paces it
	watched      bool // its exit has a checkpoint

	started chan struct{} // closed once the start has succeeded or failed
	child   child         // set before that; nil if it failed

	scratch []byte // the pump's, for encoding

	// The session's lock guards the rest.
	log        log
	input      input
	gone       bool // no descendant is left
	finishedAt time.Time
}

func newProcess(s *session, params execproto.StartParams) *process {
	return &process{session: s, id: params.ProcessID, acknowledged: params.Acknowledged, watched: params.Watch != nil, started: make(chan struct{})}
}

func (p *process) starting() bool {
	select {
	case <-p.started:
		return false
	default:
		return true
	}
}

// exists waits for the start, and reports whether it has succeeded.
func (p *process) exists() bool {
	<-p.started
	return p.child != nil
}

// pump publishes the child's events, and sees to it that the child ends with the session.
func (p *process) pump() {
	s := p.session
	defer context.AfterFunc(s.ctx, func() { _ = p.child.Terminate(s.ctx) })()
	for {
		event, err := p.child.Next(context.Background())
		if err != nil {
			var end execproto.Event
			if !errors.Is(err, io.EOF) {
				end.Failure = err.Error()
			}
			p.publish(execproto.ProcessClosed, end)
			break
		}
		p.publish(encodeEvent(event))
	}

	<-p.child.Gone()
	s.mu.Lock()
	defer s.mu.Unlock()
	p.gone = true
	s.retireLocked(p)
}

func encodeEvent(event machine.Event) (method string, wire execproto.Event) {
	switch exit := event.Exit; {
	case exit != nil:
		return execproto.ProcessExited, execproto.Event{
			ExitCode: &exit.Code, SandboxDenied: &exit.SandboxDenied, Signal: exit.Signal, Checkpoint: fitMessage(exit.Checkpoint), RefusedInTemp: exit.RefusedInTemp,
		}
	case event.Dial != nil:
		return execproto.ProcessDial, execproto.Event{Dial: (*execproto.Dial)(event.Dial)}
	}
	return execproto.ProcessOutput, execproto.Event{
		Stream: event.Stream, Chunk: bytes.Clone(event.Data), Secrets: event.Secrets, Warning: event.Warning, TakenBack: event.TakenBack,
		Listening: event.Listening,
	}
}

// publish logs an event and sends it to the client, if there is one. It waits
// while the client is behind, and so holds up the child.
func (p *process) publish(method string, event execproto.Event) {
	s := p.session
	if method == execproto.ProcessExited {
		s.recheckStanding()
	}
	s.mu.Lock()
	for p.acknowledged && p.log.weight >= execproto.Window && !s.abandoned && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	for p.log.weight >= execproto.Window {
		if lost := p.log.shift(); lost.Dial != nil {
			_ = p.child.AnswerDial(s.ctx, lost.Dial.ID, false)
		}
	}
	event = p.log.add(method, event)
	s.changed.Broadcast()
	conn := s.conn
	s.mu.Unlock()

	// What a connection misses, its client finds in the log.
	if conn == nil || !conn.ready.Load() {
		return
	}
	event.ProcessID = p.id
	if method == execproto.ProcessOutput && event.Chunk != nil {
		p.scratch = appendOutput(p.scratch[:0], event)
		_ = conn.peer.NotifyRaw(conn.ctx, method, p.scratch)
	} else {
		_ = conn.peer.Notify(conn.ctx, method, event)
	}
}

// appendOutput encodes the one message of which there are many: into a buffer
// that is used again, and with a vectorised base64, where most of the time goes.
func appendOutput(out []byte, event execproto.Event) []byte {
	out, _ = jsontext.AppendQuote(append(out, `{"processId":`...), event.ProcessID)
	out = strconv.AppendUint(append(out, `,"seq":`...), event.Seq, 10)
	out = append(append(out, `,"stream":"`...), event.Stream...)
	out = append(out, `","chunk":"`...)
	size := base64.StdEncoding.EncodedLen(len(event.Chunk))
	out = slices.Grow(out, size+len(`"}`))[:len(out)+size]
	base64.StdEncoding.Encode(out[len(out)-size:], event.Chunk)
	return append(out, `"}`...)
}

func (p *process) acknowledge(seq uint64) {
	s := p.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(p.log.events) > 0 && p.log.events[0].Seq <= seq {
		p.log.shift()
	}
	s.changed.Broadcast()
	s.retireLocked(p)
}

// read waits until there is something to report, or ctx ends.
func (p *process) read(ctx context.Context, params execproto.ReadParams) execproto.ReadResult {
	s := p.session
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})()
	s.mu.Lock()
	defer s.mu.Unlock()
	for p.log.lastSeq <= params.AfterSeq && !p.log.closed() && ctx.Err() == nil {
		s.changed.Wait()
	}
	return p.log.read(params)
}

func (p *process) exited() bool {
	p.session.mu.Lock()
	defer p.session.mu.Unlock()
	return p.log.exit != nil || p.log.closed()
}
