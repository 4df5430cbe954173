package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func TestAHiddenFileIsNotCopied(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		copied := func() bool { return r.sh("grep -rl precious "+r.state+" || true") != "" }
		hiding := machine.Hidden{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/**/key"}}
		r.sh("mkdir d; echo precious >d/key; seq 100 >other")
		r.age()
		r.hidden = hiding
		assert.Equal(t, []string{"d/key? the sandbox hides it"}, r.run("echo precious 2 >d/key"))
		assert.False(t, copied())

		r.hidden = machine.Hidden{} // as for another thread
		assert.Equal(t, []string{"d/key: precious 2 > precious 3"}, r.run("echo precious 3 >d/key"))
		assert.True(t, copied())

		r.hidden = hiding
		r.begin()
		assert.False(t, copied())
	})
}
