package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
	"agent-sidecar/session/policy"
)

func servePage(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html><nav>Menu</nav><main><h1>Install</h1><pre>make install</pre></main>")
	}))
	t.Cleanup(server.Close)
	return server.URL + "/guide"
}

func TestAFetchInATerminal(t *testing.T) {
	url, set := servePage(t), editortest.SetStage(t, stage.Plan{})
	set.Model.Play(scripted.Use("web_fetch", map[string]any{"url": url}), scripted.Say("Read."))
	user := sitAt(t, program(t, set, "run", "how is it installed?"))
	user.see("Fetch a page from 127.0.0.1:")
	user.see(url)
	user.see("Your choice")
	user.press("y\n")
	user.see("Read.")
	assert.Equal(t, "[The text of "+url+"]\n# Install\n\n```\nmake install\n```", lastRequest(t, set).LastResult())
}

func TestAFetchIsOnRecordAndKeepsARemoteThreadOffThisMachine(t *testing.T) {
	fetch := scripted.Use("web_fetch", map[string]any{"url": servePage(t)})
	ed := editortest.Start(t, stage.Plan{Config: "network.allow = ['127.0.0.1']", Remotes: []stage.Remote{{ID: "devbox"}}})
	item := editortest.Items(ed.Turn("go", fetch, scripted.Say("done")), thread.ToolUse)[0]
	assert.Contains(t, item.Text, "# Install")
	assert.Regexp(t, `"kind":"network".*/guide","allowed":true`, testrig.ReadFile(t, ed.Home+"/threads/"+ed.ThreadID+"/log.jsonl"))

	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "devbox"}}})
	item = editortest.Items(ed.Turn("go", fetch, scripted.Say("done")), thread.ToolUse)[0]
	assert.Equal(t, thread.Declined, item.Status)
	assert.Contains(t, item.Error, "has not selected local")
}

func TestARemoteThreadSearchesAndFetchesThroughTheUsersProxy(t *testing.T) {
	proxy := strings.TrimSuffix(servePage(t), "/guide")
	ed := editortest.Start(t, stage.Plan{
		Config: "web_search = 'cached'", Remotes: []stage.Remote{{ID: "devbox"}}, Env: []string{"HTTP_PROXY=" + proxy, "NO_PROXY=127.0.0.1"},
	})
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "devbox"}}})
	ed.Model.Play(
		scripted.Use("web_search", map[string]any{"query": "install"}),
		scripted.Reply{Text: []string{"See the guide."}, Sources: []model.Source{{URL: "http://docs.test/guide"}}},
		scripted.Use("web_fetch", map[string]any{"url": "http://docs.test/guide"}), scripted.Say("done"))
	ed.Prompt("go")
	question := ed.NextApproval()
	assert.Equal(t, "on devbox, allow "+policy.Grant{Host: "docs.test"}.String(), question.Rule)
	question.Accept()
	ed.End()
	results := ed.LastRequest().Results()
	assert.Equal(t, "See the guide.\n\nSources:\n- http://docs.test/guide", results[0])
	assert.Contains(t, results[1], "# Install")
}
