package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/testrig/signin"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// noBrowser keeps a test from opening the user's own.
var noBrowser = []string{"BROWSER=/usr/bin/true"}

func (p *person) seeSignInPage() string {
	p.t.Helper()
	p.see("paste its address here")
	p.mu.Lock()
	defer p.mu.Unlock()
	return regexp.MustCompile(`http://\S+/authorize\S+`).FindString(p.screen.String())
}

func signInFrom(t *testing.T, ed *editortest.Editor) thread.MCPServer {
	params := wire.MCPLoginParams{ThreadID: ed.Thread().ThreadID, Name: "tracker"}
	signin.Visit(t, editortest.Call(ed, wire.MCPLogin, params).URL, true)
	return editortest.Call(ed, wire.MCPAwaitLogin, params)
}

func callTracker(ed *editortest.Editor, tool string) string {
	ed.Turn("go", scripted.Use("mcp__tracker__"+tool, struct{}{}), scripted.Say("done"))
	return ed.LastRequest().LastResult()
}

func tracker(ed *editortest.Editor) thread.MCPServer {
	return editortest.Call(ed, wire.MCPList, ed.Thread()).Servers[0]
}

func TestMCPServersAreAddedListedSignedInToAndRemoved(t *testing.T) {
	t.Parallel()
	server := signin.Start(t)
	set := editortest.SetStage(t, stage.Plan{Config: "credential_store = 'file' # mine\n", Env: noBrowser})
	config := func() string { return testrig.ReadFile(t, set.Home+"/config.toml") }
	mcp := func(args ...string) finished { return finish(t, program(t, set, append([]string{"mcp"}, args...)...)) }
	before := config()

	assert.Contains(t, mcp("list").stdout, "no MCP servers")
	assert.Contains(t, mcp("add", "tracker", "--url", server.URL).stdout, "run `agent-sidecar mcp login tracker`")
	assert.Contains(t, mcp("list", "--json").stdout, `"needsSignIn":true`)
	assert.Contains(t, finish(t, program(t, set, "doctor")).stdout, "Fix: run `agent-sidecar mcp login tracker`")
	set.Model.Play(scripted.Reply{Compute: func(r scripted.Request) scripted.Reply {
		if strings.Contains(string(r.Body), "wait_for_mcp_server") {
			set.Model.Play(scripted.Say("done"))
			return scripted.Use("wait_for_mcp_server", map[string]string{"server": "tracker"})
		}
		return scripted.Say("done")
	}})
	assert.Contains(t, finish(t, program(t, set, "run", "go")).stderr, "agent-sidecar mcp login tracker")

	// The browser is on another machine.
	user := sitAt(t, program(t, set, "mcp", "login", "tracker", "--no-browser"))
	end := signin.Visit(t, user.seeSignInPage(), false)
	user.press("http://127.0.0.1/callback?code=a&state=b\n")
	user.see("does not belong to this sign-in")
	user.press(end + "\n")
	user.see("Signed in to tracker")
	assert.Equal(t, "tracker: ready, with whoami, write\n", mcp("list").stdout)

	assert.Equal(t, 2, server.Valid())
	assert.Equal(t, "Signed out of tracker, and revoked its tokens.\n", mcp("logout", "tracker").stdout)
	assert.Zero(t, server.Valid())
	assert.Contains(t, mcp("list").stdout, "needs you to sign in")
	assert.Contains(t, mcp("logout", "tracker").stderr, "not signed in")
	assert.Equal(t, 0, mcp("remove", "tracker").status)

	// In a terminal, adding goes straight on to the browser.
	user = sitAt(t, program(t, set, "mcp", "add", "tracker", server.URL))
	signin.Visit(t, user.seeSignInPage(), true)
	user.see("Signed in to tracker")
	server.SetDown(true)
	assert.Regexp(t, "may stay valid.*answered with 503", mcp("remove", "tracker").stdout)
	assert.Equal(t, strings.TrimSpace(before), strings.TrimSpace(config()))
	assert.NotContains(t, testrig.ReadFile(t, set.Home+"/credentials.json"), "tracker")

	assert.Equal(t, 0, mcp("add", "notes", "--env", "A=b=c", "--", "sh", "-c", "echo $A >&2").status)
	assert.Contains(t, mcp("list").stdout, "b=c")
	assert.Contains(t, mcp("login", "notes").stderr, "only a server with a url")
}

func TestASignInIsRenewedUntilItEnds(t *testing.T) {
	t.Parallel()
	server := signin.Start(t)
	ed := editortest.Start(t, stage.Plan{Config: server.Config()})
	ed.Thread()
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, "tracker: it needs you to sign in") }))
	assert.True(t, tracker(ed).NeedsSignIn)
	assert.Equal(t, thread.MCPServer{Name: "tracker", EnvironmentID: "local", Status: "ready", Tools: []string{"whoami", "write"}}, signInFrom(t, ed))
	renewals := func() int { _, n := server.Issued(); return n }

	assert.Contains(t, callTracker(ed, "whoami"), "you are")
	assert.Zero(t, renewals())
	server.RevokeAccess()
	server.SetLifetime(1)
	assert.Contains(t, callTracker(ed, "whoami"), "you are")
	assert.Equal(t, 1, renewals(), "a token that is rejected")

	server.SetDown(true)
	assert.Contains(t, callTracker(ed, "whoami"), "could not be renewed: the authorization server answered with 503")
	server.SetDown(false)
	server.SetLifetime(3600)
	assert.Contains(t, callTracker(ed, "whoami"), "you are")
	assert.Equal(t, 2, renewals(), "one that is about to run out")

	// Several processes find the token rejected at once, and its refresh token works only once.
	server.RevokeAccess()
	lists := make(chan string)
	for range 3 {
		cmd := program(t, ed.Stage, "mcp", "list")
		go func() { out, _ := cmd.Output(); lists <- string(out) }()
	}
	for range 3 {
		assert.Contains(t, <-lists, "ready")
	}
	assert.Contains(t, callTracker(ed, "whoami"), "you are")
	assert.Equal(t, 3, renewals())

	assert.Contains(t, callTracker(ed, "write"), `sign in again, to grant "write"`)
	assert.True(t, tracker(ed).NeedsSignIn)
	assert.Contains(t, callTracker(ed, "whoami"), "you are", "its other tools go on")
	assert.False(t, signInFrom(t, ed).NeedsSignIn)
	assert.Contains(t, callTracker(ed, "write"), "you are")

	server.RevokeAll()
	assert.Contains(t, callTracker(ed, "whoami"), "it needs you to sign in")
	assert.Equal(t, "ready", signInFrom(t, ed).Status)
	assert.Contains(t, callTracker(ed, "write"), "you are", "the scopes are asked for again")
}

func TestTokensReachNoCommandModelLogOrOtherAddress(t *testing.T) {
	t.Parallel()
	server := signin.Start(t)
	client := fmt.Sprintf("mcp_servers.tracker.oauth = { client_id = %q, client_secret = %q }\n", signin.ClientID, signin.ClientSecret)
	ed := editortest.Start(t, stage.Plan{Config: server.Config() + client + askNever, Remotes: []stage.Remote{{ID: "devbox"}}, Env: []string{"AGENT_SIDECAR_LOG=debug"}})
	require.Equal(t, "ready", signInFrom(t, ed).Status)
	server.RevokeAccess()
	ed.Turn("go", scripted.Use("mcp__tracker__whoami", struct{}{}), editortest.Exec("local", "env; cat "+ed.Home+"/credentials.json"),
		editortest.Exec("local", "env >env.txt"), editortest.Exec("devbox", "env >env.txt"), scripted.Say("done"))
	results := ed.LastRequest().Results()
	assert.Regexp(t, `^you are \[secret:`, results[0])
	assert.Contains(t, results[1], `"refreshToken": "[secret:`)

	ed.Quit()
	tokens, _ := server.Issued()
	require.Len(t, tokens, 4)
	for _, token := range append(tokens, signin.ClientSecret) {
		for where, text := range map[string]string{
			"the model": string(ed.LastRequest().Body), "the log": ed.Stderr(), "a command": ed.Read("env.txt"), "another machine": ed.Read("devbox:env.txt"),
			"the thread": testrig.ReadFile(t, ed.Home+"/threads/"+ed.ThreadID+"/log.jsonl"),
		} {
			assert.NotContains(t, text, token, where)
		}
	}

	testrig.WriteFile(t, ed.Home+"/config.toml", fmt.Sprintf("mcp_servers.tracker.url = '%s?elsewhere'", server.URL))
	assert.Contains(t, finish(t, program(t, ed.Stage, "mcp", "list")).stdout, "needs you to sign in")
}

func TestASignInThatGoesWrongSaysWhy(t *testing.T) {
	t.Parallel()
	server := signin.Start(t)
	ed := editortest.Start(t, stage.Plan{Config: server.Config() + fmt.Sprintf(`
mcp_servers.keyed = { url = %q, http_headers = { authorization = "Bearer a" } }
mcp_servers.open.url = %q`, server.URL, servePage(t))})
	params := wire.MCPLoginParams{ThreadID: ed.Thread().ThreadID}
	for name, cause := range map[string]string{"keyed": "has a token in its settings", "open": "does not ask for a sign-in", "none": "no MCP server"} {
		params.Name = name
		_, err := editortest.Try(ed, wire.MCPLogin, params)
		assert.ErrorContains(t, err, cause)
	}

	params.Name = "tracker"
	page, err := url.Parse(editortest.Call(ed, wire.MCPLogin, params).URL)
	require.NoError(t, err)
	callback := page.Query().Get("redirect_uri")
	stranger, err := http.Get(callback + "?code=a&state=b") //nolint:noctx // on loopback
	require.NoError(t, err)
	defer stranger.Body.Close()
	assert.Equal(t, http.StatusBadRequest, stranger.StatusCode)
	signin.Visit(t, callback+"?error=access_denied&state="+page.Query().Get("state"), true)
	_, err = editortest.Try(ed, wire.MCPAwaitLogin, params)
	assert.ErrorContains(t, err, `it was refused: "access_denied"`)
	assert.NoFileExists(t, ed.Home+"/credentials.json")
}

func TestTheWarningGivesTheCommandForARepositorysServer(t *testing.T) {
	t.Parallel()
	server := signin.Start(t)
	ed := editortest.Start(t, stage.Plan{Config: inFile, Files: stage.Files{".mcp.json": fmt.Sprintf(`{"mcpServers": {"tracker": {"url": %q}}}`, server.URL)}})
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.AcceptAlways} })
	ed.Turn("/trust")
	ed.Turn("go", scripted.Say("done"))
	command := "mcp login tracker --url " + server.URL
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, "`agent-sidecar "+command+"`") }))

	user := sitAt(t, program(t, ed.Stage, strings.Fields(command+" --no-browser")...))
	signin.Visit(t, user.seeSignInPage(), true)
	user.see("Signed in to tracker")
	testrig.Eventually(t, "a turn starts the server again", func() bool {
		ed.Turn("go", scripted.Say("done"))
		return tracker(ed).Status == "ready"
	})
	assert.Contains(t, callTracker(ed, "whoami"), "you are")
}
