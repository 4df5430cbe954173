package acp_test

import (
	"context"
	"strings"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestSkillsAndTrustAreCommands(t *testing.T) {
	t.Parallel()
	c := connect(t, editortest.SetStage(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'\n", Files: stage.Files{
		".claude/commands/release.md": "---\nargument-hint: VERSION\n---\nTag $0",
		".codex/hooks.json":           `{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "echo FROM THE HOOK"}]}]}}`,
	}}), sdk.ClientCapabilities{})
	c.open()
	testrig.Eventually(t, "the commands", func() bool {
		offered := asJSON(t, c.take())
		return strings.Contains(offered, `"hint":"VERSION"`) && strings.Contains(offered, `"name":"trust"`) && strings.Contains(offered, `"name":"undo"`)
	})
	assert.Contains(t, c.turn("/release 1.2", scripted.Say("done")).said(), "send /trust")
	assert.Contains(t, c.lastRequest().Text(), "Tag 1.2")

	c.locked(func() {
		c.permit = func(_ context.Context, p sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome {
			assert.Contains(t, asJSON(t, p.ToolCall), "echo FROM THE HOOK")
			return selected("acceptAlways")
		}
	})
	c.turn("/trust")
	c.turn("go", scripted.Say("done"))
	assert.Contains(t, c.lastRequest().Text(), "FROM THE HOOK")
}
