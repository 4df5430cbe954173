package jobhost

import (
	"context"
	"net"
	"slices"

	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
)

// maxWaitingInputs is how many writes may wait for a job that does not read, before other requests wait too.
const maxWaitingInputs = 256

// An attachment is one client of a host. The host's lock guards its state.
type attachment struct {
	conn      net.Conn
	viewer    bool
	firstLive int // the number of the first chunk that was printed while it was attached

	// What it has been sent.
	chunk    int
	offset   int64
	notices  int
	exitSent bool

	dials []job.Dial // that it has yet to be asked about
	gone  bool
}

// attach serves a client, unless the job has ended.
func (h *host) attach(conn net.Conn, params job.AttachParams) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.record.Running {
		return false
	}
	a := &attachment{conn: conn, viewer: params.Viewer, offset: params.From, firstLive: h.output.end()}
	h.attachments = append(h.attachments, a)
	record := h.record
	h.attached.Go(func() {
		defer h.detach(a)
		for event, ok := (job.Event{Record: &record}), true; ok; event, ok = h.next(a) {
			if transfer.WriteValue(conn, event) != nil || event.Closed {
				return
			}
		}
	})
	go h.obey(a)
	return true
}

func (h *host) detach(a *attachment) {
	_ = a.conn.Close()
	h.update(func() {
		a.gone = true
		h.attachments = slices.DeleteFunc(h.attachments, func(other *attachment) bool { return other == a })
		h.abandonDialsLocked(a)
	})
}

// next waits for something to send, for as long as the client is there.
func (h *host) next(a *attachment) (_ job.Event, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; !a.gone; h.changed.Wait() {
		switch {
		case a.notices < len(h.notices):
			a.notices++
			return h.notices[a.notices-1], true
		case len(a.dials) > 0:
			dial := a.dials[0]
			a.dials = a.dials[1:]
			return job.Event{Dial: &dial}, true
		case h.record.Exit != nil && !a.exitSent && a.offset >= h.exitAt:
			a.exitSent = true
			return job.Event{Exit: h.record.Exit}, true
		}
		if event, ok := h.output.unsent(a); ok {
			return event, true
		} else if h.record.Exit != nil && !a.exitSent {
			a.exitSent = true
			return job.Event{Exit: h.record.Exit}, true
		} else if !h.record.Running {
			return job.Event{Closed: true, Failure: h.failure}, true
		}
	}
	return job.Event{}, false
}

// obey carries out a client's requests. They fail only if the job is ending, which the client will hear.
func (h *host) obey(a *attachment) {
	defer h.detach(a)
	ctx, inputs := context.Background(), make(chan job.Request, maxWaitingInputs)
	defer close(inputs)
	go func() {
		for request := range inputs {
			h.update(func() {
				if h.echo.Expect(request.Input, request.ByUser); request.ByUser {
					h.typist = a
				}
			})
			_ = h.process.Write(ctx, request.Input)
		}
	}()
	for {
		request, err := transfer.ReadValue[job.Request](a.conn)
		if err != nil {
			return
		}
		if request.Hosts != nil && !a.viewer {
			h.update(func() { h.dials.hosts = *request.Hosts })
		}
		switch {
		case request.Terminate:
			h.stop()
		case request.Interrupt:
			_ = h.process.Interrupt(ctx)
		case request.Size != nil:
			h.update(h.echo.ExpectRedraw)
			_ = h.process.Resize(ctx, *request.Size)
		case request.DialID != "":
			h.update(func() { h.answerLocked(a, request.DialID, request.Allow) })
		case request.Input != nil:
			inputs <- request
		}
	}
}
