package execserver_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

// withSilentClient runs test on a fake clock, with a client that has promised a
// heartbeat every five seconds and says no more.
func withSilentClient(t *testing.T, options execserver.Options, test func(*testing.T, *execserver.Server, rpc.Transport)) {
	synctest.Test(t, func(t *testing.T) {
		server := execserver.New(options)
		defer server.Close()
		near, far := net.Pipe()
		go func() { _ = server.Serve(t.Context(), rpc.Lines(far, far)) }()
		client := rpc.Lines(near, near)
		require.NoError(t, client.WriteMessages([]byte(`{"id":1,"method":"initialize","params":{"heartbeatMs":5000}}`)))
		test(t, server, client)
	})
}

// countBeats returns how many heartbeats come before the link ends, up to limit.
func countBeats(client rpc.Transport, limit int) (beats int) {
	for message, err := client.ReadMessage(); err == nil && beats < limit; message, err = client.ReadMessage() {
		beats += strings.Count(string(message), "session/heartbeat")
	}
	return beats
}

func TestSilentClientIsDroppedThenReapedThenTheServerIsIdle(t *testing.T) {
	options := execserver.Options{Linger: 10 * time.Minute, IdleAfter: time.Minute}
	withSilentClient(t, options, func(t *testing.T, server *execserver.Server, client rpc.Transport) {
		began := time.Now()
		assert.GreaterOrEqual(t, countBeats(client, 100), 4)
		assert.Equal(t, 25*time.Second, time.Since(began))
		<-server.Idle()
		assert.Equal(t, 25*time.Second+options.Linger+options.IdleAfter, time.Since(began))
	})
}

func TestSilentClientKeepsASessionThatCouldNotBeResumed(t *testing.T) {
	withSilentClient(t, execserver.Options{}, func(t *testing.T, _ *execserver.Server, client rpc.Transport) {
		assert.Equal(t, 100, countBeats(client, 100))
	})
}

func TestAStandingQuestionLastsAMinute(t *testing.T) {
	file := machine.Path(t.TempDir()).Resolve("AGENTS.md")
	question, err := json.Marshal(execproto.ReadBatchParams{Reads: []execproto.Read{{Path: file}}, Standing: true})
	require.NoError(t, err)
	withSilentClient(t, execserver.Options{}, func(t *testing.T, _ *execserver.Server, client rpc.Transport) {
		await := func(text string) {
			for began := time.Now(); time.Since(began) < time.Hour; { // each heartbeat is a message
				message, err := client.ReadMessage()
				require.NoError(t, err)
				if strings.Contains(string(message), text) {
					return
				}
			}
			require.FailNow(t, "no message held "+text)
		}
		await(`"result"`)
		require.NoError(t, client.WriteMessages([]byte(`{"method":"initialized"}`)))
		for id := 2; id <= 3; id++ { // the second has a minute of its own
			asked := time.Now()
			require.NoError(t, client.WriteMessages(fmt.Appendf(nil, `{"id":%d,"method":"fs/readBatch","params":%s}`, id, question)))
			await("session/outdated")
			assert.Equal(t, time.Minute+time.Second, time.Since(asked), "the first check after the minute")
		}
	})
}
