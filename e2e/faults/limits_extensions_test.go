//go:build faults

package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// awaitMCP returns how the one server stands once it has started or failed.
func awaitMCP(t *testing.T, config string) (ed *editortest.Editor, status string) {
	ed = setup{config: askNever + "[mcp_servers.s]\n" + config}.editor(t)
	params := ed.Thread()
	testrig.Eventually(t, "the MCP server", func() bool {
		list, err := editortest.Try(ed, wire.MCPList, params)
		for _, server := range list.Servers {
			status = fmt.Sprintf("%s with %d tools %s", server.Status, len(server.Tools), server.Error)
		}
		return err != nil || status != "" && !strings.HasPrefix(status, "starting")
	})
	return ed, status
}

func serveHTTP(t *testing.T, handler http.Handler) (config string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return fmt.Sprintf("url = %q", server.URL)
}

// serveMCP offers tools named from t1 on, which all return the content.
func serveMCP(t *testing.T, tools int, content ...mcp.Content) (config string) {
	return serveMCPWith(t, nil, tools, content...)
}

func serveMCPWith(t *testing.T, options *mcp.ServerOptions, tools int, content ...mcp.Content) (config string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "limits"}, options)
	for name := range strings.FieldsSeq(numbered("t%d ", tools)) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: content}, nil
		})
	}
	return serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
}

func TestLimitsOfMCP(t *testing.T) {
	call := func(t *testing.T, content ...mcp.Content) string {
		ed, _ := awaitMCP(t, serveMCP(t, 1, content...))
		ed.Turn("go", scripted.Use("mcp__s__t1", object{}))
		return ed.LastRequest().LastResult() + imagesSeen(ed)
	}
	image := func(size int) mcp.Content {
		return &mcp.ImageContent{MIMEType: "image/png", Data: []byte(padded(testrig.Pixel, "", size))}
	}
	const parsed = "invalid message version" // a flood is no real message
	flood := func(contentType, head string) func(*testing.T, int) string {
		return func(t *testing.T, n int) string {
			_, status := awaitMCP(t, serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", contentType)
				_, _ = io.Copy(w, streamed(head, "\"}\n\n", n)) // until the sidecar hangs up
			})))
			return status
		}
	}
	tryLimits(t, []limit{
		{name: "tools", edge: 1000, accepted: "ready with 1000 tools", refusal: "limit of 1000 tools", try: func(t *testing.T, n int) string {
			_, status := awaitMCP(t, serveMCP(t, n))
			return status
		}},
		{name: "instructions", edge: 8 * kiB, accepted: filled(8 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			ed, _ := awaitMCP(t, serveMCPWith(t, &mcp.ServerOptions{Instructions: filled(n)}, 1))
			return send(ed, thread.Update{}, editortest.Text("go")...)
		}},
		{name: "a result's text", edge: 40_000, accepted: filled(40_000), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return call(t, &mcp.TextContent{Text: filled(n)})
		}},
		{name: "a result's images", edge: 8, accepted: "ok\nthe model saw 8", refusal: "limit of 8]\nthe model saw 8", try: func(t *testing.T, n int) string {
			return call(t, append(slices.Repeat([]mcp.Content{image(kiB)}, n), &mcp.TextContent{Text: "ok"})...)
		}},
		{name: "a message in a body", edge: 16 * miB, endless: true, accepted: parsed, refusal: "16 MiB", try: flood("application/json", `{"a":"`)},
		{name: "a message in an event", edge: 16 * miB, endless: true, accepted: parsed, refusal: "16777216", try: flood("text/event-stream", `data: {"a":"`)},
		{name: "a message on stdout", edge: 16 * miB, endless: true, accepted: parsed, refusal: "16 MiB", try: func(t *testing.T, n int) string {
			script := fmt.Sprintf(`printf '{"jsonrpc":"1","a":"'; head -c %d /dev/zero | tr '\0' x; echo '"}'; cat >/dev/null`, n-len(`{"jsonrpc":"1","a":""}`))
			_, status := awaitMCP(t, fmt.Sprintf("command = 'sh'\nargs = ['-c', %q]", script))
			return status
		}},
	})
}

func TestLimitsOfDynamicTools(t *testing.T) {
	use := func(t *testing.T, name, result string) (ed *editortest.Editor, told string) {
		ed = setup{}.editor(t, func(routes *rpc.Routes) {
			rpc.Handle(routes, wire.ToolCall, func(context.Context, thread.DynamicCall) (thread.DynamicResult, error) {
				return thread.DynamicResult{Text: result}, nil
			})
		})
		ed.Model.Play(scripted.Use(name, object{}))
		tools := []thread.DynamicTool{{Name: name, Description: "d", InputSchema: jsontext.Value(`{"type":"object"}`)}}
		return ed, send(ed, thread.Update{DynamicTools: &tools}, editortest.Text("go")...)
	}
	tryLimits(t, []limit{
		{name: "a name", edge: 64, accepted: lastByte, refusal: "1 to 64 letters", try: func(t *testing.T, n int) string {
			_, told := use(t, filled(n), lastByte)
			return told
		}},
		{name: "a result for the model", edge: 40_000, accepted: filled(40_000), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			_, told := use(t, "a", filled(n))
			return told
		}},
		{name: "a result for the item", edge: 8 * kiB, accepted: filled(8 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			ed, _ := use(t, "a", filled(n))
			return editortest.Items(ed.State().Turn(), thread.ToolUse)[0].Text
		}},
	})
}
