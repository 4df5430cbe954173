package session

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
	"agent-sidecar/session/settings"
)

// With mcpServerArgument the test binary is a stdio MCP server.
const mcpServerArgument = "serve-test-mcp"

func serveTestMCP() {
	_ = testMCPServer().Run(context.Background(), &sdk.StdioTransport{})
}

func testMCPServer() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	add := func(name string, readOnly bool, run func(context.Context) string) {
		tool := &sdk.Tool{Name: name, InputSchema: args{"type": "object"}, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: readOnly}}
		server.AddTool(tool, func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: run(ctx)}}}, nil
		})
	}
	add("where", true, func(context.Context) string {
		cwd, _ := os.Getwd()
		return fmt.Sprintf("machine=%s key=%s cwd=%s", os.Getenv("MACHINE"), os.Getenv("OPENAI_API_KEY"), cwd)
	})
	add("arguments", true, func(context.Context) string { return strings.Join(os.Args[2:], " ") + " " + os.Getenv("DATA") })
	add("pid", true, func(context.Context) string { return strconv.Itoa(os.Getpid()) })
	add("flood", true, func(context.Context) string { return strings.Repeat("0123456789\n", 100_000) })
	add("hang", true, func(ctx context.Context) string {
		_ = os.WriteFile("hanging", nil, 0o644)
		<-ctx.Done()
		_ = os.WriteFile("cancelled", nil, 0o644)
		return ""
	})
	add("crash", true, func(context.Context) string {
		fmt.Fprintln(os.Stderr, "out of cheese")
		os.Exit(7)
		return ""
	})
	add("grow", false, func(context.Context) string {
		add("new.tool", true, func(context.Context) string { return "fresh" })
		return "grown"
	})
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if method == "tools/list" && os.Rename("hang next listing", "listing hangs") == nil {
				<-ctx.Done()
			}
			return next(ctx, method, request)
		}
	})
	return server
}

// mcpTable configures the test server, to start in the workspace after the shell script before.
func mcpTable(name, before, extraTOML string) string {
	return mcpTableWithoutCwd(name, before, "cwd = '.'\n"+extraTOML)
}

func mcpTableWithoutCwd(name, before, extraTOML string) string {
	script := fmt.Sprintf("%s\nexec %s %s", before, os.Args[0], mcpServerArgument)
	return fmt.Sprintf("[mcp_servers.%s]\ncommand = 'sh'\nargs = ['-c', %q]\nstartup_timeout_sec = 90\n%s\n", name, script, extraTOML)
}

func (r *rig) awaitMCP(name, status string) (found thread.MCPServer) {
	r.t.Helper()
	testrig.Eventually(r.t, "the MCP server "+name+" to be "+status, func() bool {
		for _, found = range r.session.MCPServers() {
			if found.Name == name {
				return found.Status == status
			}
		}
		return false
	})
	return found
}

func use(name string) scripted.Reply { return scripted.Use(name, args{}) }

func exists(path string) func() bool {
	return func() bool {
		_, err := os.Stat(path)
		return err == nil
	}
}

func TestAStdioServerRunsOnItsMachineWithoutModelKeys(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "dummy-key")
	const inherit = "env_vars = ['MACHINE', 'OPENAI_API_KEY']\n"
	r := newRig(t, unconfined+mcpTable("here", "", inherit)+mcpTable("there", "", inherit+"environment_id = 'box'"), nil)
	r.addRemote("box", "", "")
	r.start(thread.Update{})
	r.awaitMCP("here", "ready")
	r.awaitMCP("there", "ready")

	results := r.turn("go", use("mcp__here__where"), use("mcp__there__where"), use("mcp__there__flood"), done()).Results()
	assert.Equal(t, "machine= key= cwd="+r.path("local"), results[0])
	assert.Equal(t, "machine=box key= cwd="+r.path("box"), results[1])
	assert.Less(t, len(results[2]), 41_000)
	assert.Contains(t, results[2], "bytes omitted")
	assert.Equal(t, "box", r.items(thread.ToolUse)[1].EnvironmentID)

	require.NoError(t, r.session.Update(selecting(thread.Selection{EnvironmentID: "local"})))
	assert.NotContains(t, r.turn("again", done()).ToolNames(), "mcp__there__where")
	assert.Contains(t, r.awaitMCP("there", "failed").Error, "is not selected")
}

func TestAnHTTPServerGetsItsToken(t *testing.T) {
	t.Setenv("WEB_TOKEN", "dummy-token")
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return testMCPServer() }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer dummy-token" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(web.Close)
	r := newRig(t, unconfined+fmt.Sprintf(`
		mcp_servers.web = { url = %[1]q, bearer_token_env_var = "WEB_TOKEN", enabled_tools = ["pid"] }
		mcp_servers.stranger = { url = %[1]q }`, web.URL), nil).start(thread.Update{})

	assert.Equal(t, []string{"pid"}, r.awaitMCP("web", "ready").Tools)
	assert.Contains(t, r.awaitMCP("stranger", "failed").Error, "agent-sidecar mcp login stranger")
	assert.Equal(t, strconv.Itoa(os.Getpid()), r.turn("go", use("mcp__web__pid"), done()).LastResult())
}

func TestAnHTTPServerBehindAProxyThatHoldsStreamsBack(t *testing.T) {
	t.Parallel()
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return testMCPServer() }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			<-request.Context().Done()
			return
		}
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(web.Close)
	r := newRig(t, unconfined+fmt.Sprintf("mcp_servers.web = { url = %q, startup_timeout_sec = 1e12 }", web.URL), nil).start(thread.Update{})
	r.awaitMCP("web", "ready")
	assert.Equal(t, strconv.Itoa(os.Getpid()), r.turn("go", use("mcp__web__pid"), done()).LastResult())
}

func TestAServerOnAMistypedMachineIsReported(t *testing.T) {
	r := newRig(t, mcpTable("s", "", "environment_id = 'devbx'"), nil)
	r.turn("go", done())
	require.Len(t, eventsOf[thread.Warning](r), 1)
	assert.Contains(t, eventsOf[thread.Warning](r)[0].Message, `names no known machine: "devbx"`)
}

func TestEditedServersReachTheNextTurnOnly(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("old", "", ""), nil).start(thread.Update{})
	r.awaitMCP("old", "ready")
	first, release := held(use("mcp__old__where"))
	id := r.prompt("go", first, done())
	r.awaitRequest(1)
	r.write("home/config.toml", r.model.Config("")+unconfined+mcpTable("new", "", ""))
	require.NoError(t, r.session.Update(thread.Update{}))
	r.awaitMCP("new", "ready")
	release()

	last := r.complete(id)
	assert.Contains(t, last.LastResult(), "cwd=")
	assert.NotContains(t, last.ToolNames(), "mcp__new__where")
	next := r.turn("again", done()).ToolNames()
	assert.Contains(t, next, "mcp__new__where")
	assert.NotContains(t, next, "mcp__old__where")
}

func TestASlowOrDeadServerNeverDelaysOrFailsATurn(t *testing.T) {
	r := newRig(t, unconfined+
		mcpTable("slow", "cat gate", "")+
		mcpTable("dead", "echo 'missing API token' >&2; exit 3", "")+
		mcpTable("chatty", "echo Listening on port 80; exit", ""), nil)
	require.NoError(t, syscall.Mkfifo(r.path("local/gate"), 0o600))
	id := r.prompt("go", scripted.Use("wait_for_mcp_server", args{"server": "slow"}), use("mcp__slow__where"), done())

	assert.NotContains(t, r.awaitRequest(1).ToolNames(), "mcp__slow__where")
	require.NoError(t, os.WriteFile(r.path("local/gate"), nil, 0))
	assert.Contains(t, r.complete(id).LastResult(), "cwd=", "the catalogue is bound again at each step")

	awaitEvent(r, func(w thread.Warning) bool { return strings.Contains(w.Message, "its stderr: missing API token") })
	assert.Contains(t, r.awaitMCP("chatty", "failed").Error, `it printed "Listening on port 80" on stdout`)
}

func TestTheModelLearnsWhyAServerDiedInItsCall(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("here", "", "")+mcpTable("there", "", "environment_id = 'box'"), nil)
	r.addRemote("box", "", "")
	r.start(thread.Update{})
	r.awaitMCP("here", "ready")
	r.awaitMCP("there", "ready")

	results := r.turn("go", use("mcp__here__crash"), use("mcp__there__crash"), done()).Results()
	require.Len(t, results, 2)
	for _, result := range results {
		assert.Contains(t, result, "ended during the call")
		assert.Contains(t, result, "it exited with code 7; its stderr: out of cheese")
	}
}

func TestAChangedToolListReachesTheNextStep(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "", ""), nil).start(thread.Update{})
	known := len(r.awaitMCP("s", "ready").Tools)
	const mended = "mcp__s__new_tool_"
	second, release := held(use("mcp__s__where"))
	third := scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
		for _, name := range request.ToolNames() {
			if strings.HasPrefix(name, mended) {
				return use(name)
			}
		}
		return use("none")
	}}
	id := r.prompt("go", use("mcp__s__grow"), second, third, done())
	testrig.Eventually(t, "the new tool", func() bool { return len(r.session.MCPServers()[0].Tools) > known })
	release()

	assert.Equal(t, "fresh", r.complete(id).LastResult())
	assert.NotContains(t, fmt.Sprint(r.awaitRequest(1).ToolNames()), mended)
}

func TestAServerThatHangsOverAChangedListKeepsItsOldTools(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "", ""), nil).start(thread.Update{})
	r.host.patience.slack = usualPatience.slack
	r.awaitMCP("s", "ready")
	r.write("local/hang next listing", "")
	second, release := held(use("mcp__s__where"))
	id := r.prompt("go", use("mcp__s__grow"), second, done())
	testrig.Eventually(t, "the listing", exists(r.path("local/listing hangs")))
	release()
	assert.Equal(t, r.awaitRequest(1).ToolNames(), r.complete(id).ToolNames())
}

func TestACallRunsAgainstTheStepThatOfferedItsTools(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "cat gate", ""), nil)
	require.NoError(t, syscall.Mkfifo(r.path("local/gate"), 0o600))
	early, release := held(use("mcp__s__where"))
	id := r.prompt("go", early, use("mcp__s__where"), done())
	r.awaitRequest(1)
	require.NoError(t, os.WriteFile(r.path("local/gate"), nil, 0))
	r.awaitMCP("s", "ready")
	release()

	results := r.complete(id).Results()
	assert.Contains(t, results[0], "is not available")
	assert.Contains(t, results[1], "cwd=")
}

func TestASettingsChangePrewarmsWithoutTouchingTheRunningTurn(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "", ""), map[string]string{"elsewhere/file": ""}).start(thread.Update{})
	r.awaitMCP("s", "ready")
	first, release := held(use("mcp__s__pid"))
	id := r.prompt("go", first, use("mcp__s__where"), done())
	r.awaitRequest(1)

	require.NoError(t, r.session.Update(selecting(thread.Selection{EnvironmentID: "local", Cwd: machine.Path(r.path("elsewhere"))})))
	r.awaitMCP("s", "ready")
	release()
	results := r.complete(id).Results()
	assert.Contains(t, results[1], "cwd="+r.path("local"))

	old, err := strconv.Atoi(results[0])
	require.NoError(t, err)
	testrig.AwaitDeath(t, old)
	assert.Contains(t, r.turn("again", use("mcp__s__where"), done()).LastResult(), "cwd="+r.path("elsewhere"))
}

func TestMCPCallsTimeOutAndAreCancelled(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("patient", "", "")+mcpTableWithoutCwd("hasty", "", "cwd = '..'\ntool_timeout_sec = 0.05"), nil).start(thread.Update{})
	r.awaitMCP("patient", "ready")
	r.awaitMCP("hasty", "ready")
	assert.Contains(t, r.turn("go", use("mcp__hasty__hang"), done()).LastResult(), "no answer within 50ms")

	id := r.prompt("again", use("mcp__patient__hang"))
	testrig.Eventually(t, "the call", exists(r.path("local/hanging")))
	r.session.Interrupt()
	assert.Equal(t, thread.Interrupted, r.awaitEnd(id).Status)
	testrig.Eventually(t, "the server to hear of it", exists(r.path("local/cancelled")))
}

func TestAServerThatHasStoppedReadingHoldsUpNoCall(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "echo $$ >pid", "tool_timeout_sec = 0.05"), nil).start(thread.Update{})
	r.awaitMCP("s", "ready")
	pid, err := strconv.Atoi(strings.TrimSpace(r.read("local/pid")))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { assert.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }()

	overflowing := scripted.Use("mcp__s__pid", args{"text": strings.Repeat("x", 100<<10)})
	results := r.turn("go", overflowing, use("mcp__s__pid"), done()).Results()
	assert.Equal(t, 2, strings.Count(strings.Join(results, "\n"), "no answer within 50ms"), results)
}

func TestACrashedServerIsStartedAgainWithTheNextTurn(t *testing.T) {
	r := newRig(t, unconfined+mcpTable("s", "", ""), nil).start(thread.Update{})
	r.awaitMCP("s", "ready")
	pid, err := strconv.Atoi(r.turn("go", use("mcp__s__pid"), done()).LastResult())
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	r.awaitMCP("s", "failed")

	r.turn("again", done())
	r.awaitMCP("s", "ready")
}

func TestMCPCallsPassTheOrchestratorAndTheEnvironmentsPolicy(t *testing.T) {
	r := newRig(t, mcpTable("s", "", ""), map[string]string{"home/environments.toml": "local.mcp.deny = ['s/fl*']"}).start(thread.Update{})
	r.awaitMCP("s", "ready")
	var asked []thread.Approval
	r.approve = func(_ context.Context, approval thread.Approval) (thread.Answer, error) {
		asked = append(asked, approval)
		return thread.Answer{Decision: thread.Decline, Feedback: "not today"}, nil
	}
	results := r.turn("go", use("mcp__s__where"), use("mcp__s__grow"), use("mcp__s__flood"), done()).Results()

	assert.Contains(t, results[0], "cwd=")
	assert.Contains(t, results[1], "not today")
	assert.Contains(t, results[2], "is not available")
	require.Len(t, asked, 1)
	assert.Equal(t, thread.ToolApproval, asked[0].Kind)

	require.NoError(t, r.session.Update(thread.Update{Mode: new(thread.PlanMode)}))
	planning := r.turn("plan", done()).ToolNames()
	assert.Contains(t, planning, "mcp__s__where")
	assert.NotContains(t, planning, "mcp__s__grow")
}

func TestMCPPolicyFailsClosed(t *testing.T) {
	assert.True(t, settings.MCPAllows(&thread.MCPPolicy{Allow: []string{"git"}}, "git", "log"))
	assert.False(t, settings.MCPAllows(&thread.MCPPolicy{Allow: []string{"git/*"}}, "db", "log"))
	assert.False(t, settings.MCPAllows(&thread.MCPPolicy{Allow: []string{"*"}, Deny: []string{"db/*"}}, "db", "admin/drop"))
	assert.False(t, settings.MCPAllows(&thread.MCPPolicy{Deny: []string{"db/["}}, "db", "drop"))
	assert.False(t, settings.MCPAllows(&thread.MCPPolicy{Allow: []string{"db/["}}, "db", "drop"))
}
