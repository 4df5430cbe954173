package jobhost

// This file is the executor's side: it connects a client's stream to a host, or to what a host has left.

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const lostHost = "the process that hosted the job was killed, or its machine was restarted"

// A Launch is a job to start. Its Command has all of its variables in Env.
type Launch struct {
	Job     machine.Job
	Command machine.Command
	Profile sandbox.Profile
	// Localhost, if set, is the handle of the one that the job shares.
	Localhost *os.File
	// First are events to tell before the job's own.
	First []machine.Event
	// Checkpoint, if set, returns what the job has changed. It is called at the exit.
	Checkpoint func() machine.Checkpoint
}

// Start starts a job, and serves stream as its first attachment.
func (s Store) Start(ctx context.Context, stream envs.Stream, launch Launch) error {
	f, err := s.folder(launch.Job.ID)
	if err != nil {
		return err
	}
	_, _ = s.List() // which makes room
	if err := durable.MkdirAll(s.root); err != nil {
		return err
	}
	if err := os.Mkdir(string(f), 0o700); err != nil {
		return err
	}
	s.met.Store(f, nil)
	conn, err := spawn(newOrder(f, launch), launch.Localhost)
	if err != nil {
		return errors.Join(err, os.RemoveAll(string(f)))
	}
	return relay(ctx, stream, conn, launch.Checkpoint)
}

// Attach serves a job.AttachStream.
func (s Store) Attach(ctx context.Context, stream envs.Stream, params job.AttachParams, _ sandbox.Profile) error {
	f, err := s.folder(params.ID)
	if err != nil {
		return err
	}
	conn, err := f.dial()
	if err != nil {
		return err
	}
	if conn != nil {
		_ = transfer.WriteValue(conn, greeting{Attach: &params}) // relay finds out if the host has just exited
		if err := relay(ctx, stream, conn, nil); !errors.Is(err, errNoAnswer) {
			return err
		}
	}
	return f.replay(stream, params.From)
}

var errNoAnswer = errors.New("the job's host exited without an answer")

// relay passes messages both ways until either end leaves. It closes conn.
func relay(ctx context.Context, stream envs.Stream, conn net.Conn, checkpoint func() machine.Checkpoint) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() { _, _ = io.Copy(conn, stream) }()
	for answered := false; ; answered = true {
		event, err := transfer.ReadValue[job.Event](conn)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !answered:
			return errNoAnswer
		case err != nil:
			event = job.Event{Closed: true, Failure: lostHost}
		case event.Exit != nil && checkpoint != nil:
			event.Exit.Checkpoint = checkpoint()
		}
		if err := transfer.WriteValue(stream, event); err != nil || event.Closed {
			return err
		}
	}
}

// replay sends what is kept of a job whose host has exited.
func (f folder) replay(stream envs.Stream, from int64) error {
	record, err := f.record()
	if err != nil {
		return err
	}
	var output storedOutput
	if err := f.read(outputFile, &output); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	record.Running = false
	events := []job.Event{
		{Record: &record}, {Secrets: output.Secrets}, {TakenBack: output.TakenBack}, chunk{data: output.Data, next: output.Next}.after(from),
	}
	if record.Exit != nil {
		events = append(events, job.Event{Exit: record.Exit}, job.Event{Closed: true})
	} else {
		events = append(events, job.Event{Closed: true, Failure: lostHost})
	}
	for _, event := range events {
		if err := transfer.WriteValue(stream, event); err != nil {
			return err
		}
	}
	return nil
}

// ServeList serves a job.ListStream.
func (s Store) ServeList(_ context.Context, stream envs.Stream, _ struct{}, _ sandbox.Profile) error {
	records, err := s.List()
	if err != nil {
		return err
	}
	return transfer.WriteValue(stream, records)
}

// Stop serves a job.StopStream.
func (s Store) Stop(ctx context.Context, _ envs.Stream, params job.StopParams, _ sandbox.Profile) error {
	f, err := s.folder(params.ID)
	if err != nil {
		return err
	}
	conn, err := f.dial()
	if err != nil {
		return err
	}
	if conn != nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		// Each of these fails only if the host has exited, which is what we wait for.
		_ = transfer.WriteValue(conn, greeting{Attach: &job.AttachParams{Viewer: true}})
		_ = transfer.WriteValue(conn, job.Request{Terminate: true})
		_, _ = io.Copy(io.Discard, conn)
	}
	if ctx.Err() != nil || !params.Remove {
		return ctx.Err()
	}
	return os.RemoveAll(string(f))
}

// Saved tells every host that the user has written this text, so that none takes the file for its job's.
func (s Store) Saved(path machine.Path, text []byte) {
	const patience = time.Second     // a host may be stopped
	entries, _ := os.ReadDir(s.root) // there may never have been a job
	for _, entry := range entries {
		if f, err := s.folder(entry.Name()); err != nil {
			continue
		} else if conn, _ := f.dial(); conn != nil {
			_ = conn.SetDeadline(time.Now().Add(patience))
			_ = transfer.WriteValue(conn, greeting{Saved: path, Text: text})
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}
}
