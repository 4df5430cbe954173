package envs_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

const owner = "a thread"

// inWatchedFolder is a script whose folder holds files, and is watched.
func inWatchedFolder(t *testing.T, text string, files map[string]string) machine.Command {
	cmd := script(t, text)
	cmd.Cwd = machine.Path(testrig.Dir(t, files))
	cmd.Watch = &machine.Watch{Owner: owner, Roots: []machine.Path{cmd.Cwd}}
	return withStdin(cmd)
}

func changedNames(checkpoint machine.Checkpoint) (names []string) {
	for _, change := range checkpoint.Changes {
		names = append(names, change.Path.Base())
	}
	return names
}

func TestContractAnExitHasItsChangesOrNamesAGap(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd := inWatchedFolder(t, "rm f", map[string]string{"f": "old"})
		p := startWatched(t, env, cmd)
		p.requireResult("", 0)

		checkpoint := p.exit.Checkpoint
		if _, foreign := foreignEnvironments[t.Name()[strings.LastIndex(t.Name(), "/")+1:]]; foreign {
			require.Len(t, checkpoint.Gaps, 1)
			assert.Equal(t, cmd.Cwd, checkpoint.Gaps[0].Path)
			return
		}
		require.Equal(t, []string{"f"}, changedNames(checkpoint))
		assert.Equal(t, "old", string(checkpoint.Changes[0].Before.Data))
		assert.Nil(t, checkpoint.Changes[0].After)
	})
}

func TestContractARunningCommandIsWatchedUntilTheStop(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		ctx := testrig.Context(t)
		cmd := inWatchedFolder(t, "touch first; echo one; read x; touch unwatched; echo two; read x; touch last", nil)
		p := startWatched(t, env, cmd)
		p.expect("one")
		checkpoint, err := env.Tree().Checkpoint(ctx, owner, true)
		require.NoError(t, err)
		assert.Equal(t, []string{"first"}, changedNames(checkpoint))

		p.send("\n")
		p.expect("two")
		require.NoError(t, env.Tree().Watch(ctx, *cmd.Watch, sandbox.Unconfined()))
		require.NoError(t, os.WriteFile(string(cmd.Cwd.Resolve("saved")), []byte("mine"), 0o644))
		env.Tree().Disown(ctx, cmd.Cwd.Resolve("saved"), []byte("mine"))
		p.send("\n")
		p.awaitExit()
		assert.Equal(t, []string{"last"}, changedNames(p.exit.Checkpoint))
	})
}

func TestContractVersionsThatExceedAMessageAreFetched(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		p := startWatched(t, env, inWatchedFolder(t, "for f in 1 2 3 4 5; do yes $f | head -c 11000000 > $f; done", nil))
		p.awaitExit()
		var sums []machine.Sum
		for _, change := range p.exit.Checkpoint.Changes {
			sums = append(sums, change.After.Sum)
		}
		require.Len(t, sums, 5)

		versions, err := env.Tree().Versions(testrig.Context(t), owner, sums)
		require.NoError(t, err)
		for i, sum := range sums {
			assert.Equal(t, sum, (&machine.Content{Data: versions[i]}).Sum())
		}
	})
}

func TestContractTheTreeFindsFilesAndNamesItsGaps(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		ctx := testrig.Context(t)
		root := machine.Path(testrig.Dir(t, map[string]string{".gitignore": "data/\n", "data/db": "rows", "src/main.go": ""}))
		env.Tree().Prepare(ctx, []machine.Path{root}, machine.Hidden{})

		found, err := env.Tree().Find(ctx, root, "smain", 5, sandbox.Unconfined())
		require.NoError(t, err)
		assert.Equal(t, []machine.Path{root.Resolve("src/main.go")}, found)
		paths := []machine.Path{root.Resolve("data/db"), root.Resolve("data/missing"), root.Resolve("src/main.go")}
		gaps, err := env.Tree().Gaps(ctx, []machine.Path{root}, paths, sandbox.Unconfined())
		require.NoError(t, err)
		require.Len(t, gaps, 1)
		assert.Equal(t, paths[0], gaps[0].Path)
	})
}

func TestACheckpointSurvivesABrokenLink(t *testing.T) {
	t.Parallel()
	link := newWire(listen(t, execserver.Options{Linger: time.Minute}))
	env := link.connect(t)
	link.cutAt("process/exited")
	p := startWatched(t, env, inWatchedFolder(t, "rm f", map[string]string{"f": "old"}))
	p.requireResult("", 0)

	require.Equal(t, []string{"f"}, changedNames(p.exit.Checkpoint))
	assert.Equal(t, "old", string(p.exit.Checkpoint.Changes[0].Before.Data))
}
