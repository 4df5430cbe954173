package review

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func (b *bench) contents() (files map[machine.Path]*machine.Content, dirs map[machine.Path]bool) {
	files, dirs = map[machine.Path]*machine.Content{}, map[machine.Path]bool{}
	require.NoError(b.t, filepath.WalkDir(b.dir, func(name string, entry fs.DirEntry, err error) error {
		path := machine.Path(name)
		if dirs[path] = entry.IsDir(); err == nil && !entry.IsDir() {
			found, _ := b.Read(b.t.Context(), b.origin, []machine.Path{path})
			files[path], err = found[0].Content()
		}
		return err
	}))
	return files, dirs
}

func checkpointOf(edits ...patch.Edit) (c Checkpoint) {
	for _, edit := range edits {
		c.Edits = append(c.Edits, CommandEdit{Edit: edit})
	}
	return c
}

// command records what run changes, as a checkpoint would.
func (b *bench) command(turnID string, run func()) {
	before, dirs := b.contents()
	run()
	after, _ := b.contents()
	var set patch.Set
	for _, path := range distinct(slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))) {
		e := patch.Edit{Before: before[path], After: after[path]}
		if e.Before != nil {
			e.OldPath = path
		}
		if e.After != nil {
			e.NewPath = path
			for dir := path.Dir(); !dirs[dir]; dir = dir.Dir() {
				e.NewDirs++
			}
		}
		if e.Before.Sum() != e.After.Sum() || modeOf(e.Before) != modeOf(e.After) {
			set = append(set, e)
		}
	}
	require.NoError(b.t, NewLedger(b.store).RecordCheckpoint(turnID, b.origin, checkpointOf(set...)))
}

func (b *bench) files() map[string]string {
	tree := testrig.Tree(b.t, b.dir)
	maps.DeleteFunc(tree, func(_, what string) bool { return what == testrig.EmptyFolder })
	return tree
}

func (b *bench) ref(name string) thread.FileRef {
	return thread.FileRef{EnvironmentID: "local", URI: b.origin.Cwd.Resolve(name)}
}

// mischief draws something that a command or a user might do. It may well fail.
func (b *bench) mischief(r *rapid.T) func() {
	names := rapid.SampledFrom([]string{"a", "b", "d", "d/e", "d/f/g"})
	path, other := b.dir+"/"+names.Draw(r, "path"), b.dir+"/"+names.Draw(r, "other")
	text := rapid.SampledFrom([]string{"", five, "1\r\n2\r\n3", "x\n2\n3\n4\n5\n", "1\n2\n3\n4\ny\n", "\x00\xff", "\x00\x01"}).Draw(r, "text")
	mode := rapid.SampledFrom([]fs.FileMode{0o600, 0o644, 0o755}).Draw(r, "mode")
	kind := rapid.IntRange(0, 7).Draw(r, "kind")
	return func() {
		if info, err := os.Lstat(path); kind == 0 && err == nil && info.Mode().IsRegular() {
			_ = os.Chmod(path, mode)
		}
		switch _ = os.MkdirAll(filepath.Dir(path), 0o755); kind {
		case 0:
		case 1:
			_ = os.RemoveAll(path)
		case 2:
			_ = os.Rename(other, path)
		case 3:
			_, _ = os.RemoveAll(path), os.Symlink("/nowhere/"+filepath.Base(other), path)
		default:
			_, _ = os.RemoveAll(path), os.WriteFile(path, []byte(text), mode)
		}
		for _, dir := range []string{"d/f/g", "d/f", "d/e", "d", "a/f", "b/f", "a", "b"} {
			if info, err := os.Lstat(b.dir + "/" + dir); err == nil && info.IsDir() {
				_ = os.Remove(b.dir + "/" + dir) // these checkpoints hold no folders
			}
		}
	}
}

func TestUndoAndRedoRestoreEveryByteAndModeOfEachTurn(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t, map[string]string{"a": five, "b": "\x00", "d/e": five, "notes": ""})
		ids, trees := []string{"1", "2", "3"}, []map[string]string{b.files()}
		for _, id := range ids {
			for range rapid.IntRange(1, 3).Draw(r, "commands") {
				first, second := b.mischief(r), b.mischief(r)
				b.command(id, func() { first(); second() })
			}
			trees = append(trees, b.files())
		}
		b.write("notes", "the user's")
		for _, tree := range trees {
			tree["notes"] = "644 the user's"
		}
		for i, id := range slices.Backward(ids) {
			turn, err := NewLedger(b.store).Turn(id)
			require.NoError(r, err)
			require.Empty(r, turn.Undo(t.Context(), b, nil).Conflicts)
			require.Equal(r, trees[i], b.files())
		}
		for i := range ids {
			require.Empty(r, b.redo().Conflicts)
			require.Equal(r, trees[i+1], b.files())
		}
	})
}

func TestRedoBringsBackEveryByteOfTheUsersWhateverUndoDid(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t, map[string]string{"a": five, "b": five, "d/e": five})
		for range 3 {
			b.command("turn", b.mischief(r))
			if rapid.Bool().Draw(r, "the user acts too") {
				b.mischief(r)()
			}
		}
		mine := b.files()
		var overwrite []thread.FileRef
		for _, conflict := range b.undo().Conflicts {
			overwrite = append(overwrite, thread.FileRef{EnvironmentID: conflict.EnvironmentID, URI: conflict.URI})
		}
		b.undo(overwrite...)
		undone := b.files()
		if !maps.Equal(mine, undone) {
			b.redo()
		}
		redone := b.files()
		// A redo also brings back a change that the user had taken back by hand, so that undo had nothing to do.
		for _, name := range slices.Concat(slices.Collect(maps.Keys(mine)), slices.Collect(maps.Keys(undone))) {
			if undone[name] != mine[name] {
				require.Equal(r, mine[name], redone[name], name)
			}
		}
	})
}

func TestUndoAndRedoMergeRoundTheUsersLinesAndMode(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.edit("*** Update File: f\n-1\n+agent\n")
	b.write("f", "agent\n2\nuser\n4\n5\n")
	require.NoError(t, os.Chmod(b.dir+"/f", 0o600))
	b.undo()
	assert.Equal(t, "600 1\n2\nuser\n4\n5\n", b.files()["f"])
	b.write("f", "1\n2\nuser\n4\nagain\n")
	assert.Equal(t, "Restored f on local.", b.redo().Summary)
	assert.Equal(t, "600 agent\n2\nuser\n4\nagain\n", b.files()["f"])
	_, err := NewLedger(b.store).NextToRedo()
	assert.ErrorContains(t, err, "no undo to redo")
}

func TestAnOverwriteIsRedone(t *testing.T) {
	b := newBench(t, map[string]string{"f": five, "moved": five, "spared": five})
	b.edit("*** Update File: f\n-1\n+agent\n*** Update File: moved\n*** Move to: g\n*** Add File: new\n*** Update File: spared\n-1\n+agent\n")
	for _, name := range []string{"f", "moved", "new", "spared"} {
		b.write(name, "my "+name)
	}
	mine := b.files()
	require.Len(t, b.undo().Conflicts, 4)

	assert.Len(t, b.undo(b.ref("f"), b.ref("g"), b.ref("new")).Conflicts, 1)
	assert.Equal(t, map[string]string{"f": "644 " + five, "moved": "644 " + five, "spared": mine["spared"]}, b.files())
	assert.Empty(t, b.redo().Conflicts)
	assert.Equal(t, mine, b.files())
}

func TestRedoLeavesAHunkThatWasRevertedByItself(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.edit("*** Update File: f\n-1\n+a\n@@\n-5\n+z\n")
	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{1}, thread.Reverted))
	b.undo()
	b.redo()
	assert.Equal(t, "644 1\n2\n3\n4\nz\n", b.files()["f"])
}

func TestReviewNamesModesBinaryFilesAndGaps(t *testing.T) {
	b := newBench(t, map[string]string{"blob": "\x00\x01\n1", "run": five})
	b.command("turn", func() {
		b.write("blob", "\x00\x01\n2")
		b.write("run", five+"6\n")
		require.NoError(t, os.Chmod(b.dir+"/run", 0o755))
	})
	gap := thread.Gap{EnvironmentID: "local", URI: b.ref("big").URI, Path: "big", Reason: "it is too large"}
	require.NoError(t, NewLedger(b.store).RecordCheckpoint("turn", b.origin, Checkpoint{Gaps: []thread.Gap{gap, gap}}))

	review := b.review()
	assert.Equal(t, []thread.Gap{gap}, review.Gaps)
	blob, run := review.Changes[0], review.Changes[1]
	assert.Equal(t, []any{true, "", "@@ -0,0 +0,0 @@ binary file\n"}, []any{blob.Binary, blob.After, blob.Hunks[0].Diff})
	assert.Equal(t, []string{"644", "755", "@@ -0,0 +0,0 @@ mode 644 to 755\n"}, []string{run.OldMode, run.NewMode, run.Hunks[0].Diff})

	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{run.Hunks[0].ID}, thread.Reverted))
	assert.Equal(t, "644 "+five+"6\n", b.files()["run"])
	assert.Equal(t, "Reverted blob on local, run on local.\nNot covered, because it is too large: big on local.", b.undo().Summary)
}

func TestAFolderOfManyFilesThatBecameAFileComesBackAndGoesAgain(t *testing.T) {
	files := map[string]string{}
	for i := range 1100 {
		files[fmt.Sprintf("d/%d/%d", i%3, i)] = "same"
	}
	b := newBench(t, files)
	before := testrig.Tree(t, b.dir)
	b.command("turn", func() {
		require.NoError(t, os.RemoveAll(b.dir+"/d"))
		b.write("d", "a file")
	})
	assert.Len(t, b.undo().Reverted, 1101)
	assert.Equal(t, before, testrig.Tree(t, b.dir))
	assert.Empty(t, b.redo().Conflicts)
	assert.Equal(t, map[string]string{"d": "644 a file"}, testrig.Tree(t, b.dir))
}

func TestTheWholeThreadLeavesOutWhatWasUndoneAndWhatTheUserDid(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("first", func() { b.write("f", "a\n2\n3\n4\n5\n") })
	b.command("turn", func() { b.write("undone", "x") })
	b.undo()
	b.write("f", "a\n2\nuser\n4\n5\n")
	b.command("last", func() { b.write("f", "a\n2\nuser\n4\nz\n") })

	whole, err := NewLedger(b.store).WholeThread(t.Context(), b, false)
	require.NoError(t, err)
	review, err := whole.Review(t.Context(), b)
	require.NoError(t, err)
	require.Len(t, review.Changes, 1)
	assert.Equal(t, []string{"1\n2\nuser\n4\n5\n", "a\n2\nuser\n4\nz\n"}, []string{review.Changes[0].Before, review.Changes[0].After})
}

func TestAHundredEditsOfALargeFileStoreLittle(t *testing.T) {
	lines := make([]string, 40_000)
	for i := range lines {
		lines[i] = fmt.Sprintf("%049d\n", i)
	}
	version := func() *machine.Content { return &machine.Content{Data: []byte(strings.Join(lines, "")), Mode: 0o644} }
	b := newBench(t, nil)
	ledger, path := NewLedger(b.store), b.ref("f").URI
	var edit patch.Edit
	for i := range 100 {
		if i%10 == 0 {
			lines[39_000-i] = "the user's\n"
		}
		edit = patch.Edit{OldPath: path, NewPath: path, Before: version()}
		lines[i*300] = "the agent's\n"
		edit.After = version()
		require.NoError(t, ledger.RecordCheckpoint(map[bool]string{true: "turn", false: fmt.Sprint(i)}[i == 99], b.origin, checkpointOf(edit)))
	}
	t.Log("stored", stored(b.store))
	assert.Less(t, stored(b.store), int64(5<<20))

	// The last turn needs the versions that its own are deltas of.
	require.NoError(t, ledger.Trim(0, func() []string { return []string{b.store} }))
	assert.Less(t, stored(b.store), int64(3<<20))
	b.write("f", string(edit.After.Data))
	b.undo()
	assert.Equal(t, edit.Before.Sum(), (&machine.Content{Data: []byte(testrig.ReadFile(t, b.dir+"/f"))}).Sum())
}

func TestTheOldestCheckpointsOfAllThreadsGoFirst(t *testing.T) {
	old, recent := newBench(t, nil), newBench(t, nil)
	old.command("turn", func() { old.write("f", "oldest") })
	recent.command("turn", func() { recent.write("f", "middle") })
	old.command("newer", func() { old.write("g", "newer") })
	ledger := NewLedger(recent.store)
	require.NoError(t, ledger.RecordCheckpoint("last", recent.origin, checkpointOf(patch.Edit{NewPath: recent.ref("g").URI, After: &machine.Content{Data: []byte("last")}})))

	require.NoError(t, ledger.Trim(3*onDisk(1), func() []string { return []string{recent.store, old.store} }))

	assert.Equal(t, 3*onDisk(1), stored(old.store, recent.store))
	assert.Equal(t, "Nothing was reverted.\nNot covered, because "+errExpired.Error()+": f on local.", old.undo().Summary)
	assert.FileExists(t, old.dir+"/f")
	assert.Equal(t, "Reverted f on local.\nRemoved as new: f on local. If one was your only copy of something, redo brings it back.", recent.undo().Summary)
}

func TestADeltaRestoresEveryByte(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune("ab\n\r\x00")))
	rapid.Check(t, func(r *rapid.T) {
		base, data := []byte(text.Draw(r, "base")), text.Draw(r, "data")
		delta, _ := patch.Delta(base, []byte(data))
		got, ok := patch.ApplyDelta(base, delta)
		require.True(r, ok)
		require.Equal(r, data, string(got))
		_, ok = patch.ApplyDelta(base, delta[:len(delta)-1])
		require.False(r, ok)
	})
}

func TestHalfACheckpointOnlyBringsFilesBack(t *testing.T) {
	for _, whole := range []bool{false, true} {
		b := newBench(t, map[string]string{"moved": "edited"})
		part := checkpointOf(
			patch.Edit{NewPath: b.ref("moved").URI, After: &machine.Content{Data: []byte("edited"), Mode: 0o644}},
			patch.Edit{OldPath: b.ref("removed").URI, Before: &machine.Content{Data: []byte("old"), Mode: 0o644}},
		)
		part.PartOf = "c"
		require.NoError(t, NewLedger(b.store).RecordCheckpoint("turn", b.origin, part))
		want := map[string]string{"moved": "644 edited", "removed": "644 old"}
		if whole {
			require.NoError(t, NewLedger(b.store).RecordCheckpoint("turn", b.origin, Checkpoint{Completes: "c"}))
			delete(want, "moved")
		}
		b.undo()
		assert.Equal(t, want, b.files())
	}
}

// testdata/format2 is undo data as commit 3b218da wrote it, but for the name of its workspace. Its first
// turn changed f and its mode, removed d, and added new/deep/g and a file in doubt. Its second was undone.
func TestUndoDataOfFormatTwoIsRedoneAndUndone(t *testing.T) {
	b := newBench(t, map[string]string{"f": five + "6\n", "new/deep/g": "g\n", "doubted": "mine\n"})
	require.NoError(t, os.Chmod(b.dir+"/f", 0o755))
	require.NoError(t, os.CopyFS(b.store, os.DirFS("testdata/format2")))
	log := filepath.Join(b.store, logFile)
	testrig.WriteFile(t, log, strings.ReplaceAll(testrig.ReadFile(t, log), "file:///workspace", b.origin.Cwd.URI()))

	assert.Equal(t, "Restored later/h on local.", b.redo().Summary)
	_, through, err := NewLedger(b.store).UndoAll(t.Context(), b, []string{"first", "turn"})
	require.NoError(t, err)
	assert.True(t, through)
	assert.Equal(t, map[string]string{"f": "644 " + five, "d/gone": "644 gone\n", "doubted": "644 mine\n"}, testrig.Tree(t, b.dir))
}
