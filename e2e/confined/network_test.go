//go:build sandbox

package confined

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// serve returns a command that fetches a page through the proxy, and counts the visits.
func serve(t *testing.T) (fetch string, visits *atomic.Int32) {
	visits = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		visits.Add(1)
		_, _ = io.WriteString(w, "the page\n")
	}))
	t.Cleanup(server.Close)
	return "curl -fsS --proxytunnel --noproxy '' " + server.URL, visits
}

func TestAnUnlistedHostIsAskedAbout(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		fetch, visits := serve(t)
		twice := editortest.Exec(id, fetch+"; "+fetch)

		asked, result := play(ed, twice, thread.Decline)
		require.Len(t, asked, 1, "one question for both, and no offer to leave the sandbox")
		assert.Equal(t, thread.NetworkApproval, asked[0].Kind)
		assert.Regexp(t, `on `+id+` connect to 127\.0\.0\.1:\d+\?`, asked[0].Title)
		assert.Regexp(t, `A connection to 127\.0\.0\.1:\d+ was blocked\. The user declined`, result)
		assert.Zero(t, visits.Load())

		for i, step := range []struct {
			answer    thread.Decision
			asks      int
			newThread bool
		}{
			{thread.Accept, 1, false}, {thread.AcceptForThread, 1, false}, {thread.Decline, 0, false},
			{thread.AcceptAlways, 1, true}, {thread.Decline, 0, true},
		} {
			if step.newThread {
				ed.StartThread(thread.Update{})
			}
			asked, _ := play(ed, twice, step.answer)
			assert.Len(t, asked, step.asks, "step %d", i)
			assert.EqualValues(t, 2, visits.Swap(0), "step %d", i)
		}
	})
}

func TestAHostRuleOutranksTheAllowList(t *testing.T) {
	fetch, visits := serve(t)
	ed := start(t, stage.Plan{
		Config: "network.allow = ['127.0.0.1']",
		Home:   stage.Files{"rules/net.rules": `network_rule("127.0.0.1", "https", "deny")`},
	})
	asked, result := play(ed, editortest.Exec("", fetch), thread.Accept)
	assert.Empty(t, asked)
	assert.Contains(t, result, "the forbidden rule for `127.0.0.1` (net.rules:1)")
	assert.Zero(t, visits.Load())
}

func TestNewSettingsReachARunningCommand(t *testing.T) {
	onBoth(t, stage.Plan{Config: "approval_policy = 'never'"}, func(t *testing.T, ed *editortest.Editor, id string) {
		fetch, _ := serve(t)
		play(ed, scripted.Use("exec_command", map[string]any{
			"cmd": "while read -r n; do " + fetch + "; echo $n-$?; done", "tty": true, "environment_id": id, "yield_time_ms": 250,
		}), thread.Decline)
		terminal := wire.TerminalParams{ThreadID: ed.ThreadID, TerminalID: 1}
		editortest.Call(ed, wire.TerminalAttach, terminal)

		for _, step := range []struct {
			name  string
			allow []string
			works bool
		}{{"before", nil, false}, {"listed", []string{"127.0.0.1"}, true}, {"after", nil, false}} {
			editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.ThreadID, Settings: thread.Update{Network: &sandbox.Network{Allow: step.allow}}})
			editortest.Call(ed, wire.TerminalWrite, wire.TerminalWriteParams{TerminalParams: terminal, Data: []byte(step.name + "\n")})
			var output string
			ed.Await(editortest.Condition{What: "curl's status", Check: func(state editortest.State) (bool, error) {
				output = ""
				for _, event := range state.Events {
					if event, ok := event.(thread.TerminalOutput); ok {
						output += string(event.Data)
					}
				}
				return regexp.MustCompile(step.name + `-\d+\r`).MatchString(output), nil
			}})
			assert.Equal(t, step.works, strings.Contains(output, step.name+"-0"), output)
		}
	})
}
