package e2e

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/wire"
)

func matches(t *testing.T, file, pattern string) []string {
	t.Helper()
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(testrig.ReadFile(t, file), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, file)
	slices.Sort(found)
	return slices.Compact(found)
}

func declaredMethods(t *testing.T) []string {
	return matches(t, "../internal/wire/methods.go", `"(agent/[\w/]+)"`)
}

func TestEveryMethodIsDocumented(t *testing.T) {
	assert.Equal(t, declaredMethods(t), matches(t, "../docs/protocol.md", "(?m)^\\| `(agent/[\\w/]+)` \\|"),
		"docs/protocol.md must have one table row for each method, and none for any other")
}

func TestEveryRequestIsServed(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	toEditor := []string{string(wire.ApprovalRequest), string(wire.ToolCall), string(wire.DiagnosticsRead)}
	for _, method := range declaredMethods(t) {
		if _, notification := wire.Notifications()[method]; notification || slices.Contains(toEditor, method) {
			continue
		}
		_, err := editortest.Try(ed, wire.Request[wire.Empty, any](method), wire.Empty{})
		assert.NotErrorIs(t, err, jsonrpc2.ErrMethodNotFound, method)
	}
}
