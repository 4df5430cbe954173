package execserver

import (
	"agent-sidecar/envs/execproto"
)

// A log numbers a process's events and keeps the latest, for process/read.
type log struct {
	events  []execproto.Event
	weight  int
	lastSeq uint64

	// The end of a process is remembered, whatever else is forgotten.
	exit, end *execproto.Event
}

func (l *log) closed() bool { return l.end != nil }

// add returns the event with its number.
func (l *log) add(method string, event execproto.Event) execproto.Event {
	l.lastSeq++
	event.Seq = l.lastSeq
	l.events = append(l.events, event)
	l.weight += execproto.Weight(event.Chunk)
	switch method {
	case execproto.ProcessExited:
		l.exit = new(event)
	case execproto.ProcessClosed:
		l.end = new(event)
	}
	return event
}

// shift forgets the oldest event.
func (l *log) shift() execproto.Event {
	oldest := l.events[0]
	l.events[0] = execproto.Event{}
	l.events = l.events[1:]
	l.weight -= execproto.Weight(oldest.Chunk)
	return oldest
}

func (l *log) read(params execproto.ReadParams) execproto.ReadResult {
	result := execproto.ReadResult{NextSeq: l.lastSeq + 1, Closed: l.closed()}
	if exit := l.exit; exit != nil {
		result.Exited, result.ExitCode, result.Signal, result.SandboxDenied = true, exit.ExitCode, exit.Signal, *exit.SandboxDenied
		if exit.Seq > params.AfterSeq {
			result.Checkpoint = exit.Checkpoint
		}
	}
	if l.closed() && l.end.Failure != "" {
		result.Failure = &l.end.Failure
	}
	size := 0
	for _, event := range l.events {
		switch {
		case event.Seq <= params.AfterSeq:
		case event.Dial != nil:
			result.Dials = append(result.Dials, event)
		case event.Chunk != nil || event.Secrets != nil || event.Warning != "" || event.TakenBack != nil || event.Listening != 0:
			if size += len(event.Chunk); params.MaxBytes != nil && size > *params.MaxBytes && len(result.Chunks) > 0 {
				result.NextSeq = event.Seq
				return result
			}
			result.Chunks = append(result.Chunks, event)
		}
	}
	return result
}
