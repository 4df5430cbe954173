package acp_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A client drives the real binary through the Go SDK's own connection.
type client struct {
	sdk.Client // what is not defined below must never be called
	*stage.Stage
	t    *testing.T
	ctx  context.Context
	conn *sdk.ClientSideConnection
	quit func()
	id   sdk.SessionId

	mu      sync.Mutex
	updates []sdk.SessionUpdate
	permit  func(context.Context, sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome
	buffers map[string]string
}

func connect(t *testing.T, set *stage.Stage, capabilities sdk.ClientCapabilities) *client {
	t.Helper()
	c := &client{Stage: set, t: t, ctx: testrig.Context(t), buffers: map[string]string{}}
	cmd := exec.Command(testrig.Binary(t), "acp")
	cmd.Env = set.Environ()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c.conn = sdk.NewClientSideConnection(c, stdin, stdout)
	c.conn.SetLogger(slog.New(slog.DiscardHandler))
	c.quit = sync.OnceFunc(func() {
		assert.NoError(t, stdin.Close())
		<-c.conn.Done()
		assert.NoError(t, cmd.Wait())
	})
	t.Cleanup(c.quit)
	_, err = c.conn.Initialize(c.ctx, sdk.InitializeRequest{ProtocolVersion: 1, ClientCapabilities: capabilities})
	require.NoError(t, err)
	return c
}

func (c *client) open(servers ...sdk.McpServer) {
	c.t.Helper()
	response, err := c.conn.NewSession(c.ctx, sdk.NewSessionRequest{Cwd: c.Dir(thread.LocalID), McpServers: append([]sdk.McpServer{}, servers...)})
	require.NoError(c.t, err)
	c.id = response.SessionId
}

func (c *client) send(blocks ...sdk.ContentBlock) (sdk.StopReason, error) {
	response, err := c.conn.Prompt(c.ctx, sdk.PromptRequest{SessionId: c.id, Prompt: blocks})
	return response.StopReason, err
}

// turn plays a turn that must complete, and returns its updates.
func (c *client) turn(text string, replies ...scripted.Reply) updates {
	c.t.Helper()
	c.Model.Play(replies...)
	reason, err := c.send(sdk.TextBlock(text))
	require.NoError(c.t, err)
	require.Equal(c.t, sdk.StopReasonEndTurn, reason)
	return c.take()
}

func (c *client) set(option, value string) (sdk.SetSessionConfigOptionResponse, error) {
	return c.conn.SetSessionConfigOption(c.ctx, sdk.SetSessionConfigOptionRequest{ValueId: &sdk.SetSessionConfigOptionValueId{
		SessionId: c.id, ConfigId: sdk.SessionConfigId(option), Value: sdk.SessionConfigValueId(value),
	}})
}

func (c *client) lastRequest() scripted.Request {
	requests := c.Model.Requests()
	return requests[len(requests)-1]
}

// locked runs f under the lock that guards what the connection's handlers use.
func (c *client) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *client) take() (taken updates) {
	c.locked(func() { taken, c.updates = c.updates, nil })
	return taken
}

func (c *client) SessionUpdate(_ context.Context, n sdk.SessionNotification) error {
	c.locked(func() { c.updates = append(c.updates, n.Update) })
	return nil
}

func (c *client) RequestPermission(ctx context.Context, p sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error) {
	var permit func(context.Context, sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome
	if c.locked(func() { permit = c.permit }); permit == nil {
		return sdk.RequestPermissionResponse{}, sdk.NewInternalError(nil)
	}
	return sdk.RequestPermissionResponse{Outcome: permit(ctx, p)}, nil
}

func (c *client) ReadTextFile(_ context.Context, p sdk.ReadTextFileRequest) (response sdk.ReadTextFileResponse, err error) {
	var open bool
	if c.locked(func() { response.Content, open = c.buffers[p.Path] }); !open {
		err = sdk.NewInternalError(nil)
	}
	return response, err
}

func (c *client) WriteTextFile(_ context.Context, p sdk.WriteTextFileRequest) (sdk.WriteTextFileResponse, error) {
	c.locked(func() { c.buffers[p.Path] = p.Content })
	return sdk.WriteTextFileResponse{}, nil
}

func selected(id sdk.PermissionOptionId) sdk.RequestPermissionOutcome {
	return sdk.RequestPermissionOutcome{Selected: &sdk.RequestPermissionOutcomeSelected{Outcome: "selected", OptionId: id}}
}

type updates []sdk.SessionUpdate

func (all updates) said() string {
	var text strings.Builder
	for _, u := range all {
		if u.AgentMessageChunk != nil {
			text.WriteString(u.AgentMessageChunk.Content.Text.Text)
		}
	}
	return text.String()
}

// calls returns each tool call as its updates have left it.
func (all updates) calls() (calls []*sdk.SessionUpdateToolCall) {
	byID := map[sdk.ToolCallId]*sdk.SessionUpdateToolCall{}
	for _, u := range all {
		if call := u.ToolCall; call != nil {
			calls, byID[call.ToolCallId] = append(calls, call), call
		} else if update := u.ToolCallUpdate; update != nil {
			call := byID[update.ToolCallId]
			call.Title, _ = update.Title.Value()
			call.Status, _ = update.Status.Value()
			call.Content, _ = update.Content.Value()
			call.Locations, _ = update.Locations.Value()
		}
	}
	return calls
}

func asJSON(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	return string(data)
}
