package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/sandbox"
)

// bulkKinds carry files and their names. A port's traffic must not be compressed: a web page could
// put text beside a secret there, and whoever sees the link's packets could tell when the two match.
var bulkKinds = []envs.StreamKind{
	transfer.ListStream, transfer.SendStream, transfer.ReceiveStream, transfer.SettleStream, envs.SurveyStream, envs.PushStream,
}

// OpenStream implements [envs.Environment].
func (r *Machine) OpenStream(ctx context.Context, kind envs.StreamKind, params any, profile sandbox.Profile) (envs.Stream, error) {
	link, err := r.await(ctx)
	if err != nil {
		return nil, err
	}
	if !link.session.supports(execproto.CanStream) {
		return nil, fmt.Errorf("the executor of %s has no byte streams (%s), which copies, mirrors and forwarded ports need: %w",
			r.ID(), execproto.CanStream, errors.ErrUnsupported)
	}
	request := execproto.StreamRequest{Kind: string(kind), Bulk: slices.Contains(bulkKinds, kind)}
	if request.Confined, err = confine(profile); err != nil {
		return nil, err
	}
	if request.Params, err = json.Marshal(params); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(request)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	if kind == transfer.ReceiveStream {
		link.outdated.Add(1) // the executor would notice a copy only at its next look
	}
	stream, err := link.streams.Open(encoded)
	if err != nil {
		return nil, err
	}
	stream.AbortWith(ctx)
	return request.Wrap(stream), nil
}
