//go:build caseless

package envs_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestCaselessCopyRefusesNamesThatDifferOnlyInCase(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.CaselessDir(t)
		for _, files := range []map[string]string{{"name": "1", "NAME": "2"}, {"src/a": "1", "SRC/b": "2"}} {
			require.ErrorContains(t, tryCopy(t, endAt(env, testrig.Dir(t, files)), endAt(env, dir+"/new")), "differs from it only in case")
			assert.Len(t, picture(t, dir), 1)
		}
	})
}

// The per-file fallback is left out: FUSE remembers the other spelling for a second, and fails its write.
func TestCaselessRenames(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.CaselessDir(t)
		testrig.WriteFile(t, dir+"/src/name", "1\n")
		for _, step := range []struct{ patch, refusal, name, text string }{
			{"*** Update File: src/name\n*** Move to: src/Name\n", "", "Name", "1\n"},
			{"*** Update File: src/Name\n*** Move to: src/NAME\n-1\n+2\n", "", "NAME", "2\n"},
			{"*** Delete File: src/NAME\n*** Add File: src/name\n+3\n", "", "name", "3\n"},
			{"*** Update File: src/name\n+4\n*** Update File: src/NAME\n+5\n", "", "name", "3\n4\n5\n"},
			{"*** Update File: src/name\n+6\n*** Add File: src/NAME\n+7\n", "exists already", "name", "3\n4\n5\n"},
			{"*** Update File: src/name\n*** Move to: SRC/name\n", "rename the folder with a command", "name", "3\n4\n5\n"},
		} {
			err := applyPatch(testrig.Context(t), env, machine.Path(dir), "*** Begin Patch\n"+step.patch+"*** End Patch")
			if step.refusal == "" {
				require.NoError(t, err, step.patch)
			} else {
				require.ErrorContains(t, err, step.refusal, step.patch)
			}
			entries, err := os.ReadDir(dir + "/src")
			require.NoError(t, err)
			require.Len(t, entries, 1, step.patch)
			assert.Equal(t, []string{step.name, step.text}, []string{entries[0].Name(), testrig.ReadFile(t, dir+"/src/"+step.name)}, step.patch)
		}
	})
}
