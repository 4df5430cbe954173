package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/sandbox"
)

func TestWhatIsNotCoveredIsFollowedThroughAMove(t *testing.T) {
	const setUp = `printf 'deps\n/d/out\n' >.gitignore; mkdir -p d/deps d/out/deep d/.hg; echo 1 >d/out/deep/o; echo 1 >d/deps/x; echo k >d/key
		truncate -s 17M big; touch -t 200001010000 d/deps d/out`
	for script, want := range map[string][]string{
		"mv d e":                          {"d/.hg -> e/.hg", "d/deps -> e/deps", "d/key -> e/key", "d/out -> e/out"},
		"mv big d/":                       {"big -> d/big"},
		"mv d/deps deps; rm deps/x":       {"d/deps -> deps", "d/deps? git ignores it"},
		"rm -r d/deps; mkdir deps":        {"d/deps? git ignores it", "deps? git ignores it"},
		"rm big; truncate -s 17M another": {"another? it is larger than 16 MiB", "big? it is larger than 16 MiB"},
	} {
		t.Run(script, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.profile = sandbox.Profile{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/*/key"}}
				r.sh(setUp + " big")
				r.age()
				assert.ElementsMatch(t, want, r.run(script))
			})
		})
	}
}
