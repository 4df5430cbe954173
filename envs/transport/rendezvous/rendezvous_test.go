package rendezvous

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A rig is a Server with an executor that echoes, as the environment "a".
type rig struct {
	t        *testing.T
	ctx      context.Context
	url      string
	client   *http.Client
	identity *noise.Identity
	ended    chan error // why the executor's channels ended
	tap      *tap
}

// A tap records all that a server sends, which for a relay is all that it knows.
type tap struct {
	net.Listener
	mu   sync.Mutex
	sent bytes.Buffer
}

type tapped struct {
	net.Conn
	tap *tap
}

func (t *tap) Accept() (net.Conn, error) {
	conn, err := t.Listener.Accept()
	return tapped{conn, t}, err
}

func (c tapped) Write(data []byte) (int, error) {
	c.tap.mu.Lock()
	c.tap.sent.Write(data)
	c.tap.mu.Unlock()
	return c.Conn.Write(data)
}

func testGrants() []Grant {
	return []Grant{
		{Role: ExecutorRole, Environments: []string{"a"}, Token: "executor"},
		{Role: ClientRole, Environments: []string{"a", "ci-*"}, Token: "client"},
	}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	server := httptest.NewUnstartedServer(NewServer(testGrants(), "", slog.New(slog.DiscardHandler)))
	r := &rig{t: t, ctx: testrig.Context(t), ended: make(chan error, 64), tap: &tap{Listener: server.Listener}}
	server.Listener = r.tap
	server.Start()
	t.Cleanup(server.Close)
	r.url = server.URL
	var err error
	r.client, err = transport.HTTPClient("")
	require.NoError(t, err)
	r.identity, err = noise.NewIdentity(noise.NewSeed())
	require.NoError(t, err)
	require.NoError(t, r.runExecutor("executor"))
	return r
}

func (r *rig) registry(token, id string) *Registry {
	return &Registry{URL: r.url, EnvironmentID: id, Client: r.client, Authorize: WithHeader(transport.Bearer(token))}
}

// runExecutor returns its first report, or the error that ended it.
func (r *rig) runExecutor(token string) error {
	reports := make(chan error, 64)
	executor := Executor{*r.registry(token, "a"), r.echo, func(err error) { reports <- err }}
	var running sync.WaitGroup
	running.Go(func() { reports <- executor.RunNoise(r.ctx, r.identity) })
	r.t.Cleanup(running.Wait)
	return <-reports
}

func (r *rig) echo(t rpc.Transport) {
	defer t.Close()
	for {
		message, err := t.ReadMessage()
		if err == nil {
			err = t.WriteMessages(message)
		}
		if err != nil {
			r.ended <- err
			return
		}
	}
}

func (r *rig) dial() *channel {
	transport, err := r.registry("client", "a").Dial(r.ctx, anyKey)
	require.NoError(r.t, err)
	context.AfterFunc(r.ctx, func() { _ = transport.Close() })
	return transport.(*channel)
}

func echoes(t *testing.T, c *channel, message string) {
	assert.NoError(t, c.WriteMessages([]byte(message)))
	got, err := c.ReadMessage()
	assert.NoError(t, err)
	assert.Equal(t, message, string(got))
}

func TestManyClientsShareAnExecutorAndTheRelaySeesNoPlaintext(t *testing.T) {
	r := newRig(t)
	var clients sync.WaitGroup
	var stream string
	for i := range 8 {
		c := r.dial()
		stream = c.records.stream
		clients.Go(func() { echoes(t, c, strings.Repeat("top secret", 1+i*5000)) })
	}
	clients.Wait()

	r.tap.mu.Lock()
	defer r.tap.mu.Unlock()
	require.True(t, bytes.Contains(r.tap.sent.Bytes(), []byte(stream)), "the tap sees the frames")
	assert.False(t, bytes.Contains(r.tap.sent.Bytes(), []byte("top secret")))
}

func TestTokensAreScopedToARoleAndToEnvironments(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ token, id, want string }{
		{"wrong", "a", "401"},
		{"", "a", "401"},
		{"executor", "a", "403"},
		{"client", "b", "403"},
		{"client", "ci-7", "its executor is not connected"},
	} {
		_, err := r.registry(c.token, c.id).Dial(r.ctx, anyKey)
		assert.ErrorContains(t, err, c.want)
	}
	assert.ErrorContains(t, r.runExecutor("client"), "cannot register a: the server answered 403")
}

func TestASecondExecutorCannotTakeOverALiveOne(t *testing.T) {
	r := newRig(t)
	c := r.dial()
	assert.ErrorContains(t, r.runExecutor("executor"), "another executor is connected")
	echoes(t, c, "still mine")
}

func anyKey(string) error { return nil }

func TestAKeyThatFailsTheCheckIsRefused(t *testing.T) {
	r := newRig(t)
	_, err := r.registry("client", "a").Dial(r.ctx, func(offered string) error {
		assert.Equal(t, r.identity.Public().Fingerprint(), offered)
		return assert.AnError
	})
	assert.ErrorIs(t, err, assert.AnError)
}

func TestTheHandshakeNeedsTheRightKeysAndAnUnusedAuthorization(t *testing.T) {
	r := newRig(t)
	registry := r.registry("client", "a")
	self, _ := noise.NewIdentity(noise.NewSeed())
	stranger, _ := noise.NewIdentity(noise.NewSeed())
	shake := func(as *noise.Identity, change func(*introduction)) error {
		intro, err := registry.introduce(r.ctx, "connect", connectRequest{self.Public()})
		require.NoError(t, err)
		change(&intro)
		conn, err := registry.dial(r.ctx, intro.URL, nil)
		if err != nil {
			return err
		}
		w := clientWire{conn, newUUID()}
		defer w.Close()
		_, err = w.initiate(as, intro)
		return err
	}

	var used introduction
	require.NoError(t, shake(self, func(i *introduction) { used = *i }))
	const refused = "refused the handshake"
	assert.ErrorContains(t, shake(stranger, func(*introduction) {}), refused)
	assert.ErrorContains(t, shake(self, func(i *introduction) { i.ExecutorKey = stranger.Public() }), refused)
	assert.ErrorContains(t, shake(self, func(i *introduction) { i.Authorization = used.Authorization }), refused)
	assert.ErrorContains(t, shake(self, func(i *introduction) { i.URL = used.URL }), "has been used or has expired")
	assert.ErrorContains(t, shake(self, func(i *introduction) { i.URL = strings.Replace(i.URL, "client", "executor", 1) }), "401")
}

// A heldWire keeps the frames that are sent on it.
type heldWire struct {
	wire
	frames []frame
}

func (w *heldWire) send(f frame) error {
	f.payload = bytes.Clone(f.payload)
	w.frames = append(w.frames, f)
	return nil
}

func TestTamperedFramesEndTheChannel(t *testing.T) {
	renumber := func(f frame, seq uint32) frame { return frame{f.stream, f.kind, seq, f.payload} }
	for name, tamper := range map[string]func(a, b frame) []frame{
		"altered":                  func(a, _ frame) []frame { a.payload[0] ^= 1; return []frame{a} },
		"replayed":                 func(a, _ frame) []frame { return []frame{a, a} },
		"replayed and renumbered":  func(a, _ frame) []frame { return []frame{a, renumber(a, 1)} },
		"reordered":                func(a, b frame) []frame { return []frame{b, a} },
		"reordered and renumbered": func(a, b frame) []frame { return []frame{renumber(b, 0), renumber(a, 1)} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c, bystander := r.dial(), r.dial()
			held := &heldWire{wire: c.records.wire}
			sender := newChannel(held, c.records.stream, c.records.ciphers)
			require.NoError(t, sender.WriteMessages([]byte("first")))
			require.NoError(t, sender.WriteMessages([]byte("second")))
			for _, f := range tamper(held.frames[0], held.frames[1]) {
				_ = held.wire.send(f) // the last may find the channel closed
			}

			assert.ErrorIs(t, <-r.ended, noise.ErrForged)
			echoes(t, bystander, "unharmed")
		})
	}
}

func TestAClientCannotUseAnothersStream(t *testing.T) {
	r := newRig(t)
	victim, intruder := r.dial(), r.dial()
	require.NoError(t, intruder.records.wire.send(reset(victim.records.stream, "go away")))
	_, err := intruder.ReadMessage()
	require.Error(t, err)
	echoes(t, victim, "unharmed")
}

func TestTicketsExpireAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(nil, "", nil)
		greedy := ticket{purpose: clientURL, grant: new(Grant)}
		var secret string
		for range maxTickets {
			secret, _ = s.issue(greedy)
		}
		_, err := s.issue(greedy)
		assert.ErrorContains(t, err, "limit of 1024")
		_, err = s.issue(ticket{grant: new(Grant)})
		assert.NoError(t, err, "other tokens are unaffected")

		time.Sleep(ticketLife + time.Second) // in the bubble's time
		_, ok := s.redeem(secret, clientURL)
		assert.False(t, ok)
		_, err = s.issue(greedy)
		assert.NoError(t, err)
		assert.Len(t, s.tickets, 1)
	})
}

func TestAnAnswerAboutAnotherMachineIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, introduction{EnvironmentID: "b", SecurityProfile: securityProfile, URL: "ws://127.0.0.1:1"})
	}))
	defer server.Close()
	_, err := (&rig{url: server.URL, client: server.Client()}).registry("client", "a").Dial(testrig.Context(t), anyKey)
	assert.ErrorContains(t, err, `answered for "b", not "a"`)
}
