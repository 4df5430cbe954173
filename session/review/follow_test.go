package review

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func (b *bench) readF() string { return testrig.ReadFile(b.t, b.dir+"/f") }

func (b *bench) whole(undecided bool) []thread.FileChange {
	whole, err := NewLedger(b.store).WholeThread(b.t.Context(), b, undecided)
	require.NoError(b.t, err)
	review, err := whole.Review(b.t.Context(), b)
	require.NoError(b.t, err)
	return review.Changes
}

func (b *bench) resolveUndecided(state thread.HunkState, ids ...int) error {
	whole, err := NewLedger(b.store).WholeThread(b.t.Context(), b, true)
	require.NoError(b.t, err)
	return whole.Resolve(b.t.Context(), b, ids, state, "")
}

func places(change thread.FileChange) (all []string) {
	for _, h := range change.Hunks {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%d+%d %v %s", h.NewStart, h.NewLines, h.LaterLines, h.State)))
	}
	return all
}

func TestAReviewShowsNoneOfTheUsersLinesAsTheAgents(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("turn", func() { b.write("f", "a\n2\n3\n4\nx\ny\nz\n") })
	b.write("f", "mine\na\n2\nthree\n4\nx\nmy y\nz\n")

	change := b.review().Changes[0]
	assert.Equal(t, "mine\n1\n2\nthree\n4\n5\nmy y\n", change.Before)
	assert.Equal(t, []string{"2+1 []", "6+3 [7]"}, places(change))
	assert.Equal(t, []bool{false, true}, []bool{change.Hunks[0].Edited, change.Hunks[1].Edited})
	assert.Equal(t, []int{3, 2, 6}, []int{change.Added, change.Removed, change.Hunks[1].OldStart})
}

func TestAReviewFollowsTheEditorsOwnUndo(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("turn", func() { b.write("f", "a\n2\n4\n5\nz\n") })
	b.write("f", "1\n2\n3\n4\n5\nz\n")
	assert.Equal(t, []string{"1+1 [] reverted", "3+1 [] reverted", "6+1 []"}, places(b.review().Changes[0]))

	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{1}, thread.Kept))
	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{3}, thread.Reverted))
	assert.Equal(t, "a\n2\n3\n4\n5\n", b.readF())

	b.write("f", "a\n2\n3\n4\n5\nz\n")
	changes := b.whole(true)
	assert.Equal(t, []string{"6+1 []"}, places(changes[0]), "the revert was taken back")
	b.undo()
	assert.Equal(t, five, b.readF())
}

func TestARevertThatWasTakenBackOutlastsALaterTurn(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("turn", func() { b.write("f", "a\n2\n3\n4\n5\n") })
	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{1}, thread.Reverted))
	b.write("f", "a\n2\n3\n4\n5\n")
	b.command("later", func() { b.write("f", "a\n2\n3\n4\nz\n") })

	assert.Equal(t, []string{"1+1 []"}, places(b.review().Changes[0]))
	hunks := b.whole(true)[0].Hunks
	require.Len(t, hunks, 2)
	require.NoError(t, b.resolveUndecided(thread.Reverted, hunks[0].ID, hunks[1].ID))
	assert.Equal(t, five, b.readF())

	b.command("again", func() { b.write("f", "a\n2\n3\n4\n5\n") })
	assert.Equal(t, []string{"1+1 [] reverted"}, places(b.review().Changes[0]), "now it is that turn's")
}

func TestWhatWasKeptIsStillKeptAfterAnUndoAndARedo(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("turn", func() { b.write("f", "a\n2\n3\n4\nz\n") })
	require.NoError(t, b.turn().Resolve(t.Context(), b, []int{1}, thread.Kept))
	b.undo()
	b.turn().Redo(t.Context(), b)
	assert.Equal(t, []string{"1+1 [] kept", "5+1 []"}, places(b.review().Changes[0]))
}

func TestHunksOfTheWholeThreadAreResolvedInTheirTurns(t *testing.T) {
	b := newBench(t, map[string]string{"f": five})
	b.command("turn", func() { b.write("f", "a\n2\n3\n4\nz\n"); b.write("new", "one\ntwo\n") })
	b.command("later", func() { b.write("f", "b\n2\n3\n4\nz\n") })
	changes := b.whole(true)
	twice, last, added := changes[0].Hunks[0].ID, changes[0].Hunks[1].ID, changes[1].Hunks[0].ID

	require.NoError(t, b.resolveUndecided(thread.Reverted, twice))
	assert.Equal(t, "1\n2\n3\n4\nz\n", b.readF())
	assert.ErrorContains(t, b.resolveUndecided(thread.Reverted, twice), "no such hunk", "a second click reverts no other")
	require.NoError(t, b.resolveUndecided(thread.Kept, last, added))
	assert.Equal(t, []string{"1+1 [] reverted", "5+1 [] kept"}, places(b.review().Changes[0]))

	b.command("last", func() { b.write("new", "one\n2\n") })
	changes = b.whole(true)
	require.Len(t, changes, 1)
	assert.Equal(t, []string{"2+1 []"}, places(changes[0]), "what was kept is not shown again")
	changes = b.whole(false)
	assert.Equal(t, []string{"5+1 [] kept", "1+2 []"}, slices.Concat(places(changes[0]), places(changes[1])))
}

func TestRevertingAHunkOfTheWholeThreadChangesOnlyItsLines(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		lines := strings.SplitAfter("1\n2\n3\n4\n5\n6\n7\n8\n", "\n")[:8]
		original := slices.Clone(lines)
		b := newBench(t, map[string]string{"f": strings.Join(lines, "")})
		for turn := range 3 {
			for edit := range 2 {
				at := rapid.IntRange(0, len(lines)).Draw(r, "at")
				end := min(len(lines), at+rapid.IntRange(0, 2).Draw(r, "removed"))
				added := []string{fmt.Sprintf("a%d%d\n", turn, edit), fmt.Sprintf("b%d%d\n", turn, edit)}
				lines = slices.Replace(lines, at, end, added[:rapid.IntRange(0, 2).Draw(r, "added")]...)
			}
			b.command(fmt.Sprint("turn", turn), func() { b.write("f", strings.Join(lines, "")) })
		}
		for round := 0; ; round++ {
			changes := b.whole(true)
			if len(changes) == 0 {
				break
			}
			require.Less(r, round, 6, "there were no more edits than that")
			h := rapid.SampledFrom(changes[0].Hunks).Draw(r, "hunk")
			require.Empty(r, h.State)
			old := strings.SplitAfter(changes[0].Before, "\n")[h.OldStart-1:][:h.OldLines]
			lines = slices.Replace(lines, h.NewStart-1, h.NewStart-1+h.NewLines, old...)
			require.NoError(r, b.resolveUndecided(thread.Reverted, h.ID))
			require.Equal(r, strings.Join(lines, ""), b.readF())
		}
		require.Equal(r, original, lines)
	})
}
