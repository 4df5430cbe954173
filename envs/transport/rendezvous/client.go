package rendezvous

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/coder/websocket"

	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/rpc"
)

// Dial opens an encrypted channel to the environment's executor, if checkKey
// accepts the fingerprint of its key. Only the dial is bound by ctx.
func (r *Registry) Dial(ctx context.Context, checkKey func(fingerprint string) error) (rpc.Transport, error) {
	self, err := noise.NewIdentity(noise.NewSeed())
	if err != nil {
		return nil, err
	}
	intro, err := r.introduce(ctx, "connect", connectRequest{self.Public()})
	if err != nil {
		return nil, err
	}
	if err := checkKey(intro.ExecutorKey.Fingerprint()); err != nil {
		return nil, err
	}
	conn, err := r.dial(ctx, intro.URL, nil)
	if err != nil {
		return nil, err
	}

	w := clientWire{conn, newUUID()}
	stop := context.AfterFunc(ctx, func() { _ = w.Close() })
	ciphers, err := w.initiate(self, intro)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("the handshake with the executor failed: %w", err)
	}
	return newChannel(w, w.stream, ciphers), nil
}

// A clientWire has a websocket to itself.
type clientWire struct {
	conn   *websocket.Conn
	stream string
}

func (w clientWire) initiate(self *noise.Identity, intro introduction) (noise.Channel, error) {
	initiator, first, err := noise.Initiate(self, intro.ExecutorKey,
		prologue(intro.EnvironmentID, intro.RegistrationID, w.stream), []byte(intro.Authorization))
	if err != nil {
		return noise.Channel{}, err
	}
	for _, f := range []frame{{stream: w.stream, kind: resumeFrame}, {stream: w.stream, kind: handshakeFrame, payload: first}} {
		if err := w.send(f); err != nil {
			return noise.Channel{}, err
		}
	}
	answer, err := expect(w, handshakeFrame)
	if err != nil {
		return noise.Channel{}, err
	}
	return initiator.Finish(answer.payload)
}

func (w clientWire) send(f frame) error {
	return w.conn.Write(context.Background(), websocket.MessageBinary, f.encode())
}

func (w clientWire) receive() (frame, error) {
	for {
		if f, _, err := readFrame(context.Background(), w.conn); err != nil || f.stream == w.stream {
			return f, err
		}
	}
}

func (w clientWire) Close() error { return w.conn.CloseNow() }

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
