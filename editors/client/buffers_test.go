package client

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/protocol"

	"agent-sidecar/internal/machine"
)

func edit(line, from, toLine, to uint32, text string) protocol.TextDocumentEditElement {
	return &protocol.TextEdit{NewText: text, Range: protocol.Range{
		Start: protocol.Position{Line: line, Character: from}, End: protocol.Position{Line: toLine, Character: to},
	}}
}

func TestEditsCountInUTF16AndKnowEveryLineEnd(t *testing.T) {
	text, err := applyEdits("😀ab\r\nc\rd\ne", []protocol.TextDocumentEditElement{
		edit(9, 0, 9, 0, "!"), edit(0, 2, 0, 3, "A"), edit(1, 99, 1, 99, "C"), edit(2, 0, 3, 0, ""),
	})
	require.NoError(t, err)
	assert.Equal(t, "😀Ab\r\ncC\re!", text)

	_, err = applyEdits("abc", []protocol.TextDocumentEditElement{edit(0, 0, 0, 2, ""), edit(0, 1, 0, 3, "")})
	assert.ErrorContains(t, err, "overlap")
}

func TestOneStaleBufferRefusesTheWholeEdit(t *testing.T) {
	e := &Editor{buffers: map[machine.Path]*buffer{"/a": {path: "/a", version: 1}, "/b": {path: "/b", version: 2}}}
	var params protocol.ApplyWorkspaceEditParams
	for _, b := range e.buffers {
		params.Edit.DocumentChanges = append(params.Edit.DocumentChanges, &protocol.TextDocumentEdit{
			TextDocument: protocol.OptionalVersionedTextDocumentIdentifier{TextDocumentIdentifier: b.id(), Version: new(int32(1))},
			Edits:        []protocol.TextDocumentEditElement{edit(0, 0, 0, 0, "x")},
		})
	}
	result, err := e.applyEdit(t.Context(), params)
	require.NoError(t, err)
	assert.False(t, result.Applied)
	assert.Empty(t, e.buffers["/a"].text)
}
