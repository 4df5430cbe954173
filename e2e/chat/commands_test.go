package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/stage"
)

func TestTheSidecarsCommandsAreOfferedAndSent(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: unasked, Files: stage.Files{
		".claude/commands/cut-release.md": "---\ndescription: Cuts one\n---\nTag $0",
		".codex/hooks.json":               `{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "! grep -q oops || exit 2"}]}]}}`,
	}}, done())
	tt := start(t, set)
	tt.press("/cut")
	tt.seeOnScreen("Cuts one")
	tt.press(tab, "1.2", enter)
	tt.seeTurns(1)
	assert.Contains(t, lastRequest(set).Text(), "Tag 1.2")
	tt.see("Until you trust them")

	tt.press("/trust", enter)
	tt.see("UserPromptSubmit: ! grep -q oops")
	tt.seeOnScreen("[y]es, for this thread")
	tt.press("y")
	tt.see("✓ done")
	tt.press("oops", enter)
	tt.see("a hook blocked the message")
	tt.seeOnScreen("\n> oops") // it is back in the prompt
	assert.Len(t, set.Model.Requests(), 1)
}
