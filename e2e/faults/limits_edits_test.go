//go:build faults

package faults

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfReading(t *testing.T) {
	read := func(t *testing.T, text string) string {
		return setup{files: stage.Files{"a": text}}.play(t, scripted.Use("read_file", object{"path": "a"}))
	}
	tryLimits(t, []limit{
		{name: "a file", edge: 64 * miB, accepted: "1\tfirst", refusal: "limit of 67108864", try: func(t *testing.T, n int) string {
			return read(t, prose(n))
		}},
		{name: "a file that is not held", past: endless, refusal: "limit of 67108864", try: func(t *testing.T, n int) string {
			return setup{sizes: map[string]int{"a": n}}.play(t, scripted.Use("read_file", object{"path": "a"}))
		}},
		{name: "a file of line ends", past: 64 * miB, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			return read(t, strings.Repeat("\r", n))
		}},
		{name: "lines", edge: 2000, accepted: "\tlast", refusal: "[Lines 1 to 2000 of 2001.", try: func(t *testing.T, n int) string {
			return read(t, strings.Repeat("\n", n-1)+"last")
		}},
		{name: "a line", edge: 2000, accepted: "é.", refusal: "\t" + strings.Repeat("é", 2000) + "…", try: func(t *testing.T, n int) string {
			return read(t, strings.Repeat("é", n-1)+".")
		}},
		{name: "bytes", edge: 40_000, accepted: "last", refusal: "[Lines 1 to 39 of 40.", try: func(t *testing.T, n int) string {
			const numbering = len("     1\t\n")
			ed := setup{files: stage.Files{"a": strings.Repeat(filled(1000-numbering)+"\n", 39) + padded("", "last", n-39_000-numbering)}}.editor(t)
			ed.Turn("go", scripted.Use("read_file", object{"path": "a"}))
			return ed.LastRequest().LastResult()
		}},
		{name: "an image", edge: imageEdge, endless: true, accepted: "1 images", refusal: "limit of 20971520", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"a": testrig.Pixel}, sizes: map[string]int{"a": n}}.editor(t)
			ed.Turn("go", scripted.Use("view_image", object{"path": "a"}))
			return ed.LastRequest().LastResult() + imagesSeen(ed)
		}},
		{name: "a file for the editor", edge: 8 * miB, endless: true, accepted: "ok 8388608", refusal: "limit of 8388608", try: func(t *testing.T, n int) string {
			ed := setup{sizes: map[string]int{"a": n}}.editor(t)
			file, err := editortest.Try(ed, wire.FileRead, wire.FileReadParams{ThreadID: ed.Thread().ThreadID, Path: "a"})
			return outcome(len(file.Text), err)
		}},
	})
}

func imagesSeen(ed *editortest.Editor) string {
	count := 0
	for _, entry := range ed.LastRequest().History {
		count += len(entry.Images)
	}
	return fmt.Sprintf("\nthe model saw %d images", count)
}

func TestLimitsOfEdits(t *testing.T) {
	const (
		top     = "first\n\n\n\n" // what follows is not in the hunk's context
		update  = "*** Update File: f%d\n-first\n+final\n"
		applied = "Exit code: 0"
	)
	// adding returns a file whose one hunk has size bytes.
	adding := func(name string, size int) string {
		return fmt.Sprintf("*** Add File: %s\n+%s\n", name, filled(size-len("@@ -0,0 +1,1 @@\n+\n")))
	}
	hunks := func(t *testing.T, operations string) (diffs string) {
		for _, change := range editortest.Items(setup{}.editor(t).Turn("go", editortest.Patch("", operations)), thread.FileChanges)[0].Changes {
			diffs += change.Hunks[0].Diff
		}
		return diffs
	}
	four := func(size int) stage.Files {
		text := padded(top, "", size)
		return stage.Files{"f1": text, "f2": text, "f3": text, "f4": text}
	}
	// large edits four files whose texts, before and after, have size bytes in all.
	large := func(t *testing.T, config string, size int) *editortest.Editor {
		ed := setup{memory: roomy, config: config, files: four(size / 8)}.editor(t)
		ed.AcceptAll()
		ed.Turn("go", editortest.Patch("", numbered(update, 4)))
		return ed
	}
	tryLimits(t, []limit{
		{name: "a deleted file's lines", edge: 2_000_000, accepted: applied, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"a": strings.Repeat("\n", n)}}.play(t, editortest.Patch("", "*** Delete File: a\n"))
		}},
		{name: "a created file's lines", edge: 2_000_000, accepted: "A a", refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			return setup{}.play(t, scripted.Use("edit_file", object{"path": "a", "old_string": "", "new_string": strings.Repeat("\n", n)}))
		}},
		{name: "lines that a replacement makes", past: 60_000_000, refusal: "2,000,000 lines", try: func(t *testing.T, n int) string {
			edit := object{"path": "a", "old_string": "x", "new_string": strings.Repeat("\n", 1000), "replace_all": true}
			return setup{files: stage.Files{"a": filled(n / 1000)}}.play(t, scripted.Use("edit_file", edit))
		}},
		{name: "a moved file's lines", past: 32 * miB, refusal: "M b", try: func(t *testing.T, n int) string {
			return setup{files: stage.Files{"a": strings.Repeat("\n", n)}}.play(t, editortest.Patch("", "*** Update File: a\n*** Move to: b\n"))
		}},
		{name: "lines that came after the edit under review", past: 64 * miB, refusal: "ok 1", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"f1": top}}.editor(t)
			ed.Turn("go", editortest.Patch("", numbered(update, 1)))
			testrig.WriteFile(t, ed.Path("f1"), strings.Repeat("\n", n))
			review, err := editortest.Try(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
			return outcome(len(review.Changes), err)
		}},
		{name: "words in which an anchor is sought", past: 7_000_000, refusal: "was not found", try: func(t *testing.T, n int) string {
			s := setup{files: stage.Files{"a": numbered("%d,", n) + "\nend\n"}}
			return s.play(t, editortest.Patch("", "*** Update File: a\n@@ absent\n-end\n+fin\n"))
		}},
		{name: "a file through a plain executor", edge: 32 * miB, accepted: applied, refusal: "more than 32 MiB", try: func(t *testing.T, n int) string {
			s := setup{home: farWithout(t, "fsCommit", "fileWriteStreaming"), files: stage.Files{"f1": prose(n)}, memory: roomy}
			return s.play(t, editortest.Patch("far", numbered(update, 1)))
		}},
		{name: "new text on another machine", edge: 256 * miB, accepted: applied, refusal: "at most 256 MiB", try: func(t *testing.T, n int) string {
			const each = 64*miB - 1
			s := setup{memory: 3 * roomy, files: four(each)}
			s.home = far(t, "prlimit", append(s.caps(), testrig.Binary(t), "exec-server")...)
			return s.play(t, editortest.Patch("far", numbered(update, 4)+"*** Add File: rest\n+"+filled(n-4*each-1)+"\n"))
		}},
		{name: "a whole text in a review", edge: 8 * miB, accepted: "8388608 bytes and 1 hunk", refusal: "ok 0 bytes and 1 hunk", try: func(t *testing.T, n int) string {
			ed := setup{files: stage.Files{"f1": padded(top, "", n)}}.editor(t)
			ed.Turn("go", editortest.Patch("", numbered(update, 1)))
			change := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Changes[0]
			return outcome(fmt.Sprintf("%d bytes and %d hunk", len(change.After), len(change.Hunks)), nil)
		}},
		// The rest of either message takes a few KiB.
		{name: "an approval", edge: 64*miB - 8*kiB, past: 64 * miB, accepted: applied, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			return large(t, "approval_policy = 'untrusted'", n).LastRequest().LastResult()
		}},
		{name: "whole texts in a review", edge: 32*miB - 8*kiB, past: 32*miB + 8*kiB, accepted: "ok true", refusal: "ok false", try: func(t *testing.T, n int) string {
			ed := large(t, "", n)
			review := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
			return outcome(review.Changes[3].After != "", nil)
		}},
		{name: "a review", past: 64 * miB, refusal: "64 MiB", try: func(t *testing.T, n int) string {
			ed := setup{memory: roomy}.editor(t)
			ed.Turn("go", editortest.Exec("", fmt.Sprintf(`for i in 1 2 3 4 5; do head -c %d /dev/zero | tr '\0' x > f$i; done`, n/5+kiB)))
			review, err := editortest.Try(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
			require.Len(t, editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID}).Reverted, 5)
			return outcome(len(review.Changes), err)
		}},
		{name: "a hunk in the transcript", edge: 64 * kiB, accepted: filled(40 * kiB), refusal: oneByteCut, try: func(t *testing.T, n int) string {
			return hunks(t, adding("a", n))
		}},
		{name: "all hunks in the transcript", edge: miB, accepted: "last\n", refusal: "hunks not shown: 1", try: func(t *testing.T, n int) string {
			return hunks(t, numbered(adding("f%d", 32*kiB), 31)+strings.TrimSuffix(adding("z", n-31*32*kiB), "xxxx\n")+"last\n")
		}},
		{name: "tries at a buffer", edge: 5, accepted: applied, refusal: "No file was changed", try: func(t *testing.T, n int) string {
			var editor atomic.Pointer[editortest.Editor]
			var tries atomic.Int32
			ed := setup{files: stage.Files{"f1": top}}.editor(t, func(routes *rpc.Routes) {
				routes.Raw("workspace/applyEdit", func(context.Context, []byte) (any, error) {
					try := int(tries.Add(1))
					if try < n { // a keystroke overtakes it
						return object{"applied": false}, editor.Load().Client.Edit("f1", top+filled(1+try))
					}
					return object{"applied": true}, editor.Load().Client.Edit("f1", strings.Replace(top, "first", "final", 1)+filled(try))
				})
			})
			editor.Store(ed)
			ed.Edit("f1", top+"x")
			ed.Turn("go", editortest.Patch("", numbered(update, 1)))
			require.EqualValues(t, 5, tries.Load())
			return ed.LastRequest().LastResult()
		}},
		{name: "new diagnostics", edge: 20, accepted: "the last", refusal: "problem 20\nand 1 more", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t, func(routes *rpc.Routes) {
				rpc.Handle(routes, wire.DiagnosticsRead, func(_ context.Context, p wire.DiagnosticsParams) (found wire.Diagnostics, _ error) {
					if p.WaitMs > 0 { // after the edit
						found.Diagnostics = problems(p.URIs[0], strings.Split(numbered("problem %d,", n-1)+"the last", ",")...)
					}
					return found, nil
				})
			})
			ed.Turn("go", editortest.Patch("", adding("a", kiB)))
			return ed.LastRequest().Text()
		}},
	})
}

// far configures a machine of that name, which works in the local folder.
func far(t *testing.T, program string, args ...string) stage.Files {
	list, err := json.Marshal(args)
	require.NoError(t, err)
	return stage.Files{"environments.toml": fmt.Sprintf("[[environments]]\nid = 'far'\nprogram = %q\nargs = %s\nworkdir = '{{dir:local}}'", program, list)}
}

// farWithout is far, with an executor whose greeting lacks some capabilities.
func farWithout(t *testing.T, capabilities ...string) stage.Files {
	script := fmt.Sprintf(`"$0" exec-server | { read -r hello; printf '%%s\n' "$hello" | sed -E 's/("(%s)"):true/\1:false/g'; exec cat; }`,
		strings.Join(capabilities, "|"))
	return far(t, "sh", "-c", script, testrig.Binary(t))
}

func problems(path machine.Path, messages ...string) (found []thread.Diagnostic) {
	for _, message := range messages {
		found = append(found, thread.Diagnostic{URI: path, Line: 1, Severity: "error", Message: message})
	}
	return found
}
