package execserver

import (
	"errors"
	"sync"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/rpc"
)

// serveStreams returns a function that ends the connection's streams and waits for their services.
func (c *connection) serveStreams(routes *rpc.Routes) (stop func()) {
	var services sync.WaitGroup
	streams := execproto.NewStreams(c.peer, func(stream *mux.Stream, encoded []byte) {
		var request execproto.StreamRequest
		err := json.Unmarshal(encoded, &request)
		profile, badProfile := execproto.DecodeIntent(request.Sandbox)
		if err = errors.Join(c.admit("a stream"), err, badProfile); err != nil {
			stream.Abort(err)
			return
		}
		services.Go(func() {
			c.server.local.ServeStream(stream.Context(), request.Wrap(stream), envs.StreamKind(request.Kind), request.Params, profile)
		})
	})
	var receiving sync.Mutex // keeps a service from starting while stop waits
	routes.Frames = func(frame []byte) error {
		receiving.Lock()
		defer receiving.Unlock()
		return streams.Receive(frame)
	}
	return func() {
		receiving.Lock()
		streams.Close(envs.ErrLinkBroken)
		receiving.Unlock()
		services.Wait()
	}
}
