package review

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	testrig.Main(m)
}

// A bench is a real folder, and a ledger that is opened afresh for every use, as after a restart.
type bench struct {
	t      *testing.T
	dir    string
	store  string
	origin Origin
}

func newBench(t *testing.T, files map[string]string) *bench {
	dir := testrig.Dir(t, files)
	return &bench{t, dir, filepath.Join(t.TempDir(), "edits"), Origin{EnvironmentID: "local", Cwd: machine.Path(dir), ResolvedCwd: machine.Path(dir)}}
}

func (b *bench) Read(_ context.Context, _ Origin, paths []machine.Path) ([]machine.File, error) {
	return hostfs.New("").Read(paths, machine.MaxFileSize, sandbox.Unconfined()), nil
}

func (b *bench) Commit(_ context.Context, _ Origin, set patch.Set) error {
	return hostfs.New("").Commit(set.Changes(), sandbox.Unconfined())
}

func (b *bench) Rearrange(_ context.Context, _ Origin, changes []machine.LayoutChange) ([]error, error) {
	return hostfs.New("").Rearrange(changes, sandbox.Unconfined()), nil
}

func (b *bench) plan(operations string) (patch.Set, error) {
	parsed, err := patch.Parse("*** Begin Patch\n" + operations + "*** End Patch")
	require.NoError(b.t, err)
	files, _ := b.Read(b.t.Context(), b.origin, parsed.Paths(b.origin.Cwd))
	return parsed.Plan(b.origin.Cwd, files)
}

func (b *bench) try(operations string) error {
	set, err := b.plan(operations)
	if err != nil {
		return err
	}
	return NewLedger(b.store).Record("turn", b.origin, set, func() error { return b.Commit(b.t.Context(), b.origin, set) })
}

func (b *bench) edit(operations string) { require.NoError(b.t, b.try(operations)) }

func (b *bench) turn() *Turn {
	turn, err := NewLedger(b.store).Turn("turn")
	require.NoError(b.t, err)
	return turn
}

func (b *bench) undo(overwrite ...thread.FileRef) thread.Undo {
	return b.turn().Undo(b.t.Context(), b, overwrite)
}

func (b *bench) redo() thread.Undo {
	turn, err := NewLedger(b.store).NextToRedo()
	require.NoError(b.t, err)
	return turn.Redo(b.t.Context(), b)
}

func (b *bench) review() thread.Review {
	review, err := b.turn().Review(b.t.Context(), b)
	require.NoError(b.t, err)
	return review
}

func (b *bench) write(name, text string) { testrig.WriteFile(b.t, b.dir+"/"+name, text) }

func TestUndoRestoresEveryByte(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "b", "c", "link", "d/e", "d/f/g", "h/i"})
	line := rapid.SampledFrom([]string{"one", "two", "three"})
	operation := rapid.Custom(func(r *rapid.T) string {
		update := fmt.Sprintf("*** Update File: %s\n", name.Draw(r, "path"))
		chunk := fmt.Sprintf("-%s\n+%s\n+new\n", line.Draw(r, "old"), line.Draw(r, "new"))
		move := fmt.Sprintf("*** Move to: %s\n", name.Draw(r, "to"))
		return rapid.SampledFrom([]string{
			update + chunk, update + move, update + move + chunk, update + "+end\n",
			strings.Replace(update, "Update", "Delete", 1), strings.Replace(update, "Update", "Add", 1) + "+one\n",
		}).Draw(r, "operation")
	})
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t, map[string]string{"a": "\ufeffone\r\ntwo\nthree", "b": "caf\xe9\none\ntwo\none\n", "d/e": ""})
		require.NoError(r, os.Chmod(b.dir+"/a", 0o700))
		testrig.Symlink(t, "b", b.dir+"/link")
		before := testrig.Tree(r, b.dir)
		for _, operations := range rapid.SliceOfN(rapid.SliceOfN(operation, 1, 2), 8, 30).Draw(r, "patches") {
			_ = b.try(strings.Join(operations, "")) // many name a file that is not there
		}
		require.Empty(r, b.undo().Conflicts)
		after := testrig.Tree(r, b.dir)
		maps.DeleteFunc(after, func(_, what string) bool { return what == testrig.EmptyFolder }) // if the turn itself emptied it
		require.Equal(r, before, after)
		require.True(r, b.turn().Undone())
	})
}

func TestUndoRemovesTheFoldersThatTheTurnMade(t *testing.T) {
	b := newBench(t, nil)
	require.NoError(t, os.Mkdir(b.dir+"/old", 0o755))
	b.edit("*** Add File: old/new/a\n")
	b.edit("*** Add File: old/new/deeper/b\n")
	b.undo()
	assert.Equal(t, map[string]string{"old": testrig.EmptyFolder}, testrig.Tree(t, b.dir))
}

const five = "1\n2\n3\n4\n5\n"

func TestUndoKeepsWhatOthersChanged(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.edit("*** Update File: f\n-1\n+agent\n")
	b.write("f", "agent\n2\nbetween\n4\n5\n")
	b.edit("*** Update File: f\n*** Move to: g\n-5\n+agent again\n")
	b.write("g", "agent\nafter\nbetween\n4\nagent again\n")

	assert.Equal(t, "Reverted g on local.", b.undo().Summary)
	assert.Equal(t, map[string]string{"f": "644 1\nafter\nbetween\n4\n5\n"}, testrig.Tree(t, b.dir))
}

func TestUndoLeavesAConflictAsItIs(t *testing.T) {
	tests := []struct{ patch, name, text, then, reason string }{
		{"*** Update File: f\n-1\n+agent\n", "f", "user\n2\n3\n4\n5\n", "", "the same lines have been edited since"},
		{"*** Add File: n\n+agent\n", "n", "agent\nuser\n", "", "it has been edited since"},
		{"*** Delete File: f\n", "f", "user\n", "", "another file has taken its old name"},
		{"*** Update File: f\n*** Move to: g\n*** Add File: f\n+agent\n", "f", "user\n", "", "another file has taken its old name"},
		{"*** Update File: f\n-1\n+agent\n", "f", "user\n2\n3\n4\n5\n", "*** Update File: f\n-5\n", "during the turn"},
		{"*** Add File: n\n+agent\n", "n", "user\n", "*** Update File: n\n+more\n", "during the turn"},
	}
	for _, test := range tests {
		b := newBench(t, map[string]string{"f": five, "other": five})
		b.edit(test.patch + "*** Delete File: other\n")
		if b.write(test.name, test.text); test.then != "" {
			b.edit(test.then)
		}
		want := testrig.Tree(t, b.dir)
		want["other"] = "644 " + five

		undo := b.undo()

		assert.Contains(t, undo.Summary, test.reason)
		assert.NotEmpty(t, undo.Conflicts)
		assert.Len(t, undo.Reverted, 1)
		assert.Equal(t, want, testrig.Tree(t, b.dir))
		assert.False(t, b.turn().Undone())
	}
}

func TestUndoGivesANameToOneFileOnly(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.edit("*** Delete File: f\n")
	b.write("f", "made by a command\n")
	b.edit("*** Delete File: f\n")

	undo := b.undo()

	assert.Equal(t, map[string]string{"f": "644 " + five}, testrig.Tree(t, b.dir))
	assert.Len(t, undo.Reverted, 1)
	assert.Contains(t, undo.Summary, "another file has taken its old name")
}

func TestAFileInUTF16IsReviewedAndRevertedByItsLines(t *testing.T) {
	saved := func(ascii string) string { return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }
	b := newBench(t, map[string]string{"f": saved(five)})
	b.edit("*** Update File: f\n-1\n+a\n@@\n-5\n+z\n")
	b.write("f", saved("a\n2\nuser\n4\nz\n"))
	change := b.review().Changes[0]
	assert.Equal(t, []string{"1\n2\nuser\n4\n5\n", "a\n2\nuser\n4\nz\n"}, []string{change.Before, change.After})
	require.Len(t, change.Hunks, 2)
	assert.Contains(t, change.Hunks[1].Diff, "-5\n+z\n")

	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{1}, thread.Reverted))
	assert.Equal(t, saved("1\n2\nuser\n4\nz\n"), testrig.ReadFile(t, b.dir+"/f"))
	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{2}, thread.Reverted))
	assert.Equal(t, saved("1\n2\nuser\n4\n5\n"), testrig.ReadFile(t, b.dir+"/f"))
}

func TestHunksAreRevertedAndRestoredOneByOne(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.edit("*** Update File: f\n-1\n+a\n+b\n+c\n")
	b.edit("*** Update File: f\n-5\n+z\n")
	b.write("f", "user\na\nb\nc\n2\n3\n4\nz\n")
	resolve := func(state thread.HunkState, ids ...int) error { return b.turn().Resolve(t.Context(), b, ids, state) }
	review := func() thread.FileChange { return b.review().Changes[0] }
	assert.Equal(t, []int{2, 8}, []int{review().Hunks[0].NewStart, review().Hunks[1].NewStart})

	require.NoError(t, resolve(thread.Reverted, 1))
	require.NoError(t, resolve(thread.Kept, 2))
	change := review()
	assert.Equal(t, "user\n1\n2\n3\n4\nz\n", testrig.ReadFile(t, b.dir+"/f"))
	assert.Equal(t, []string{"user\n" + five, testrig.ReadFile(t, b.dir+"/f")}, []string{change.Before, change.After})
	assert.Equal(t, []thread.HunkState{thread.Reverted, thread.Kept}, []thread.HunkState{change.Hunks[0].State, change.Hunks[1].State})
	assert.Equal(t, []int{6, 1, 1}, []int{change.Hunks[1].NewStart, change.Added, change.Removed})

	notes := NewLedger(b.store).Untold()
	require.Len(t, notes, 1)
	assert.Contains(t, notes[0], "The user reverted these of your edits of f on local:\n@@ -1,4 +1,6 @@\n-1\n+a\n")
	assert.Empty(t, NewLedger(b.store).Untold())

	require.NoError(t, resolve(thread.Kept, 1))
	assert.Equal(t, "user\na\nb\nc\n2\n3\n4\nz\n", testrig.ReadFile(t, b.dir+"/f"))
	b.write("f", "user\na\nb\nc\n2\n3\n4\nmine\n")
	assert.ErrorContains(t, resolve(thread.Reverted, 2), "the same lines have been edited since")
	assert.ErrorContains(t, resolve(thread.Reverted, 3), "has no hunk 3")
	assert.ErrorContains(t, resolve("", 1), "state must be")
}

func TestAProposalIsAcceptedInPart(t *testing.T) {
	const operations = "*** Update File: f\n*** Move to: g\n-1\n+A\n@@\n-5\n+E\n*** Add File: empty\n*** Delete File: old\n"
	for want, ids := range map[string][]int{
		"map[f:644 1\n2\n3\n4\nE\n old:644 x]": {3, 99},
		"map[empty:644  g:644 " + five + "]":   {1, 4, 5},
	} {
		b := newBench(t, map[string]string{"f": five, "old": "x"})
		set, err := b.plan(operations)
		require.NoError(t, err)
		chosen, declined, err := Propose(b.origin, set).Select(ids)
		require.NoError(t, err)
		require.NoError(t, b.Commit(t.Context(), b.origin, chosen))
		assert.Equal(t, want, fmt.Sprint(testrig.Tree(t, b.dir)))
		assert.Contains(t, declined, "g\n@@ -1,4 +1,4 @@\n-1\n+A\n 2\n 3\n 4\n")
	}
}

func TestATranscriptKeepsABoundedPartOfAHugeEdit(t *testing.T) {
	hunks := slices.Repeat([]thread.Hunk{{Diff: strings.Repeat("x", 1<<10)}}, 2000)
	brief := Brief([]thread.FileChange{{Hunks: hunks, Added: 2000}, {Hunks: hunks[:3]}})

	require.Len(t, brief[0].Hunks, 1025)
	assert.Contains(t, brief[0].Hunks[1024].Diff, "hunks not shown: 976")
	assert.Equal(t, 2000, brief[0].Added)
	assert.Equal(t, []thread.Hunk{{Diff: "@@ -0,0 +0,0 @@ hunks not shown: 3\n"}}, brief[1].Hunks)
}

func TestTheLedgerSurvivesFailures(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	set, err := b.plan("*** Add File: never\n")
	require.NoError(t, err)
	require.Error(t, NewLedger(b.store).Record("failed", b.origin, set, func() error { return errors.New("disk full") }))
	log := filepath.Join(b.store, "log.jsonl")
	testrig.WriteFile(t, log, testrig.ReadFile(t, log)+`{"version":1,"turnId":"torn","edi`)
	b.edit("*** Update File: f\n-1\n")

	ids, err := NewLedger(b.store).Turns()
	require.NoError(t, err)
	assert.Equal(t, []string{"turn"}, ids)

	testrig.WriteFile(t, filepath.Join(b.store, string((&machine.Content{Data: []byte(five)}).Sum())), "rot")
	_, err = NewLedger(b.store).Turn("turn")
	assert.ErrorContains(t, err, "is damaged")

	testrig.WriteFile(t, log, `{"version":4}`)
	assert.ErrorContains(t, b.try("*** Delete File: f\n"), "later version")
	assert.FileExists(t, b.dir+"/f", "what could not be undone is not done")
}

func TestAStrayNULCannotHideASecretFromMasking(t *testing.T) {
	text := "KE\x00Y\n" + strings.Repeat("an ordinary line\n", 100)
	proposal := Propose(Origin{}, patch.Set{{OldPath: "/.env", Before: &machine.Content{Data: []byte(text)}}})
	assert.Contains(t, Brief(proposal.Changes())[0].Hunks[0].Diff, "-KEY")
}

func TestUndecodedUTF16CannotHideASecretFromMasking(t *testing.T) {
	proposal := Propose(Origin{}, patch.Set{{OldPath: "/.env", Before: &machine.Content{Data: []byte("K\x00E\x00Y\x00")}}})
	assert.Equal(t, "@@ -0,0 +0,0 @@ binary file\n", Brief(proposal.Changes())[0].Hunks[0].Diff)
	_, declined, err := proposal.Select(nil)
	require.NoError(t, err)
	assert.Equal(t, "/.env\n@@ -0,0 +0,0 @@ binary file\n", declined[0])
}
