package envs_test

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

// lookAt returns the text of a file, as a Lookout has it.
func lookAt(t *testing.T, lookout envs.Lookout, path machine.Path) string {
	t.Helper()
	files, err := lookout.Read(testrig.Context(t), []machine.Path{path.Dir(), path}, 100, sandbox.Unconfined())
	require.NoError(t, err)
	return string(files[1].Data)
}

func TestALookoutSeesWhatACommandOrCommitHasDoneAtOnce(t *testing.T) {
	eachEnvironment(t, func(t *testing.T, env envs.Environment) {
		cmd, lookout := script(t, "echo old >a"), env.Lookout()
		assert.Empty(t, lookAt(t, lookout, cmd.Cwd.Resolve("a")))

		startWatched(t, env, cmd).awaitExit()
		assert.Equal(t, "old\n", lookAt(t, lookout, cmd.Cwd.Resolve("a")))

		require.NoError(t, applyPatch(testrig.Context(t), env, cmd.Cwd, "*** Begin Patch\n*** Update File: a\n-old\n+new\n*** End Patch"))
		assert.Equal(t, "new\n", lookAt(t, lookout, cmd.Cwd.Resolve("a")))
	})
}

func TestALookoutSeesNewSecretsWhoeverWritesThem(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		cmd, lookout := script(t, "echo API_KEY=from-the-command >.env"), env.Lookout()
		secrets := func() (texts map[string]bool) {
			found, err := lookout.Secrets(testrig.Context(t), envs.SecretSearch{Roots: []machine.Path{cmd.Cwd}, Folders: envs.QuickSearch}, sandbox.Unconfined())
			require.NoError(t, err)
			return textsOf(found)
		}
		assert.False(t, secrets()["from-the-command"])

		startWatched(t, env, cmd).awaitExit()
		assert.True(t, secrets()["from-the-command"])

		testrig.WriteFile(t, string(cmd.Cwd.Resolve(".env")), "API_KEY=from-the-user\n")
		testrig.Eventually(t, "the lookout has noticed", func() bool { return secrets()["from-the-user"] })
	})
}

func textsOf(values []secret.Value) map[string]bool {
	texts := map[string]bool{}
	for _, value := range values {
		texts[value.Text] = true
	}
	return texts
}

func TestARepeatedQuestionTakesNoRoundTripWhileItsAnswerHolds(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	wire := newWire(tapped(listen(t, execserver.Options{}), func([]byte) { requests.Add(1) }))
	env, cmd := wire.connect(t), script(t, "mkdir other; echo >other/file")
	path, lookout := cmd.Cwd.Resolve("a"), env.Lookout()
	testrig.WriteFile(t, string(path), "first")
	asks := func(want string) bool {
		before := requests.Load()
		assert.Equal(t, want, lookAt(t, lookout, path))
		return requests.Load() > before
	}
	assert.True(t, asks("first"))
	startWatched(t, env, cmd).awaitExit()
	assert.False(t, asks("first"), "the command changed other files")

	assert.False(t, lookout.Unchanged(), "it has not looked for secrets")
	lookout.Forget()
	assert.True(t, asks("first"))

	const standing = 16 // the limit of a connection
	for i := range standing - 1 {
		lookAt(t, env.Lookout(), cmd.Cwd.Resolve(strconv.Itoa(i)))
	}
	assert.False(t, asks("first"))
	lookAt(t, env.Lookout(), cmd.Cwd.Resolve("one too many"))
	assert.True(t, asks("first"))

	wire.cut()
	wire.await(t, thread.Reconnecting)
	testrig.WriteFile(t, string(path), "second")
	assert.True(t, asks("second"), "nobody watched while the link was down")
}
