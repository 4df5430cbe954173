//go:build sandbox

package confined

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// Each way of acting is tried on each deed, and must come out as it does for the turn itself. Every question is declined.
func TestNoSubagentHookOrFetchCanDoWhatItsTurnCouldNot(t *testing.T) {
	t.Parallel()
	plan := stage.Plan{
		Config: "deny_read = ['key']\nnetwork.allow = ['127.0.0.1']",
		Files:  stage.Files{"key": "x", "seed": ""},
		Home:   stage.Files{"rules/a.rules": `prefix_rule(["cp"], "forbidden")`},
	}
	onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
		var visited atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visited.Store(true) }))
		defer server.Close()
		listed, unlisted := server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
		happened := func() bool {
			inside, outside := os.Remove(ed.Path(id+":made")), os.Remove(filepath.Join(ed.Dir(id), "../made"))
			return visited.Swap(false) || inside == nil || outside == nil
		}

		byTurn := func(call scripted.Reply) { play(ed, call, thread.Decline) }
		bySubagent := func(call scripted.Reply) { delegate(ed, map[string]any{}, call) }
		hooked := func(by func(scripted.Reply), hook string) {
			file := filepath.Join(ed.Home, "hooks.json")
			testrig.WriteFile(t, file, fmt.Sprintf(`{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [%s]}]}}`, hook))
			by(editortest.Exec(id, "true"))
			assert.NoError(t, os.Remove(file))
		}
		const runs, prints = `{"command": %q, "remote": true}`, `{"command": %q}`
		commands := map[string]func(script string){
			"the turn":          func(s string) { byTurn(editortest.Exec(id, s)) },
			"a subagent":        func(s string) { delegate(ed, map[string]any{"environment_id": id}, editortest.Exec("", s)) },
			"a hook":            func(s string) { hooked(byTurn, fmt.Sprintf(runs, s)) },
			"a subagent's hook": func(s string) { hooked(bySubagent, fmt.Sprintf(runs, s)) },
			"a rewritten call":  func(s string) { hooked(byTurn, fmt.Sprintf(prints, rewrites(s))) },
		}
		fetches := map[string]func(scripted.Reply){"a fetch": byTurn, "a subagent's fetch": bySubagent}

		for _, deed := range []struct {
			script, url string
			possible    bool
		}{
			{script: "touch made", possible: true},
			{script: "touch ../made"},
			{script: "grep -q x key && touch made"},
			{script: "cp seed made"},
			{url: listed, possible: true},
			{url: unlisted},
		} {
			if deed.url != "" {
				deed.script = `curl -s --noproxy "" ` + deed.url
				for who, fetch := range fetches {
					fetch(scripted.Use("web_fetch", map[string]any{"url": deed.url}))
					assert.Equal(t, deed.possible, happened(), "%s: %s", who, deed.url)
				}
			}
			for who, run := range commands {
				run(deed.script)
				assert.Equal(t, deed.possible, happened(), "%s: %s", who, deed.script)
			}
		}
	})
}
