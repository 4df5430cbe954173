package tree

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// crash leaves the index's files as a kill would, and starts another.
func (r *rig) crash() {
	r.index.Abandon()
	r.index.Close()
	r.index = r.newIndex(r.index.walkOnly)
}

func (r *rig) recovered() machine.Checkpoint {
	checkpoint, err := r.index.Recover(r.Context(), "a", r.turn)
	require.NoError(r, err)
	require.NotNil(r, checkpoint)
	return *checkpoint
}

func TestRandomChangesAreRecoveredAfterACrash(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		v := vandal{rand.New(rand.NewPCG(1, 0)), string(r.dir)}
		v.acts(60)
		r.sh("git init -q;" + commit)
		for range 15 {
			for range 3 {
				v.acts(4)
				c := r.begin()
				v.acts(4)
				c.Checkpoint()
			}
			v.acts(4)
			before := r.snapshot(r.dir)
			r.begin()
			v.acts(8)
			r.crash()
			checkpoint := r.recovered()
			require.Empty(t, checkpoint.Gaps)
			require.Equal(t, r.snapshot(r.dir), r.replay(before, checkpoint))
		}
	})
}

func TestARecoveryNamesWhatItCannotOrMayNotGive(t *testing.T) {
	r := newRig(t, false)
	r.profile = sandbox.Profile{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/key"}}
	r.sh("git init -q; echo 1 >packed; echo 2 >untouched;" + commit + "echo k >key; echo precious >damaged; echo 3 >copied")
	r.begin()
	r.sh("rm -rf .git packed key damaged copied; cd " + r.index.holding.dir + "; LC_ALL=C perl -pi -e s/precious/previous/ store")
	r.crash()
	assert.Equal(t, []string{
		"copied: 3 > -", ".git? it belongs to version control", "damaged? the copy of it could not be read",
		"key? the sandbox hides it", "packed? the copy of it could not be read",
	}, r.describe(r.recovered()))

	other, err := r.index.Recover(t.Context(), "a", "another turn")
	require.NoError(t, err)
	assert.Nil(t, other)
}

func TestARecoveryOutlastsTheTidyingOfTheStoreAndTheJournal(t *testing.T) {
	r := newRig(t, false)
	r.sh("echo 1 >a; head -c 100000 /dev/urandom >big")
	r.run("rm big")
	r.index.roots[r.dir].journal.size += 2 * journalSlack
	r.begin()
	assert.Less(t, r.index.roots[r.dir].journal.size, int64(journalSlack))
	r.sh("echo 2 >a")
	for range 2 {
		_, err := r.index.Checkpoint(t.Context(), "a", false)
		require.NoError(t, err)
		r.index.store.full, r.index.store.tidied = true, time.Time{}
	}
	assert.Less(t, r.index.store.size, int64(1000))
	r.crash()
	assert.Equal(t, []string{"a: 1 > 2"}, r.describe(r.recovered()))
}

func TestANewTurnDoesNotInheritWhatADeadClientLeftWatched(t *testing.T) {
	r := newRig(t, false)
	r.begin()
	r.sh("echo mine >users")
	r.turn = "next"
	assert.Equal(t, []string{"agents: - > 1"}, r.run("echo 1 >agents"))
}

func TestWhatCrashesLeaveBehindIsBounded(t *testing.T) {
	r := newRig(t, false)
	var dirs []string
	for range maxLeftBehind + 2 {
		r.begin()
		dirs = append(dirs, r.index.holding.dir)
		r.crash()
	}
	r.begin()
	r.index.building.Wait()
	held := r.index.holding.all
	require.Len(t, held(), maxLeftBehind+1)

	idle, expired := dirs[len(dirs)-1], dirs[len(dirs)-2]
	require.NoError(t, os.Remove(filepath.Join(idle, neededName)))
	r.sh("touch -t 200001010000 " + expired + "/* " + r.index.holding.dir + "/*")
	r.index.holding.sweep()
	assert.Len(t, held(), maxLeftBehind-1)
	assert.NotContains(t, held(), idle)
	assert.NotContains(t, held(), expired)
	assert.Contains(t, held(), r.index.holding.dir)
}
