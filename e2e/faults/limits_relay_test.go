//go:build faults

package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

const (
	executorToken = "executor-token-0123456789"
	clientToken   = "client-token-0123456789"
)

// A relay is a rendezvous with one executor, as a client sees it.
type relay struct {
	rendezvous.Registry
	t *testing.T
}

func startRendezvous(t *testing.T, token string) (firstLine string) {
	tokens := fmt.Sprintf("tokens = [{ role = 'executor', environments = ['far'], token = %q }, { role = 'client', environments = ['far'], token = %q }]",
		executorToken, token)
	return setup{files: stage.Files{"tokens.toml": tokens}}.start(t, "rendezvous --tokens tokens.toml --listen http://127.0.0.1:0").await("\n")
}

func startRelay(t *testing.T) *relay {
	r := startEmptyRelay(t)
	require.Contains(t, r.join("exec-server").await("\n"), "connected to")
	return r
}

func startEmptyRelay(t *testing.T) *relay {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return &relay{t: t, Registry: rendezvous.Registry{
		URL: startRendezvous(t, clientToken), EnvironmentID: "far", Client: client, Authorize: rendezvous.WithHeader(transport.Bearer(clientToken)),
	}}
}

// join runs a command as the executor, up to its first report.
func (r *relay) join(command string) *peer {
	x := setup{files: stage.Files{"token": executorToken}}.start(r.t, command+" --remote "+r.URL+" --environment-id far --remote-token-file token")
	x.await("SHA256:")
	return x
}

func (r *relay) dial() (rpc.Transport, error) {
	transport, err := r.Dial(testrig.Context(r.t), func(string) error { return nil })
	if err == nil {
		r.t.Cleanup(func() { _ = transport.Close() })
	}
	return transport, err
}

// connect asks for an address, in a request that is padded to size, and returns the answer.
func (r *relay) connect(size int) string {
	identity, err := noise.NewIdentity(noise.NewSeed())
	require.NoError(r.t, err)
	body, err := json.Marshal(object{"harness_public_key": identity.Public()})
	require.NoError(r.t, err)
	body = append(bytes.Repeat([]byte(" "), max(size-len(body), 0)), body...)
	request, err := http.NewRequestWithContext(testrig.Context(r.t), http.MethodPost, r.URL+"/cloud/environment/far/connect", bytes.NewReader(body))
	require.NoError(r.t, err)
	request.Header = transport.Bearer(clientToken)
	response, err := r.Client.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return string(answer)
}

// open dials the address in an answer of connect.
func (r *relay) open(answer string) (*websocket.Conn, error) {
	var introduction struct {
		URL string `json:"url"`
	}
	require.NoError(r.t, json.Unmarshal([]byte(answer), &introduction))
	conn, err := transport.DialWebsocket(testrig.Context(r.t), r.Client, introduction.URL, nil)
	if err == nil {
		r.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return conn, err
}

// strayFrame is data for a stream that has had no handshake, padded to size with an unknown field.
func strayFrame(size int) []byte {
	const head, lengthSize = "\x08\x01" + "\x12\x01s" + "\x2a\x02\x18\x01" + "\x7a", 3
	padding := size - len(head) - lengthSize
	return append(binary.AppendUvarint([]byte(head), uint64(padding)), make([]byte, padding)...)
}

func TestLimitsOfARelay(t *testing.T) {
	const introduced = "/relay/client?ticket="
	tryLimits(t, []limit{
		{name: "a token's length", edge: 16, past: 15, accepted: "http://", refusal: "at least 16", try: func(t *testing.T, n int) string {
			return startRendezvous(t, filled(n))
		}},
		{name: "executors for one id", past: 2, refusal: "another executor is connected", try: func(t *testing.T, _ int) string {
			return startRelay(t).join("exec-server").await("\n")
		}},
		{name: "a request", edge: 64 * kiB, accepted: introduced, refusal: "64 KiB", try: func(t *testing.T, n int) string {
			return startRelay(t).connect(n)
		}},
		{name: "unused pairs of tickets", edge: 512, accepted: introduced, refusal: "1024 unused tickets", try: func(t *testing.T, n int) string {
			r := startRelay(t)
			for range n - 1 {
				r.connect(0)
			}
			return r.connect(0)
		}},
		{name: "uses of an address", edge: 1, accepted: "ok true", refusal: "has been used", try: func(t *testing.T, n int) (came string) {
			r := startRelay(t)
			answer := r.connect(0)
			for range n {
				conn, err := r.open(answer)
				came = outcome(conn != nil, err)
			}
			return came
		}},
		{name: "clients", edge: 256, accepted: requestRead, refusal: "256 clients", try: func(t *testing.T, n int) string {
			r := startRelay(t)
			for range n - 1 {
				_, err := r.dial()
				require.NoError(t, err)
			}
			last, err := r.dial()
			if err != nil {
				return err.Error()
			}
			return exchange(last, kiB)
		}},
		{name: "a frame", edge: 256 * kiB, accepted: "no such stream", refusal: "read limited at 262145 bytes", try: func(t *testing.T, n int) string {
			r := startRelay(t)
			conn, err := r.open(r.connect(0))
			require.NoError(t, err)
			require.NoError(t, conn.Write(testrig.Context(t), websocket.MessageBinary, strayFrame(n)))
			_, answer, err := conn.Read(testrig.Context(t))
			return outcome(string(answer), err)
		}},
		{name: "a message", edge: 64 * miB, accepted: requestRead, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			transport, err := startRelay(t).dial()
			require.NoError(t, err)
			return exchange(transport, n)
		}},
		{name: "a forwarded message", past: 64*miB + 1, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			r := startEmptyRelay(t)
			executor := setup{}.start(t, "exec-server --listen ws://127.0.0.1:0 --ws-auth none").await("ws://")
			forwarder := r.join("exec-server forward --connect " + executor)
			forwarder.await("connected to")
			transport, err := r.dial()
			require.NoError(t, err)
			exchange(transport, n)
			return forwarder.await("a client was disconnected")
		}},
	})
}
