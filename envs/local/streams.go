package local

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/job"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/sandbox"
)

// A service is the far end of one kind of stream. Its ctx ends with the stream, possibly
// with data still to be read. When it returns, the stream is closed with its error as the cause.
type service func(ctx context.Context, stream envs.Stream, params []byte, profile sandbox.Profile) error

// service returns what serves a kind of stream, in this process and in an executor alike.
func (l *Machine) service(kind envs.StreamKind) service {
	switch kind {
	case envs.EchoStream:
		return withParams(echo)
	case transfer.ListStream:
		return withParams(l.listFiles)
	case transfer.SendStream:
		return withParams(l.sendFiles)
	case transfer.ReceiveStream:
		return withParams(l.receiveFiles)
	case transfer.SettleStream:
		return withParams(l.settleCopy)
	case envs.SurveyStream:
		return withParams(l.replicas.ServeSurvey)
	case envs.PushStream:
		return withParams(l.replicas.ServePush)
	case job.StartStream:
		return withParams(l.hostJob)
	case job.AttachStream:
		return withParams(l.jobs.Attach)
	case job.ListStream:
		return withParams(l.jobs.ServeList)
	case job.StopStream:
		return withParams(l.jobs.Stop)
	case forward.LocateStream:
		return withParams(l.locatePort)
	case forward.DialStream:
		return withParams(l.dialPort)
	case forward.ListenStream:
		return withParams(l.listenOnPort)
	case forward.AcceptStream:
		return withParams(l.acceptOnPort)
	default:
		return nil
	}
}

// withParams makes a service of a function whose params are a P.
func withParams[P any](serve func(context.Context, envs.Stream, P, sandbox.Profile) error) service {
	return func(ctx context.Context, stream envs.Stream, encoded []byte, profile sandbox.Profile) error {
		var params P
		if len(encoded) > 0 {
			if err := json.Unmarshal(encoded, &params); err != nil {
				return fmt.Errorf("invalid params for a stream: %w", err)
			}
		}
		return serve(ctx, stream, params, profile)
	}
}

func echo(_ context.Context, stream envs.Stream, _ struct{}, _ sandbox.Profile) error {
	_, err := io.Copy(stream, stream)
	return err
}

// OpenStream implements [envs.Environment]. The params pass through JSON, as they do to a remote.
func (l *Machine) OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error) {
	encoded, err := json.Marshal(params)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	near, far := mux.Pipe()
	near.AbortWith(ctx)
	go l.ServeStream(far.Context(), far, kind, encoded, profile)
	return near, nil
}

// ServeStream runs the service of a kind on stream, and then closes the stream. ctx must end with the stream.
func (l *Machine) ServeStream(ctx context.Context, stream envs.Stream, kind envs.StreamKind, params []byte, profile sandbox.Profile) {
	serve := l.service(kind)
	if serve == nil {
		stream.Abort(fmt.Errorf("this version of agent-sidecar has no %q stream: %w", kind, errors.ErrUnsupported))
		return
	}
	stream.Abort(serve(ctx, stream, params, profile))
}
