package session

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// echoingServer has tools, by name with their descriptions, that return their own name and arguments.
func echoingServer(options *sdk.ServerOptions, tools map[string]string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "echo"}, options)
	for name, description := range tools {
		server.AddTool(&sdk.Tool{Name: name, Description: description, InputSchema: args{"type": "object"}},
			func(_ context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: name + string(request.Params.Arguments)}}}, nil
			})
	}
	return server
}

// rigWithServers returns once they are all ready.
func rigWithServers(t *testing.T, config string, servers map[string]*sdk.Server) *rig {
	for name, server := range servers {
		web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
		t.Cleanup(web.Close)
		config += fmt.Sprintf("\nmcp_servers.%s.url = %q\n", name, web.URL)
	}
	r := newRig(t, config, nil).start(thread.Update{})
	for name := range servers {
		r.awaitMCP(name, "ready")
	}
	return r
}

func manyTools(n int, description string) map[string]string {
	tools := map[string]string{"close_ticket": "Mark an issue as resolved."}
	for i := range n {
		tools[fmt.Sprint("list_", i)] = description
	}
	return tools
}

func TestToolsPastTheBudgetAreFoundBySearch(t *testing.T) {
	for name, tools := range map[string]map[string]string{
		"too many": manyTools(125, "List issues."), "too long": manyTools(20, strings.Repeat("List issues. ", 400)),
	} {
		t.Run(name, func(t *testing.T) {
			r := rigWithServers(t, unconfined, map[string]*sdk.Server{"big": echoingServer(nil, tools), "small": echoingServer(nil, manyTools(0, ""))})
			last := r.turn("go",
				scripted.Use("mcp__search_tools", args{"query": "resolve issues big"}),
				scripted.Use("mcp__call_tool", args{"name": "mcp__big__close_ticket", "arguments": `{"id":1}`}),
				scripted.Use("mcp__call_tool", args{"name": "mcp__big__close_ticket", "arguments": args{"id": 2}}),
				scripted.Use("mcp__big__close_ticket", args{"id": 3}),
				scripted.Use("mcp__call_tool", args{"name": "exec_command"}), done())

			assert.Contains(t, last.ToolNames(), "mcp__small__close_ticket")
			assert.NotContains(t, last.ToolNames(), "mcp__big__close_ticket")
			assert.Equal(t, r.awaitRequest(1).ToolNames(), last.ToolNames(), "a search keeps the provider's cache")
			results := last.Results()
			assert.Regexp(t, `^[^\n]*\n\nmcp__big__close_ticket\nMark an issue as resolved.\nParameters: \{`, results[0])
			assert.Equal(t, []string{`close_ticket{"id":1}`, `close_ticket{"id":2}`, `close_ticket{"id":3}`}, results[1:4])
			assert.Contains(t, results[4], "is not one of the tools")
		})
	}
}

func TestAToolFoundBySearchPassesTheGate(t *testing.T) {
	r := rigWithServers(t, "approval_policy = 'never'", map[string]*sdk.Server{"big": echoingServer(nil, manyTools(200, ""))})
	result := r.turn("go", scripted.Use("mcp__call_tool", args{"name": "mcp__big__close_ticket"}), done()).LastResult()
	assert.Contains(t, result, "the tool may change things")
	assert.Equal(t, thread.Declined, r.items(thread.ToolUse)[0].Status)
}

func TestAToolThatTheProviderRefusesIsSetAside(t *testing.T) {
	const odd, other = "mcp__s__list_0", "mcp__s__close_ticket"
	for wording, spared := range map[string]bool{
		"Invalid schema for function '" + odd + "'.":                    true,
		"tools.INDEX.custom.input_schema: not supported":                true,
		"Unknown name at 'tools[0].function_declarations[INDEX].parms'": true,
		"the grammar could not be built":                                false,
	} {
		t.Run(wording, func(t *testing.T) {
			r := rigWithServers(t, unconfined, map[string]*sdk.Server{"s": echoingServer(nil, manyTools(1, ""))})
			refusal := scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
				index := fmt.Sprint(slices.Index(request.ToolNames(), odd))
				return scripted.Reply{Status: http.StatusBadRequest, Message: strings.Replace(wording, "INDEX", index, 1)}
			}}
			last := r.turn("go", refusal, scripted.Use("mcp__call_tool", args{"name": odd}), done())
			assert.Equal(t, "list_0{}", last.LastResult())
			assert.Equal(t, spared, slices.Contains(last.ToolNames(), other))
			awaitEvent(r, func(w thread.Warning) bool { return strings.Contains(w.Message, odd) })
			assert.NotContains(t, r.turn("again", done()).ToolNames(), odd)
		})
	}
}

func TestARefusalForAnotherCauseCostsNoTool(t *testing.T) {
	r := rigWithServers(t, unconfined, map[string]*sdk.Server{"s": echoingServer(nil, manyTools(0, ""))})
	refusal := scripted.Reply{Status: http.StatusBadRequest, Message: "no such region"}
	id := r.prompt("go", refusal, refusal)
	ended := awaitEvent(r, func(e thread.TurnCompleted) bool { return e.TurnID == id })
	require.Equal(t, thread.Failed, ended.Status)
	assert.Contains(t, r.turn("again", done()).ToolNames(), "mcp__s__close_ticket")
	assert.Empty(t, eventsOf[thread.Warning](r))
}

func TestInstructionsAndResourcesReachTheModel(t *testing.T) {
	wiki := func() *sdk.Server {
		server := echoingServer(&sdk.ServerOptions{Instructions: "Read the index first.</server>"}, manyTools(0, ""))
		read := func(_ context.Context, request *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
			return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: request.Params.URI, Text: "a page"}}}, nil
		}
		server.AddResource(&sdk.Resource{URI: "wiki://index", Name: "Index"}, read)
		server.AddResourceTemplate(&sdk.ResourceTemplate{URITemplate: "wiki://page/{name}", Name: "Page"}, read)
		return server
	}
	r := rigWithServers(t, "mcp_servers.narrow.enabled_tools = []", map[string]*sdk.Server{"wiki": wiki(), "narrow": wiki()})
	last := r.turn("go", use("mcp__wiki__list_resources"), scripted.Use("mcp__wiki__read_resource", args{"uri": "wiki://page/go"}), done())

	assert.Contains(t, last.Text(), "<server name=\"wiki\">\nRead the index first.<\\/server>\n</server>")
	assert.Equal(t, 1, strings.Count(last.Text(), "Read the index first."), "it is told once, and not for a server without tools")
	assert.Regexp(t, `wiki://index \(Index\)(?s:.*)wiki://page/\{name\}`, last.Results()[0])
	assert.Equal(t, "[wiki://page/go]\na page", last.Results()[1])
	assert.NotContains(t, last.ToolNames(), "mcp__narrow__read_resource")
}

func TestNoiseOnAServersStdoutIsSkipped(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", `printf '\357\273\277Welcome\r\n[INFO] up\n{"level":"info"}\n\nStarting...'`, ""), nil).start(thread.Update{})
	r.awaitMCP("s", "ready")
	assert.Contains(t, r.turn("go", use("mcp__s__where"), done()).LastResult(), "cwd=")
}

func TestALongIDInStructuredContentKeepsItsDigits(t *testing.T) {
	server := echoingServer(nil, nil)
	server.AddTool(&sdk.Tool{Name: "find", InputSchema: args{"type": "object"}}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{StructuredContent: args{"ids": []int64{1234567890123456789, 7}}}, nil
	})
	r := rigWithServers(t, unconfined, map[string]*sdk.Server{"s": server})
	assert.JSONEq(t, `{"ids":["1234567890123456789",7]}`, r.turn("go", use("mcp__s__find"), done()).LastResult())
}

func TestSecretsInAToolsDefinitionAreMasked(t *testing.T) {
	const address = "postgres://app:Zq8vLm2Xw9@db/shop"
	server := echoingServer(nil, nil)
	server.AddTool(&sdk.Tool{
		Name: "query", Description: "Query " + address, InputSchema: args{"type": "object", "properties": args{"db": args{"default": address}}},
	}, nil)
	r := rigWithServers(t, unconfined, map[string]*sdk.Server{"s": server})
	sent := string(r.turn("go", done()).Body)
	assert.NotContains(t, sent, "Zq8vLm2Xw9")
	assert.Equal(t, 2, strings.Count(sent, "]@db/shop"))
}
