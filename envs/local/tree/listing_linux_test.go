package tree

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func TestASearchSkipsOnlyFoldersWithoutAMatch(t *testing.T) {
	r := newRig(t, false)
	r.sh(`echo ignored >.gitignore; mkdir -p none/deep some/deep some/other secrets/in above/ignored pipe/x fold
		touch none/deep/f some/deep/a.PEM secrets/in/f above/ignored/b.pem fold/Key; mkfifo pipe/c.pem; ln -s secrets link`)
	r.begin().End()
	r.sh("mkdir -p new/secrets; touch new/secrets/d.pem")
	for _, pattern := range []string{"*.pem", "secrets/**", "secrets/in/f", "link/in", "key", "?.p*m", "{a,b}.pem", "*"} {
		profile := sandbox.Profile{DenyRead: []string{string(r.dir) + "/**/" + pattern}}
		want, err := profile.Layout(nil)
		require.NoError(t, err)
		got, err := profile.Using(r.index).Layout(nil)
		require.NoError(t, err)
		assert.Equal(t, want, got, pattern)
	}
	barren := r.index.Barren(r.dir, func(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".pem") })
	assert.Equal(t, map[machine.Path]bool{
		r.dir: false, r.dir + "/none": true, r.dir + "/some/other": true, r.dir + "/secrets": true, r.dir + "/pipe/x": true, r.dir + "/fold": true,
	}, barren)
}

func TestAMountIsNoticed(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir d")
	r.run("true")
	if unix.Mount("tmpfs", string(r.dir+"/d"), "tmpfs", 0, "") != nil {
		t.Skip("this user cannot mount")
	}
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(string(r.dir+"/d"), unix.MNT_DETACH)) })
	assert.Equal(t, []string{"d/a: - > 1"}, r.run("echo 1 >d/a"))
}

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
