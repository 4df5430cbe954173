package edits

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// patch/unsaved-buffer
func TestTheUsersAndTheAgentsEditsBothSurvive(t *testing.T) {
	saved := strings.Repeat("line\n", 19) + "🙂 twenty"
	ed := start(t, stage.Plan{Files: stage.Files{"f": saved}})
	ed.Edit("f", "typed "+saved)

	assert.Regexp(t, `^     1\ttyped line\n(?s:.*)Commands still see the file on disk`, result(ed, scripted.Use("read_file", args{"path": "f"})))
	ed.Turn("go", patch("", "*** Update File: f\n-🙂 twenty\n+🙂 20\n"), patch("", "*** Update File: f\n-🙂 20\n+🙂 XX\n"), done)

	assert.Contains(t, ed.LastRequest().LastResult(), "f has unsaved changes in the user's editor, and was edited there")
	assert.Equal(t, "typed "+strings.Replace(saved, "twenty", "XX", 1), ed.Buffer("f"))
	assert.Equal(t, saved, ed.Read("f"))

	assert.Contains(t, undo(ed, "").Summary, "only in the editor, and not yet saved: f on local.")
	assert.Equal(t, "typed "+saved, ed.Buffer("f"))
}

func TestAnAttachedFileHasItsUnsavedText(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "saved\n"}, Remotes: devbox(nil)})
	ed.Edit("f", "typed\n")
	for _, id := range []string{"local", "devbox"} {
		ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: id}}})
		ed.Model.Play(done)
		input := []thread.Input{{Type: thread.FileInput, URI: machine.Path(ed.Path("f"))}}
		ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: input}))
		ed.End()
		assert.Regexp(t, `typed\s+\[.*commands still see`, ed.LastRequest().Text(), id)
	}
}

// patch/stale-buffer
func TestACleanBufferNeverOutranksTheDisk(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "old\n"}})
	ed.Open("f")
	ed.Turn("go", editortest.Exec("", "echo rewritten >f"), patch("", "*** Update File: f\n rewritten\n+patched\n"), done)
	assert.Equal(t, "rewritten\npatched\n", ed.Read("f"))
	assert.Equal(t, "rewritten\npatched\n", ed.Buffer("f"))
}

func TestABufferThatDiffersOnlyInItsEncodingIsClean(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "caf\xe9\nold\n"}})
	opened := args{"textDocument": args{"uri": "file://" + ed.Path("f"), "version": 1, "text": "caf\ufffd\nold\n"}}
	assert.NoError(t, ed.Client.Conn().Notify(t.Context(), "textDocument/didOpen", opened))
	assert.Contains(t, result(ed, patch("", "*** Update File: f\n-old\n+new\n")), "Success")
	assert.Equal(t, "caf\xe9\nnew\n", ed.Read("f"))
}

func TestTheSamePathOnAnotherMachineIsAnotherFile(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "saved\n"}, Remotes: devbox(nil)})
	ed.Edit("f", "saved\ntyped\n")

	// The two machines of a stage share a disk, but not the editor. The buffer catches up with that disk.
	assert.Contains(t, result(ed, patch("devbox", "*** Update File: "+ed.Path("f")+"\n-saved\n+patched\n")), "Success")

	text := func(id string) string {
		return editortest.Call(ed, wire.FileRead, wire.FileReadParams{ThreadID: ed.ThreadID, EnvironmentID: id, Path: "file://" + ed.Path("f")}).Text
	}
	assert.Equal(t, []string{"patched\n", "patched\ntyped\n"}, []string{text("devbox"), text("")})
	assert.Equal(t, []string{"patched\n", "patched\ntyped\n"}, []string{ed.Read("f"), ed.Buffer("f")})
}

func TestACommandsChangeUnderUnsavedTextIsMerged(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "one\n"}})
	ed.Edit("f", "my one\n")
	ed.Turn("go", editortest.Exec("", "echo two >>f"), scripted.Use("read_file", args{"path": "f"}), done)
	assert.Contains(t, ed.LastRequest().LastResult(), "my one\n     2\ttwo")
	assert.Equal(t, []string{"one\ntwo\n", "my one\ntwo\n"}, []string{ed.Read("f"), ed.Buffer("f")})
}

func TestTheTextOfARemoteBufferIsMerged(t *testing.T) {
	ed := start(t, stage.Plan{})
	merged := editortest.Call(ed, wire.TextMerge, wire.MergeParams{Base: "1\n2\n3\n", Unsaved: "a\n2\n3\n", OnDisk: "1\n2\nz\n"})
	assert.Equal(t, wire.Merged{Text: "a\n2\nz\n", Clean: true}, merged)
}

// withDiagnostics starts an editor whose diagnostics come from answer.
func withDiagnostics(t *testing.T, answer func(context.Context, wire.DiagnosticsParams) (wire.Diagnostics, error)) *editortest.Editor {
	t.Parallel()
	return editortest.Join(t, editortest.SetStage(t, stage.Plan{Files: stage.Files{"f": "bad old\n"}}), func(r *rpc.Routes) {
		rpc.HandleAsync(r, wire.DiagnosticsRead, answer)
	})
}

func TestTheModelHearsOnlyOfNewProblems(t *testing.T) {
	ed := withDiagnostics(t, func(_ context.Context, p wire.DiagnosticsParams) (found wire.Diagnostics, err error) {
		data, err := os.ReadFile(string(p.URIs[0]))
		for i, line := range strings.Split(string(data), "\n") {
			if strings.HasPrefix(line, "bad") {
				found.Diagnostics = append(found.Diagnostics, thread.Diagnostic{URI: p.URIs[0], Line: i + 1, Severity: "error", Message: line})
			}
		}
		return found, err
	})
	ed.Turn("go", patch("", "*** Update File: f\n+bad <new>\n bad old\n"), done)
	assert.Contains(t, ed.LastRequest().Text(), "<new_diagnostics>\nf:1: error: bad <new>\n</new_diagnostics>")
}

func TestAnEditorThatGivesNoDiagnosticsHoldsNothingUp(t *testing.T) {
	asked := make(chan struct{}, 9)
	ed := withDiagnostics(t, func(ctx context.Context, _ wire.DiagnosticsParams) (wire.Diagnostics, error) {
		asked <- struct{}{}
		<-ctx.Done()
		return wire.Diagnostics{}, ctx.Err()
	})
	ed.Turn("go", patch("", "*** Add File: a\n"), patch("", "*** Add File: b\n"), done)
	assert.FileExists(t, ed.Path("b"))
	assert.Len(t, asked, 1)
}
