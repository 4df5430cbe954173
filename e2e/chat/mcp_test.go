package chat

import (
	"os"
	"testing"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/testrig/signin"
)

func TestSigningInToAnMCPServer(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: signin.Start(t).Config(), Files: stage.Files{"browser": "#!/bin/sh\nprintf %s \"$1\" >\"$0.page\""}})
	tt := open(t, set, []string{"BROWSER=" + set.Path("browser")})
	tt.see("needs you to sign in")
	tt.seeOnScreen("scripted · local")
	tt.press("/mcp", enter)
	tt.seeOnScreen("MCP servers\n")
	tt.press(enter)
	tt.see("Sign in to tracker at:")
	var page []byte
	testrig.Eventually(t, "the browser", func() bool {
		page, _ = os.ReadFile(set.Path("browser.page"))
		return len(page) > 0
	})
	signin.Visit(t, string(page), true)
	tt.see("Signed in. tracker: ready, with whoami, write")
}
