//go:build faults

package faults

import (
	"fmt"
	"strings"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

func TestLimitsOfTheUsersFiles(t *testing.T) {
	at := func(ed *editortest.Editor, path string) wire.FileReadParams {
		return wire.FileReadParams{ThreadID: ed.Thread().ThreadID, Path: path}
	}
	tryLimits(t, []limit{
		{name: "a file to load", edge: 32 * miB, endless: true, accepted: "ok 33554432", refusal: "limit of 32 MiB", try: func(t *testing.T, n int) string {
			ed := setup{sizes: map[string]int{"a": n}}.editor(t)
			file, err := editortest.Try(ed, wire.FileLoad, at(ed, "a"))
			return outcome(len(file.Data), err)
		}},
		{name: "a file to write", edge: 32 * miB, accepted: "ok 33554432", refusal: "limit of 32 MiB", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			file, err := editortest.Try(ed, wire.FileWrite, wire.FileWriteParams{FileReadParams: at(ed, "a"), Data: make([]byte, n)})
			return outcome(file.Size, err)
		}},
		{name: "a folder to list", edge: 10_000, accepted: "ok false", refusal: "ok true", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			crowd(t, ed.Path("many"), n)
			folder, err := editortest.Try(ed, wire.FileList, at(ed, "many"))
			return outcome(folder.Truncated, err)
		}},
		{name: "open files", edge: 20, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			var view thread.EditorView
			for i := range n {
				view.Open = append(view.Open, thread.FileRef{URI: machine.Path(ed.Path(fmt.Sprint("open", i+1)))})
			}
			ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.Thread().ThreadID, Input: editortest.Text("go"), Editor: &view}))
			ed.End()
			var told strings.Builder
			for _, entry := range ed.LastRequest().History {
				told.WriteString(entry.Text)
			}
			return outcome(strings.Contains(told.String(), fmt.Sprint("open", n)), nil)
		}},
	})
}
