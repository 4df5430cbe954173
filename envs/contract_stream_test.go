package envs_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func openEcho(t *testing.T, env envs.Environment) envs.Stream {
	t.Helper()
	stream, err := env.OpenStream(testrig.Context(t), envs.EchoStream, nil, sandbox.Unconfined())
	require.NoError(t, err)
	return stream
}

func noise(seed byte, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{seed}), size)
}

func requireEchoes(t *testing.T, env envs.Environment, streams int, size int64) {
	t.Helper()
	var group errgroup.Group
	for seed := range byte(streams) {
		stream, sent, received := openEcho(t, env), sha256.New(), sha256.New()
		group.Go(func() error {
			_, err := io.Copy(stream, io.TeeReader(noise(seed, size), sent))
			return errors.Join(err, stream.CloseWrite())
		})
		group.Go(func() error {
			_, err := io.Copy(received, stream)
			assert.Equal(t, sent.Sum(nil), received.Sum(nil))
			return err
		})
	}
	require.NoError(t, group.Wait())
}

func TestStreamsCarryAnyBytesBothWaysAtOnce(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		requireEchoes(t, env, 50, 100<<10)
		requireEchoes(t, env, 1, 3*mux.MaxWindow)
	})
}

func TestStreamsCrossAWebsocket(t *testing.T) {
	executor := execserver.New(execserver.Options{})
	server := httptest.NewServer(transport.WebsocketHandler("", func(link rpc.Transport) { _ = executor.Serve(context.Background(), link) }))
	t.Cleanup(func() {
		assert.NoError(t, executor.Close())
		server.Close()
	})
	requireEchoes(t, newWire(func(ctx context.Context) (rpc.Transport, error) {
		conn, err := transport.DialWebsocket(ctx, server.Client(), server.URL, nil)
		if err != nil {
			return nil, err
		}
		return transport.Websocket(conn), nil
	}).connect(t), 20, 300<<10)
}

func TestAStreamThatIsNotReadHoldsUpOnlyItsWriter(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		stuck, written := openEcho(t, env), make(chan int64)
		go func() {
			n, _ := io.Copy(stuck, noise(0, 1<<40))
			written <- n
		}()
		requireEchoes(t, env, 1, 3*mux.MaxWindow)
		startWatched(t, env, script(t, "echo alive")).requireResult("alive\n", 0)
		require.NoError(t, stuck.Close())
		assert.Less(t, <-written, int64(2*mux.MaxWindow))
	})
}

func TestAStreamEndsWithItsCause(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		unknown, err := env.OpenStream(testrig.Context(t), "teleport", nil, sandbox.Unconfined())
		require.NoError(t, err)
		_, err = io.ReadAll(unknown)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		_, err = unknown.Write([]byte("x"))
		require.ErrorContains(t, err, `no "teleport" stream`)

		ctx, cancel := context.WithCancel(testrig.Context(t))
		cancelled, err := env.OpenStream(ctx, envs.EchoStream, nil, sandbox.Unconfined())
		require.NoError(t, err)
		cancel()
		_, err = io.ReadAll(cancelled)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestABrokenLinkEndsItsStreamsAndTheNextOneWorks(t *testing.T) {
	w := newWire(listen(t, execserver.Options{}))
	box := w.connect(t)
	stream := openEcho(t, box)
	w.cut()
	_, err := io.ReadAll(stream)
	require.ErrorIs(t, err, envs.ErrLinkBroken)
	_, err = stream.Write([]byte("x"))
	require.ErrorIs(t, err, envs.ErrLinkBroken)
	requireEchoes(t, box, 1, 1<<20)
}

func TestALinkHasALimitOfOpenStreams(t *testing.T) {
	box := newWire(listen(t, execserver.Options{})).connect(t)
	var last envs.Stream
	for range mux.MaxStreams {
		last = openEcho(t, box)
	}
	_, err := box.OpenStream(testrig.Context(t), envs.EchoStream, nil, sandbox.Unconfined())
	require.ErrorContains(t, err, "limit of 1024 streams")
	require.NoError(t, last.Close())
	requireEchoes(t, box, 1, 10)
}
