//go:build faults

package faults

import (
	"fmt"
	"strings"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// toItsEnd is a command whose call does not return before it has exited.
func toItsEnd(script string) scripted.Reply {
	return scripted.Use("exec_command", object{"cmd": script, "yield_time_ms": 300_000})
}

// reviewed counts the changes in the last turn's review, and names its deletions and gaps.
func reviewed(ed *editortest.Editor) string {
	review := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
	parts := []string{fmt.Sprint(len(review.Changes), " changes")}
	for _, change := range review.Changes {
		if change.Kind == thread.Deleted {
			parts = append(parts, "deleted "+change.Path)
		}
	}
	for _, gap := range review.Gaps {
		if !strings.Contains(gap.Reason, "last copy") { // as all that is moved in may be
			parts = append(parts, fmt.Sprintf("not %s: %s", gap.Path, gap.Reason))
		}
	}
	return strings.Join(parts, ", ") + "."
}

func TestLimitsOfTheIndex(t *testing.T) {
	after := func(t *testing.T, s setup, script string) string {
		ed := s.editor(t)
		ed.Turn("go", toItsEnd(script))
		return reviewed(ed)
	}
	removing := func(name string) func(*testing.T, int) string {
		return func(t *testing.T, n int) string {
			return after(t, setup{config: askNever, files: stage.Files{".gitignore": "*.bin\n", ".git/HEAD": ""}, sizes: map[string]int{name: n}}, "rm "+name)
		}
	}
	// The files are links that are moved in, which is quicker than making them.
	crowding := func(t *testing.T, n int) string {
		ed := setup{files: stage.Files{"z": "mine\n"}}.editor(t)
		outside := t.TempDir() + "/many"
		crowd(t, outside, n)
		ed.Turn("go", toItsEnd("rm z; mv "+outside+" ."))
		return reviewed(ed)
	}
	const tooMuch = "deleted z, not .: more changed there at once"
	tryLimits(t, []limit{
		{name: "a covered file", edge: 16 * miB, accepted: "deleted f.", refusal: "not f: it is larger than 16 MiB", try: removing("f")},
		{name: "an ignored file", edge: miB, accepted: "deleted f.bin.", refusal: "not f.bin: git ignores it", try: removing("f.bin")},
		{name: "the budget of undo data", edge: miB - 8*kiB, past: miB + 8*kiB, accepted: "Reverted old", refusal: "within undo_budget_mb", try: func(t *testing.T, n int) string {
			ed := setup{config: askNever + "undo_budget_mb = 1\n"}.editor(t)
			ed.Turn("go", toItsEnd(fmt.Sprintf("head -c %d /dev/urandom > old", n-64*kiB)))
			ed.Turn("go", toItsEnd(fmt.Sprintf("head -c %d /dev/urandom > new", 64*kiB)))
			latest := wire.TurnUndoParams{ThreadID: ed.ThreadID}
			editortest.Call(ed, wire.TurnUndo, latest)
			return editortest.Call(ed, wire.TurnUndo, latest).Summary
		}},
		{name: "files of a checkpoint", edge: 50_000, accepted: "50000 changes, deleted z.", refusal: "50000 changes, " + tooMuch, try: func(t *testing.T, n int) string {
			return crowding(t, n-1)
		}},
		{name: "a flood of files", past: 200_000, refusal: "50000 changes, " + tooMuch, try: crowding},
		{name: "bytes of a checkpoint", edge: 512 * miB, accepted: "33 changes, deleted z.", refusal: "32 changes, " + tooMuch, try: func(t *testing.T, n int) string {
			return after(t, setup{sizes: map[string]int{"z": n - 512*miB + 32}}, fmt.Sprint("rm z; seq 32 | xargs truncate -s ", 16*miB-1))
		}},
	})
}
