package acp_test

import (
	"context"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestAdditionalDirectoriesAndTheQuestionAboutARepository(t *testing.T) {
	files := stage.Files{".git/HEAD": "ref: refs/heads/main\n", ".git/objects/.keep": "", "app/a": "", "lib/a": ""}
	c := connect(t, editortest.SetStage(t, stage.Plan{Parent: "/var/tmp", Env: []string{"TMPDIR=/tmp"}, Files: files}), sdk.ClientCapabilities{})
	opened, err := c.conn.NewSession(c.ctx, sdk.NewSessionRequest{Cwd: c.Path("app"), AdditionalDirectories: []string{c.Path("lib")}, McpServers: []sdk.McpServer{}})
	require.NoError(t, err)
	c.id = opened.SessionId
	c.turn("go", editortest.Patch("", "*** Add File: ../lib/b\n+text\n"), scripted.Say("ok"))
	assert.FileExists(t, c.Path("lib/b"))

	c.locked(func() {
		c.permit = func(_ context.Context, p sdk.RequestPermissionRequest) sdk.RequestPermissionOutcome {
			assert.Contains(t, asJSON(t, p.ToolCall), "would join the workspace")
			assert.Equal(t, sdk.PermissionOptionKindAllowAlways, p.Options[0].Kind)
			return selected(p.Options[0].OptionId)
		}
	})
	c.turn("go", editortest.Patch("", "*** Add File: ../b\n+text\n"), scripted.Say("ok"))
	assert.FileExists(t, c.Path("b"))

	_, err = c.conn.NewSession(c.ctx, sdk.NewSessionRequest{Cwd: c.Path("app"), AdditionalDirectories: []string{"lib"}, McpServers: []sdk.McpServer{}})
	assert.ErrorContains(t, err, "additionalDirectories")
}
