package forward

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
)

// Reverse makes a port of this machine's localhost reachable on machine: for the commands
// that profile confines at the same number, and for all other programs at the Forward's Port.
// ctx bounds only the wait for that.
func Reverse(ctx context.Context, machine Opener, port uint16, profile sandbox.Profile, options Options) (*Forward, error) {
	release, err := share(port)
	if err != nil {
		return nil, err
	}
	r := reverse{Forward: newForward(machine, options), profile: profile, params: ListenParams{Port: port, Outside: options.Listen, Exact: options.Exact}}
	waiting := context.AfterFunc(ctx, r.cancel)
	tickets, outside, err := r.listen()
	if !waiting() {
		err = ctx.Err()
	}
	if err != nil {
		r.cancel()
		release()
		return nil, err
	}
	r.Port, r.params.Outside, r.params.Exact = outside, outside, true // it has been announced
	r.workers.Go(func() {
		defer release()
		for ; tickets != nil; tickets = r.listenAgain() {
			r.serve(tickets)
		}
	})
	return r.Forward, nil
}

type reverse struct {
	*Forward
	params  ListenParams
	profile sandbox.Profile
}

func (r *reverse) listen() (tickets envs.Stream, outside uint16, err error) {
	if tickets, err = r.machine.OpenStream(r.ctx, ListenStream, r.params, r.profile); err != nil {
		return nil, 0, err
	}
	if err := binary.Read(tickets, binary.BigEndian, &outside); err != nil {
		_ = tickets.Close()
		return nil, 0, err
	}
	return tickets, outside, nil
}

// listenAgain returns nil once the forward is closed.
func (r *reverse) listenAgain() envs.Stream {
	const patience = 10 // the executor may not have noticed the break yet
	for attempt := 1; r.ctx.Err() == nil; attempt++ {
		tickets, _, err := r.listen()
		if err == nil {
			return tickets
		} else if attempt == patience {
			r.report(err)
		}
		select {
		case <-time.After(retryPause * time.Duration(min(attempt, patience))):
		case <-r.ctx.Done():
		}
	}
	return nil
}

func (r *reverse) serve(tickets envs.Stream) {
	defer tickets.Close()
	for {
		var claim AcceptParams
		if _, err := io.ReadFull(tickets, claim.Ticket[:]); err != nil {
			return
		}
		stream, err := r.machine.OpenStream(r.ctx, AcceptStream, claim, sandbox.Unconfined())
		if err != nil {
			return
		}
		if !r.carry(func() error { return r.answer(stream) }) {
			stream.Abort(errReset)
		}
	}
}

func (r *reverse) answer(stream envs.Stream) error {
	conn, err := Dial(r.ctx, net.Dialer{}, r.params.Port)
	if err != nil {
		stream.Abort(errReset)
		return fmt.Errorf("nothing answers on port %d of this machine: %w", r.params.Port, err)
	}
	return Join(r.ctx, conn, stream)
}
