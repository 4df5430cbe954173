package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/coder/websocket"

	"agent-sidecar/envs/transport"
)

const directTransport = "direct_jsonrpc_v1"

type directRegistration struct {
	Transport     string `json:"transport"`
	EnvironmentID string `json:"environment_id,omitzero"`
	URL           string `json:"url,omitzero"`
}

// RunDirect serves plain JSON-RPC, protected by TLS alone, on the websocket that
// the registry names, until ctx ends. The upgrade is authorized like any request.
func (e *Executor) RunDirect(ctx context.Context) error {
	return e.stayConnected(ctx, func() (*websocket.Conn, func() error, error) {
		conn, err := e.dialDirect(ctx)
		return conn, func() error {
			e.Serve(transport.Websocket(conn))
			return errors.New("the connection ended")
		}, err
	})
}

func (e *Executor) dialDirect(ctx context.Context) (*websocket.Conn, error) {
	var answer directRegistration
	if err := e.post(ctx, "direct/register", directRegistration{Transport: directTransport}, &answer); err != nil {
		return nil, err
	}
	if answer.Transport != directTransport {
		return nil, fmt.Errorf("the registry offers the transport %.40q, not %s", answer.Transport, directTransport)
	}
	if err := e.checkAnswer(answer.EnvironmentID, answer.URL); err != nil {
		return nil, err
	}
	upgrade, err := http.NewRequestWithContext(ctx, http.MethodGet, answer.URL, nil)
	if err != nil {
		return nil, err
	}
	if upgrade.URL.Scheme = "http" + upgrade.URL.Scheme[len("ws"):]; upgrade.URL.Path == "" {
		upgrade.URL.Path = "/"
	}
	if err := e.Authorize(upgrade, nil); err != nil {
		return nil, err
	}
	return e.dial(ctx, upgrade.URL.String(), upgrade.Header)
}
