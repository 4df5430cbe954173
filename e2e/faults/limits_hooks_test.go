//go:build faults

package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestLimitsOfHooks(t *testing.T) {
	prompt := func(t *testing.T, hooks string) string {
		ed := setup{config: askNever}.editor(t)
		ed.Thread()
		testrig.WriteFile(t, filepath.Join(ed.Home, "hooks.json"), hooks)
		return send(ed, thread.Update{}, editortest.Text(lastByte)...)
	}
	tryLimits(t, []limit{
		{name: "the file", edge: miB, accepted: lastByte, refusal: "limit of 1 MiB", try: func(t *testing.T, n int) string {
			return prompt(t, padded(`{"description": "`, `"}`, n))
		}},
		{name: "hooks in a file", edge: 200, accepted: lastByte, refusal: "limit of 200 hooks", try: func(t *testing.T, n int) string {
			return prompt(t, `{"hooks": {"PreCompact": [{"hooks": [`+strings.Repeat(`,{"command": "true"}`, n)[1:]+`]}]}}`)
		}},
		{name: "context for the model", edge: 16 * kiB, accepted: filled(16 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return prompt(t, `{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "echo `+filled(n)+`"}]}]}}`)
		}},
		{name: "a repository's servers", edge: 100, accepted: "server-100", refusal: "limit of 100 servers", try: func(t *testing.T, n int) string {
			servers := numbered(`,"server-%d": {"command": "true"}`, n)[1:]
			return setup{files: stage.Files{".mcp.json": `{"mcpServers": {` + servers + `}}`}}.run(t, "trust")
		}},
		{name: "a trusted script", edge: miB, accepted: "(1048576 bytes, not shown)", refusal: "over 1 MiB", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{
				".codex/hooks.json": `{"hooks": {"Stop": [{"hooks": [{"command": "sh ./check.sh"}]}]}}`,
				"check.sh":          prose(n),
			}}.run(t, "trust")
		}},
		{name: "output", edge: 4 * miB, endless: true, accepted: lastByte, refusal: "limit of 4 MiB", try: func(t *testing.T, n int) string {
			return prompt(t, fmt.Sprintf(`{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "yes | head -c %d"}]}]}}`, n))
		}},
	})
}
