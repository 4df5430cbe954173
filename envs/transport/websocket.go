package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/coder/websocket"

	"agent-sidecar/envs"
	"agent-sidecar/internal/rpc"
)

// maxFrame keeps our frames below the 16 MiB that Codex accepts.
const maxFrame = 1 << 20

// A StatusError is an HTTP server's refusal.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
	if e.Body != "" {
		text += ": " + e.Body
	}
	return text
}

var statusRemedies = map[int]string{
	http.StatusUnauthorized: "give both ends the same token",
	http.StatusForbidden:    "use a token that is meant for this role and this machine",
	http.StatusNotFound:     "check the address: url takes an executor's, while rendezvous and --remote take that of a rendezvous",
}

// Refusal describes a response that is not the success that was asked for.
func Refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 300))
	return envs.WithRemedy(&StatusError{Code: response.StatusCode, Body: Printable(string(body))}, statusRemedies[response.StatusCode])
}

// DialWebsocket opens a websocket. Only the dial is bound by ctx.
func DialWebsocket(ctx context.Context, client *http.Client, url string, header http.Header) (*websocket.Conn, error) {
	conn, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client, HTTPHeader: header}) //nolint:bodyclose // Dial does
	if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
		return nil, Refusal(response)
	}
	return conn, Unreachable(err)
}

// AcceptWebsocket upgrades a request, or answers it with the reason why not.
// It refuses browsers, so that no web page can reach a server on loopback.
func AcceptWebsocket(w http.ResponseWriter, r *http.Request) (*websocket.Conn, error) {
	if refuseBrowser(w, r) {
		return nil, errors.New("the request came from a browser")
	}
	return websocket.Accept(w, r, nil)
}

func refuseBrowser(w http.ResponseWriter, r *http.Request) bool {
	_, fromBrowser := r.Header["Origin"]
	if fromBrowser {
		http.Error(w, "requests from browsers are refused", http.StatusForbidden)
	}
	return fromBrowser
}

// WebsocketHandler passes to serve each websocket whose request bears the token.
// With an empty token it asks for none.
func WebsocketHandler(token string, serve func(rpc.Transport)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if refuseBrowser(w, r) {
			return
		}
		if token != "" && !Bears(r, token) {
			http.Error(w, "the bearer token is missing or wrong", http.StatusUnauthorized)
			return
		}
		if conn, err := AcceptWebsocket(w, r); err == nil {
			serve(Websocket(conn))
		}
	})
	return mux
}

// Websocket returns a Transport of one message per websocket message.
func Websocket(conn *websocket.Conn) rpc.Transport {
	conn.SetReadLimit(-1) // the library's limit would end the connection
	return &websocketTransport{conn: conn}
}

type websocketTransport struct {
	conn    *websocket.Conn
	message bytes.Buffer
	body    io.Reader // of the message being read
	read    atomic.Int64
}

// Read reads the current message's body, and counts it.
func (t *websocketTransport) Read(data []byte) (int, error) {
	n, err := t.body.Read(data)
	t.read.Add(int64(n))
	return n, err
}

// BytesRead lets a heartbeat tell a slow link from a dead one.
func (t *websocketTransport) BytesRead() int64 { return t.read.Load() }

func (t *websocketTransport) ReadMessage() ([]byte, error) {
	if t.message.Reset(); t.message.Cap() > maxFrame {
		t.message = bytes.Buffer{}
	}
	var err error
	_, t.body, err = t.conn.Reader(context.Background())
	if status := websocket.CloseStatus(err); status == websocket.StatusNormalClosure || status == websocket.StatusGoingAway {
		return nil, io.EOF
	}
	if err != nil {
		return nil, err
	}
	if _, err := t.message.ReadFrom(io.LimitReader(t, rpc.MaxMessageSize+1)); err != nil {
		return nil, err
	}
	if t.message.Len() > rpc.MaxMessageSize {
		if _, err := io.Copy(io.Discard, t); err != nil {
			return nil, err
		}
		return nil, &rpc.BadMessage{Cause: rpc.ErrTooLarge, Head: t.message.Bytes()}
	}
	if rpc.IsFrame(t.message.Bytes()) {
		return t.message.Bytes(), nil
	}
	return bytes.TrimSpace(t.message.Bytes()), nil
}

func (t *websocketTransport) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		if err := t.write(message); err != nil {
			return err
		}
	}
	return nil
}

func (t *websocketTransport) write(message []byte) error {
	kind := websocket.MessageText
	if rpc.IsFrame(message) {
		kind = websocket.MessageBinary
	}
	if len(message) <= maxFrame {
		return t.conn.Write(context.Background(), kind, message)
	}
	writer, err := t.conn.Writer(context.Background(), kind)
	if err != nil {
		return err
	}
	for frame := range slices.Chunk(message, maxFrame) {
		if _, err := writer.Write(frame); err != nil {
			return err
		}
	}
	return writer.Close()
}

// Close does not wait for the closing handshake, which a dead link would never finish.
func (t *websocketTransport) Close() error { return t.conn.CloseNow() }
