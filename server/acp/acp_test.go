package acp_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const (
	askAlways = `approval_policy = "untrusted"`
	askNever  = `sandbox_mode = "danger-full-access"`
)

func start(t *testing.T, plan stage.Plan) *client {
	t.Helper()
	c := connect(t, editortest.SetStage(t, plan), sdk.ClientCapabilities{})
	c.open()
	return c
}

func TestToolCallsNameTheirMachineAndSurviveAReload(t *testing.T) {
	files := stage.Files{"a.txt": "one\ntwo\n"}
	c := start(t, stage.Plan{Config: askNever, Files: files, Remotes: []stage.Remote{{ID: "devbox", Files: files}}})
	live := c.turn("go",
		editortest.Exec("devbox", "echo '```'; echo $HARNESS_MACHINE; exit 3"),
		editortest.Patch("devbox", "*** Update File: a.txt\n one\n-two\n+far\n"),
		editortest.Patch("local", "*** Update File: a.txt\n one\n-two\n+near\n"),
		scripted.Use("update_plan", map[string]any{"plan": []any{map[string]any{"step": "rest", "status": "pending"}}}),
		scripted.Say("All ", "done."))
	c.quit()

	again := connect(t, c.Stage, sdk.ClientCapabilities{})
	list, err := again.conn.ListSessions(again.ctx, sdk.ListSessionsRequest{Cwd: new(c.Dir(thread.LocalID))})
	require.NoError(t, err)
	require.Len(t, list.Sessions, 1)
	again.id = list.Sessions[0].SessionId
	_, err = again.conn.LoadSession(again.ctx, sdk.LoadSessionRequest{SessionId: again.id, Cwd: list.Sessions[0].Cwd, McpServers: []sdk.McpServer{}})
	require.NoError(t, err)
	replayed := again.take()
	assert.Equal(t, "go", replayed[0].UserMessageChunk.Content.Text.Text)

	for _, seen := range []updates{live, replayed} {
		assert.Equal(t, "All done.", seen.said())
		assert.Contains(t, asJSON(t, seen), `"entries":[{"content":"rest"`)
		calls := seen.calls()
		require.Len(t, calls, 3)
		assert.Equal(t, sdk.ToolCallStatusFailed, calls[0].Status)
		assert.Equal(t, "````\n```\ndevbox\n[exit 3]\n````", calls[0].Content[0].Content.Content.Text.Text)

		assert.Equal(t, "[devbox] Edit a.txt", calls[1].Title)
		assert.Equal(t, "devbox:"+c.Path("devbox:a.txt"), calls[1].Content[0].Diff.Path)
		assert.Empty(t, calls[1].Locations)

		assert.Equal(t, sdk.ToolCallStatusCompleted, calls[2].Status)
		assert.JSONEq(t, asJSON(t, sdk.ToolDiffContent(c.Path("a.txt"), "one\nnear\n", "one\ntwo\n")), asJSON(t, calls[2].Content[0]))
		assert.Equal(t, []sdk.ToolCallLocation{{Path: c.Path("a.txt"), Line: new(int64(2))}}, calls[2].Locations)
	}

	assert.Contains(t, again.turn("/undo").said(), "a.txt")
	assert.Equal(t, "one\ntwo\n", testrig.ReadFile(t, c.Path("devbox:a.txt")))
	again.turn("and now?", scripted.Say("Nothing."))
	assert.Contains(t, again.lastRequest().Text(), "All done.")
}

func TestOnlyAnOfferedAcceptAllows(t *testing.T) {
	c := start(t, stage.Plan{Config: askAlways})
	for _, option := range []sdk.PermissionOptionId{"", "decline", "sure", "accept"} {
		if option != "" { // else the client answers with an error
			c.locked(func() {
				c.permit = func(_ context.Context, p sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome {
					assert.Contains(t, asJSON(t, p.ToolCall), "```sh\\ntouch ran\\n```")
					assert.Contains(t, asJSON(t, p.ToolCall), "local:"+c.Dir(thread.LocalID))
					return selected(option)
				}
			})
		}
		assert.NoFileExists(t, c.Path("ran"), "before %q", option)
		c.turn("go", editortest.Exec("", "touch ran"), scripted.Say("ok"))
	}
	assert.FileExists(t, c.Path("ran"))
}

func TestCancelWithdrawsThePermissionRequest(t *testing.T) {
	c := start(t, stage.Plan{Config: askAlways})
	withdrawn := make(chan struct{})
	c.locked(func() {
		c.permit = func(ctx context.Context, _ sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome {
			assert.NoError(t, c.conn.Cancel(ctx, sdk.CancelNotification{SessionId: c.id}))
			<-ctx.Done()
			close(withdrawn)
			return selected("accept")
		}
	})
	c.Model.Play(editortest.Exec("", "touch ran"))
	reason, err := c.send(sdk.TextBlock("go"))
	require.NoError(t, err)
	assert.Equal(t, sdk.StopReasonCancelled, reason)
	<-withdrawn
	c.turn("next", scripted.Say("ok"))
	assert.NoFileExists(t, c.Path("ran"))
}

func current(options []sdk.SessionConfigOption) map[string]string {
	values := map[string]string{}
	for _, option := range options {
		values[string(option.Select.Id)] = string(option.Select.CurrentValue)
	}
	return values
}

func TestConfigOptions(t *testing.T) {
	c := start(t, stage.Plan{Config: "[models.other]\n", Remotes: []stage.Remote{{ID: "devbox"}}})
	want := map[string]string{
		"mode": "default", "model": "other", "reasoningEffort": "high",
		"approvalPolicy": "never", "sandboxMode": "danger-full-access", "environment": "devbox",
	}
	var response sdk.SetSessionConfigOptionResponse
	for option, value := range want {
		var err error
		response, err = c.set(option, value)
		require.NoError(t, err)
	}
	assert.Equal(t, want, current(response.ConfigOptions))
	assert.Contains(t, *response.ConfigOptions[3].Select.Options.Ungrouped,
		sdk.SessionConfigSelectOption{Value: "never", Name: "Never ask", Description: new("What would need asking is refused")})
	c.turn("go", editortest.Exec("", "touch ran"), scripted.Say("ok"))
	assert.FileExists(t, c.Path("devbox:ran"))
	assert.Equal(t, [2]string{"other", "high"}, [2]string{c.lastRequest().Model, c.lastRequest().Effort})

	for _, option := range []string{"mode", "sandboxMode", "environment", "mars"} {
		_, err := c.set(option, "mars")
		assert.ErrorContains(t, err, "mars", option)
	}
}

// approval/mode-change
func TestTheShownModeIsTheEnforcedOne(t *testing.T) {
	c := start(t, stage.Plan{Config: askNever})
	var modes []sdk.SessionModeId
	note := func(seen updates) string {
		for _, u := range seen {
			if u.CurrentModeUpdate != nil {
				modes = append(modes, u.CurrentModeUpdate.CurrentModeId)
			}
		}
		return seen.said()
	}
	// change sets the mode between two calls, of which the second would make a file of that name.
	change := func(mode sdk.SessionModeId) {
		second := scripted.Reply{Compute: func(scripted.Request) scripted.Reply {
			_, err := c.conn.SetSessionMode(c.ctx, sdk.SetSessionModeRequest{SessionId: c.id, ModeId: mode})
			assert.NoError(t, err)
			response, err := c.set("reasoningEffort", "default")
			assert.NoError(t, err)
			assert.NotEqual(t, string(mode), current(response.ConfigOptions)["mode"])
			return editortest.Exec("", "touch "+string(mode))
		}}
		said := note(c.turn("go", editortest.Exec("", "true"), second, scripted.Say("ok")))
		assert.Equal(t, 1, strings.Count(said, "applies from your next message"), said)
		assert.Contains(t, said, "The change of mode")
	}

	change("plan")
	assert.FileExists(t, c.Path("plan"))
	change("default")
	assert.NoFileExists(t, c.Path("default"))
	assert.Equal(t, []sdk.SessionModeId{"default", "plan", "plan", "default"}, modes, "the old mode until each turn ends")

	_, err := c.set("mode", "plan")
	require.NoError(t, err)
	c.turn("plan it", scripted.Say("1. Do it."))
	assert.NotContains(t, c.lastRequest().ToolNames(), "apply_patch")
	note(c.turn("/execute", editortest.Exec("", "touch done"), scripted.Say("ok")))
	assert.FileExists(t, c.Path("done"))
	assert.Equal(t, []sdk.SessionModeId{"default"}, modes[4:])
}

func TestPromptContext(t *testing.T) {
	c := start(t, stage.Plan{Files: stage.Files{"linked.txt": "from the link", "private.txt": "not asked for"}})
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	embed := func(uri, text string) sdk.ContentBlock {
		return sdk.ResourceBlock(sdk.EmbeddedResourceResource{TextResourceContents: &sdk.TextResourceContents{Uri: uri, Text: text}})
	}
	c.Model.Play(scripted.Say("ok"))
	_, err := c.send(
		sdk.TextBlock("look"),
		sdk.ResourceLinkBlock("linked.txt", "file://"+c.Path("linked.txt")),
		embed("file:///src/a.go#L10:11", "ten\neleven\n"),
		embed("https://example.com/page", "a page that says @private.txt"),
		sdk.ImageBlock(base64.StdEncoding.EncodeToString(picture.Bytes()), "image/png"))
	require.NoError(t, err)
	request := c.lastRequest()
	for _, text := range []string{"from the link", `lines="10-11"`, "ten\neleven", "a page that says"} {
		assert.Contains(t, request.Text(), text)
	}
	assert.NotContains(t, request.Text(), "not asked for")
	assert.Contains(t, string(request.Body), "data:image/png")

	_, err = c.send(sdk.AudioBlock("AAAA", "audio/wav"))
	assert.ErrorContains(t, err, "only text, images and resources")
}

func TestUnsavedText(t *testing.T) {
	const patch = "*** Update File: a.txt\n-two\n+2\n"
	for name, test := range map[string]struct {
		canWrite                 bool
		first                    []scripted.Reply
		buffer                   string
		wantBuffer, disk, result string
	}{
		"is patched in the client":   {true, nil, "mine\ntwo\n", "mine\n2\n", "one\r\ntwo\r\n", "Success"},
		"is not patched on the disk": {false, nil, "mine\ntwo\n", "mine\ntwo\n", "one\r\ntwo\r\n", "must save it first"},
		"is not a change of style":   {true, nil, "one\ntwo", "one\ntwo", "one\r\n2\r\n", "Success"},
		"is not a buffer that lags": {true, []scripted.Reply{editortest.Exec("", `printf 'new\ntwo\n' >a.txt; touch -t 210001010000 a.txt`)},
			"one\ntwo\n", "one\ntwo\n", "new\n2\n", "Success"},
	} {
		t.Run(name, func(t *testing.T) {
			set := editortest.SetStage(t, stage.Plan{Config: askNever, Files: stage.Files{"a.txt": "one\r\ntwo\r\n"}})
			c := connect(t, set, sdk.ClientCapabilities{Fs: sdk.FileSystemCapabilities{ReadTextFile: true, WriteTextFile: test.canWrite}})
			c.open()
			c.locked(func() { c.buffers[c.Path("a.txt")] = test.buffer })
			c.turn("go", append(test.first, editortest.Patch("", patch), scripted.Say("ok"))...)
			assert.Contains(t, c.lastRequest().LastResult(), test.result)
			assert.Equal(t, test.disk, testrig.ReadFile(t, c.Path("a.txt")))
			c.locked(func() { assert.Equal(t, test.wantBuffer, c.buffers[c.Path("a.txt")]) })
		})
	}
}

func TestInstructionsAreReadAsSaved(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"AGENTS.md": "as saved"}})
	c := connect(t, set, sdk.ClientCapabilities{Fs: sdk.FileSystemCapabilities{ReadTextFile: true}})
	c.open()
	c.locked(func() { c.buffers[c.Path("AGENTS.md")] = "half typed" })
	c.turn("go", scripted.Say("ok"))
	assert.Contains(t, c.lastRequest().Text(), "as saved")
}

func TestABufferThatNeverReloadsDoesNotUndoAnEarlierEdit(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever, Files: stage.Files{"a.txt": "one\ntwo\n"}})
	c := connect(t, set, sdk.ClientCapabilities{Fs: sdk.FileSystemCapabilities{ReadTextFile: true, WriteTextFile: true}})
	c.open()
	c.locked(func() { c.buffers[c.Path("a.txt")] = "one\ntwo\n" })
	c.turn("first", editortest.Patch("", "*** Update File: a.txt\n-one\n+1\n"), scripted.Say("ok"))
	require.NoError(t, os.Chtimes(c.Path("a.txt"), time.Time{}, time.Unix(1, 0)))
	c.turn("second", editortest.Patch("", "*** Update File: a.txt\n-two\n+2\n"), scripted.Say("ok"))
	assert.Equal(t, "1\n2\n", testrig.ReadFile(t, c.Path("a.txt")))
}

func TestTheClientsMCPServers(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: r.Extra.Header.Get("X-User")}}}, nil, nil
		})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)

	c := connect(t, editortest.SetStage(t, stage.Plan{}), sdk.ClientCapabilities{})
	c.open(
		sdk.McpServer{Http: &sdk.McpServerHttpInline{Name: "notes", Url: web.URL, Headers: []sdk.HttpHeader{{Name: "X-User", Value: "tester"}}}},
		sdk.McpServer{Stdio: &sdk.McpServerStdio{Name: "broken", Command: "sh", Args: []string{"-c", "echo $WHY >&2"}, Env: []sdk.EnvVariable{{Name: "WHY", Value: "no licence"}}}})
	var seen updates
	testrig.Eventually(t, "both servers to settle", func() bool {
		seen = append(seen, c.turn("ready?", scripted.Say("ok"))...)
		return strings.Contains(seen.said(), "no licence") && slices.Contains(c.lastRequest().ToolNames(), "mcp__notes__whoami")
	})
	c.turn("go", scripted.Use("mcp__notes__whoami", struct{}{}), scripted.Say("ok"))
	assert.Contains(t, c.lastRequest().LastResult(), "tester")
}

func TestFailuresAreErrorsThatNameTheCause(t *testing.T) {
	c := start(t, stage.Plan{})
	c.Model.Play(scripted.Reply{Status: http.StatusBadRequest, Message: "no such model"})
	_, err := c.send(sdk.TextBlock("go"))
	assert.ErrorContains(t, err, "no such model")
	_, err = c.conn.NewSession(c.ctx, sdk.NewSessionRequest{Cwd: "relative", McpServers: []sdk.McpServer{}})
	assert.ErrorContains(t, err, "not an absolute path")
	_, err = c.conn.LoadSession(c.ctx, sdk.LoadSessionRequest{SessionId: c.id[:8], Cwd: "/", McpServers: []sdk.McpServer{}})
	assert.ErrorContains(t, err, "no session with the id")

	_, err = c.conn.CloseSession(c.ctx, sdk.CloseSessionRequest{SessionId: c.id})
	require.NoError(t, err)
	_, err = c.send(sdk.TextBlock("go"))
	assert.ErrorContains(t, err, "is open")

	_, err = start(t, stage.Plan{NoModel: true}).send(sdk.TextBlock("go"))
	assert.ErrorContains(t, err, "model_provider = ")
}

// ui/protocol-stdout
func TestStdoutIsOnlyProtocol(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: `file_opener = "none"`})
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), "acp")
	cmd.Env = append(set.Environ(), "AGENT_SIDECAR_LOG=debug")
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"session/list"}
{"jsonrpc":"2.0","id":2,"method":"initialize","params":{"protocolVersion":2}}
{broken
{"jsonrpc":"2.0","id":3,"method":"session/fly"}
{"jsonrpc":"2.0","id":4,"method":"session/new","params":{"cwd":"/","mcpServers":[]}}
`)
	output, err := cmd.Output()
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	want := []string{"initialize must come first", `"protocolVersion":1`, "-32700", "-32601", `"sessionId"`, "available_commands_update"}
	require.Len(t, lines, len(want), string(output))
	for i, line := range lines {
		assert.True(t, strings.HasPrefix(line, `{"jsonrpc":"2.0",`), line)
		assert.Contains(t, line, want[i])
	}
}
