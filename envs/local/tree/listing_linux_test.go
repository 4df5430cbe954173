package tree

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

func TestGlobsHideTheSameWithTheIndex(t *testing.T) {
	r := newRig(t, false)
	r.sh(`git init -q; mkdir -p plain upper later renamed pipe linked nested/.hg above/ignored/deep side/.agent-sidecar-x
		echo ignored >.gitignore; mkfifo pipe/.env; touch target; ln -s ../target linked/.env
		touch plain/.env upper/.ENV renamed/a nested/.hg/.env above/ignored/deep/.env side/.agent-sidecar-x/.env`)
	isSure := func(name string) bool {
		var now unix.Stat_t
		require.NoError(t, unix.Stat(string(r.dir.Resolve(name)), &now))
		_, sure := r.index.Listing(r.dir.Resolve(name), &now)
		return sure
	}
	require.Eventually(t, func() bool { // once the folders are no longer brand new
		r.index = r.newIndex(false)
		r.begin().End()
		return isSure("plain") && isSure("upper") && isSure("later") && isSure("renamed") && isSure("above") && isSure("linked")
	}, time.Minute, clockTick)

	r.sh("touch later/.env; mv renamed/a renamed/.env; mkdir new; touch new/.env") // no scan sees this
	layout, err := sandbox.Profile{DenyRead: []string{string(r.dir) + "/**/.env"}}.Using(r.index).Layout(nil)
	require.NoError(t, err)
	var hidden []string
	for _, rule := range layout {
		hidden = append(hidden, rule.Path.RelativeTo(r.dir))
		assert.Equal(t, sandbox.Hidden, rule.Access)
	}
	assert.ElementsMatch(t, []string{
		"plain/.env", "upper/.ENV", "later/.env", "renamed/.env", "new/.env", "pipe/.env", "target",
		"nested/.hg/.env", "above/ignored/deep/.env", "side/.agent-sidecar-x/.env",
	}, hidden)
}
