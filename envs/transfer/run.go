package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
)

const (
	// resumeFrom is the size from which it is worth a round trip to ask what an earlier run has left.
	resumeFrom = 4 << 20
	// patience is how long a copy waits for a broken link to come back.
	patience   = 2 * time.Minute
	retryPause = 200 * time.Millisecond
	// maxBreaks keeps a copy that breaks every link from doing so again and again.
	maxBreaks = 5
	// farewell is how long an interrupted copy waits for its destination to clean up, or to finish.
	farewell = 5 * time.Second

	bufferSize = 256 << 10
)

// Run makes the copy. Nothing takes its real name before all the content has arrived and been
// verified. It resumes after a broken link, as does a later run of the same plan. progress, if not nil,
// hears often how many of the files' bytes have been sent.
//
// Nothing has changed after an error, unless that is machine.ErrUncertain.
func (p *Plan) Run(ctx context.Context, progress func(sent int64)) error {
	r := &run{Plan: p, size: Size(p.Entries), progress: progress}
	r.resume = r.size >= resumeFrom
	err := resuming(ctx, func() (bool, error) {
		before := r.furthest
		err := r.attempt(ctx)
		r.resume = true
		return r.furthest > before, err
	})
	switch {
	case err != nil && r.unanswered:
		return fmt.Errorf("%s did not say whether the copy was finished, so %w: %w", p.To.Machine.ID(), machine.ErrUncertain, err)
	case errors.Is(err, envs.ErrLinkBroken):
		return fmt.Errorf("%w; the same copy will resume where this one stopped", err)
	}
	return err
}

// Settle follows a Run with a Shelf. For each name it returns the swap that leads from what was there to
// what the copy has written, or a zero one if that cannot be told. The machine drops the old versions of all others.
func (p *Plan) Settle(ctx context.Context, names []Name) ([]machine.Swap, error) {
	stream, err := p.To.Machine.OpenStream(ctx, SettleStream, SettleParams{Root: p.To.Path, Shelf: p.Shelf}, p.To.Profile)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	_ = WriteValue(stream, names) // its errors are read next
	swaps, err := ReadValue[[]machine.Swap](stream)
	if err == nil && len(swaps) != len(names) {
		err = fmt.Errorf("it sent %d swaps for %d names", len(swaps), len(names))
	}
	return swaps, p.To.explain(err)
}

// resuming repeats attempt after a broken link, and waits a while for a machine that cannot be reached again.
func resuming(ctx context.Context, attempt func() (advanced bool, _ error)) error {
	var deadline time.Time
	for breaks := 0; ; {
		advanced, err := attempt()
		if advanced {
			breaks = 0
		}
		if errors.Is(err, envs.ErrLinkBroken) {
			breaks, deadline = breaks+1, time.Now().Add(patience)
		} else if errors.Is(err, envs.ErrUnreachable) && !deadline.IsZero() {
			err = fmt.Errorf("%w: %w", envs.ErrLinkBroken, err)
		}
		if !errors.Is(err, envs.ErrLinkBroken) || breaks == maxBreaks || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type run struct {
	*Plan
	size     int64
	progress func(int64)

	resume   bool
	furthest int64
	// unanswered means that the destination was sent everything, and may have put it in place.
	unanswered bool
}

// attempt copies over one pair of streams.
func (r *run) attempt(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, cancel) })()

	sink, err := r.To.Machine.OpenStream(lasting, ReceiveStream, ReceiveParams{Root: r.To.Path, Resume: r.resume, Watch: r.Watch, Shelf: r.Shelf}, r.To.Profile)
	if err != nil {
		return err
	}
	if err = r.fill(ctx, sink); errors.Is(err, envs.ErrLinkBroken) || errors.Is(err, envs.ErrUnreachable) {
		sink.Abort(err)
		return err
	}
	_ = sink.CloseWrite()
	_, verdict := io.CopyN(io.Discard, sink, 1<<10)
	switch {
	case err != nil:
		return err
	case errors.Is(verdict, io.EOF):
		return nil
	case verdict == nil:
		verdict = errors.New("it sent data in place of an answer")
		r.unanswered = true
	case errors.Is(verdict, envs.ErrLinkBroken) || lasting.Err() != nil:
		r.unanswered = true
	}
	return r.To.explain(verdict)
}

// fill writes the entries to sink, and the content that it lacks.
func (r *run) fill(ctx context.Context, sink envs.Stream) (err error) {
	var offset int64
	if err = WriteValue(sink, r.Entries); err == nil && r.resume {
		offset, err = ReadValue[int64](sink)
	}
	if err != nil {
		return r.To.explain(err)
	}
	source, err := r.From.Machine.OpenStream(ctx, SendStream, SendParams{Root: r.From.Path, Offset: offset}, r.From.Profile)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := WriteValue(source, r.Entries); err != nil {
		return r.From.explain(err)
	}
	buffer := make([]byte, bufferSize)
	for end := r.size + int64(Checksum().Size()); offset < end; {
		n, err := source.Read(buffer[:min(bufferSize, end-max(offset, 0))])
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return r.From.explain(err)
		}
		if _, err := sink.Write(buffer[:n]); err != nil {
			return r.To.explain(err)
		}
		offset += int64(n)
		if r.furthest = max(r.furthest, offset); r.progress != nil {
			r.progress(min(offset, r.size))
		}
	}
	return nil
}
