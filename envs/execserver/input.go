package execserver

import (
	"context"
	"errors"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
)

const (
	// maxQueuedInput is how much may wait for a child that does not read, unless it is one write.
	maxQueuedInput = 16 << 20
	// keptWrites is how many of a process's write ids are remembered.
	keptWrites = 4096
)

// input orders a process's writes, and applies each once however often it is sent.
// A write belongs to the session, so it goes on when its connection drops.
type input struct {
	writes map[string]*write
	ids    []string      // oldest first
	last   chan struct{} // the done of the latest write that had to wait
	queued int           // the weight of the writes that are not done
}

type write struct {
	done   chan struct{}         // nil if it was done at once
	status execproto.WriteStatus // these are set before done is closed
	err    error
}

// enqueue returns the write with that id, which it starts if it is new.
func (p *process) enqueue(params execproto.WriteParams) (*write, error) {
	s, in := p.session, &p.input
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := in.writes[params.WriteID]; w != nil {
		return w, nil
	}
	if in.queued > 0 && in.queued+execproto.Weight(params.Chunk) > maxQueuedInput {
		return nil, badRequest("the process is not reading, and at most %d MiB of input can wait for it", maxQueuedInput>>20)
	}
	w, before := &write{status: execproto.Accepted}, in.last
	in.remember(params.WriteID, w)
	// A keystroke nearly always fits, and then need not wait for another goroutine.
	if in.queued == 0 && len(params.Chunk) > 0 && !params.CloseStdin && !p.starting() && p.exists() {
		if params.Chunk = params.Chunk[p.child.TryWrite(params.Chunk):]; len(params.Chunk) == 0 {
			return w, nil
		}
	}
	w.done = make(chan struct{})
	in.last = w.done
	in.queued += execproto.Weight(params.Chunk)

	go func() {
		defer close(w.done)
		if before != nil {
			<-before
		}
		w.status, w.err = p.write(s.ctx, params)
		s.mu.Lock()
		defer s.mu.Unlock()
		in.queued -= execproto.Weight(params.Chunk)
	}()
	return w, nil
}

func (in *input) remember(id string, w *write) {
	if in.writes == nil {
		in.writes = map[string]*write{}
	}
	in.writes[id], in.ids = w, append(in.ids, id)
	if len(in.ids) > keptWrites {
		delete(in.writes, in.ids[0])
		in.ids = in.ids[1:]
	}
}

func (p *process) write(ctx context.Context, params execproto.WriteParams) (execproto.WriteStatus, error) {
	if !p.exists() {
		return execproto.UnknownProcess, nil
	}
	var err error
	if len(params.Chunk) > 0 || !params.CloseStdin {
		err = p.child.Write(ctx, params.Chunk)
	}
	if err == nil && params.CloseStdin {
		err = p.child.CloseStdin(ctx)
	}
	if errors.Is(err, machine.ErrStdinClosed) {
		return execproto.StdinClosed, nil
	}
	return execproto.Accepted, err
}
