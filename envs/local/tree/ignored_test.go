package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// glance scans in the middle of a command.
func (r *rig) glance() {
	_, err := r.index.Ignored(r.Context(), r.dir, nil)
	require.NoError(r, err)
}

func TestWhatWasCoveredWhenACommandBeganStaysSo(t *testing.T) {
	const tracked = "git init -q; mkdir out; echo out >.gitignore; echo 1 >out/a; git add -f out; echo 2 >out/a"
	for name, test := range map[string]struct{ setUp, ignore, change, next string }{
		"a large file":       {"seq 300000 >a", "echo a >.gitignore", "seq 300001 >a", "echo >>a"},
		"a removed file":     {"seq 300000 >a", "echo a >.gitignore", "rm a", ""},
		"a folder":           {"mkdir -p d/e; echo 1 >d/e/a", "echo d >.gitignore", "echo 2 >d/e/a", "rm -r d"},
		"no longer tracked":  {tracked, "git rm -qf --cached out/a", "echo 3 >out/a", "rm -r out"},
		"its folder is left": {tracked + "; echo 1 >out/b; git add -f out/b", "git rm -qf --cached out/a", "echo 3 >out/a", "echo 44 >out/a"},
	} {
		for way, between := range map[string]func(*rig){"at once": func(*rig) {}, "in two scans": (*rig).glance} {
			t.Run(name+", "+way, func(t *testing.T) {
				bothWays(t, func(t *testing.T, r *rig) {
					r.sh(test.setUp)
					before := r.snapshot(r.dir)
					c := r.begin()
					r.sh(test.ignore)
					between(r)
					r.sh(test.change)
					checkpoint := c.Checkpoint()
					assert.Empty(t, checkpoint.Gaps)
					assert.Equal(t, r.snapshot(r.dir), r.replay(before, checkpoint))

					if test.next != "" {
						next := r.run(test.next)
						require.Len(t, next, 1)
						assert.Contains(t, next[0], "? git ignores it")
					}
				})
			})
		}
	}
}

func TestChangesInAFolderThatComesIntoViewAreNamed(t *testing.T) {
	const unseen = "? it was not covered when the command began"
	for script, want := range map[string][]string{
		"mv gen src":                              {"gen -> src"},
		"mv gen src; echo 2 >>src/a":              {"gen -> src", "src/a" + unseen},
		"mv gen src; sed -i s/1/2/ src/deep/b":    {"gen -> src", "src/deep" + unseen, "src/deep/b" + unseen},
		"rm .gitignore":                           {".gitignore: /gen > -"},
		"rm .gitignore; echo 2 >gen/deep/b":       {".gitignore: /gen > -", "gen/deep/b" + unseen},
		"rm .gitignore gen/deep/b; echo 2 >gen/a": {".gitignore: /gen > -", "gen/a" + unseen, "gen/deep" + unseen},
	} {
		t.Run(script, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.sh("echo /gen >.gitignore; mkdir -p gen/deep; echo 1 >gen/a; echo 1 >gen/same; echo 1 >gen/deep/b")
				r.age()
				assert.Equal(t, want, r.run(script))
			})
		})
	}
}
