package tree

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func (r *rig) checkpoint(stop bool) []string {
	checkpoint, err := r.index.Checkpoint(r.Context(), "a", stop)
	require.NoError(r, err)
	return r.describe(checkpoint)
}

func TestOnlyWhatHappensWhileWatchedCounts(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		server := r.begin()
		r.sh("echo 1 >a")
		assert.Equal(t, []string{"a: - > 1"}, r.checkpoint(false))
		r.sh("echo 2 >a")
		assert.Equal(t, []string{"a: 1 > 2"}, r.checkpoint(true))

		r.sh("echo user >a")
		assert.Equal(t, []string{"a: user > 3"}, r.run("echo 3 >a"))
		r.sh("echo user >a")
		assert.Empty(t, r.checkpoint(false), "another command does not resume the first")

		require.NoError(t, r.index.Watch(t.Context(), machine.Watch{Owner: "a", Roots: []machine.Path{r.dir}}, r.profile))
		r.sh("echo 4 >a")
		assert.Equal(t, []string{"a: user > 4"}, r.checkpoint(true))
		r.sh("echo user >a")
		assert.Empty(t, server.Checkpoint())
	})
}

func TestASaveIsNoCommandsChange(t *testing.T) {
	for name, test := range map[string]struct {
		beforeNotice, afterNotice string
		want                      []string
	}{
		"alone":                     {"echo saved >a; echo 1 >b", "", []string{"b: - > 1"}},
		"with other line ends":      {`printf '\357\273\277saved\r\n' >a`, "", nil},
		"changed later":             {"echo saved >a", "echo 2 >a", []string{"a: saved > 2"}},
		"changed before the notice": {"echo saved >a; echo 2 >a", "", []string{"a: saved > 2"}},
		"removed before the notice": {"echo saved >a; rm a", "", []string{"a: saved > -"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			r.sh("git init -q; echo 1 >a;" + commit)
			c := r.begin()
			r.sh(test.beforeNotice)
			r.index.Disown(t.Context(), r.dir+"/a", []byte("saved\n"))
			r.sh(test.afterNotice)
			assert.Equal(t, test.want, r.describe(c.Checkpoint()))
		})
	}
}

func TestACommitSplitsACommandsChange(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		c := r.begin()
		r.sh("echo 1 >a")
		require.NoError(t, Exempt([]machine.Path{r.dir + "/a"}, func() error {
			r.sh("echo 1 >b") // the command, meanwhile
			return os.WriteFile(string(r.dir+"/a"), []byte("patched"), 0)
		}))
		r.sh("echo 2 >a")
		assert.Equal(t, []string{"a: - > 1", "a: patched > 2", "b: - > 1"}, r.describe(c.Checkpoint()))
	})
}

func TestOverlapWithAnotherOwnerIsContested(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir sub")
	for name, rival := range map[string]*Index{"this index": r.index, "another process's": r.newIndex(false)} {
		c := r.begin()
		other, err := rival.Begin(t.Context(), machine.Watch{Owner: "b", Roots: []machine.Path{r.dir + "/sub"}}, r.profile)
		require.NoError(t, err)
		r.sh("echo 1 >a; echo 1 >sub/a")
		assert.Equal(t, []string{"sub/a: - > 1 (contested)"}, r.describe(other.Checkpoint()), name)
		assert.Equal(t, []string{"a: - > 1", "sub/a: - > 1 (contested)"}, r.describe(c.Checkpoint()), name)
		assert.Equal(t, []string{"a: 1 > -", "sub/a: 1 > -"}, r.run("rm a sub/a"), name)
	}
}

func TestNestedRootsReportAChangeOnce(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir sub")
	c, err := r.index.Begin(t.Context(), machine.Watch{Owner: "a", Roots: []machine.Path{r.dir, r.dir + "/sub"}}, r.profile)
	require.NoError(t, err)
	r.sh("echo 1 >sub/a")
	assert.Equal(t, []string{"sub/a: - > 1"}, r.describe(c.Checkpoint()))
}

func TestAnotherProcesssCommitIsContested(t *testing.T) {
	r := newRig(t, false)
	r.newIndex(false)     // the one that commits, which has run no command
	inUse.remove(r.index) // as if it were in a process of its own
	c := r.begin()
	require.NoError(t, Exempt([]machine.Path{r.dir + "/a"}, func() error {
		return os.WriteFile(string(r.dir+"/a"), []byte("patched"), 0o600)
	}))
	r.sh("echo 1 >b")
	assert.Equal(t, []string{"a: - > patched (contested)", "b: - > 1"}, r.describe(c.Checkpoint()))
	assert.Equal(t, []string{"a: patched > 2"}, r.run("echo 2 >a"))
}

func TestAWatchHidesWhatAnUnconfinedCommandCanRead(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir priv; echo 1 >priv/k")
	hidden := machine.Hidden{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/priv"}}
	c, err := r.index.Begin(t.Context(), machine.Watch{Owner: "a", Roots: []machine.Path{r.dir}, Hidden: hidden}, sandbox.Unconfined())
	require.NoError(t, err)
	r.sh("echo 2 >priv/k; echo 1 >a")
	assert.Equal(t, []string{"a: - > 1", "priv/k? the sandbox hides it"}, r.describe(c.Checkpoint()))
}
