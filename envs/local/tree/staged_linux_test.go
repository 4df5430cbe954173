package tree

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestGitsIndexSparesAReadOnlyWhereTheBlobIsSurelyTheFile(t *testing.T) {
	const filter = "git config filter.f.clean 'tr 1 2';"
	for name, test := range map[string]struct {
		before, after, root string
		spared              bool
	}{
		"clean":                    {spared: true},
		"index version 4":          {after: "git update-index --index-version 4", spared: true},
		"a root in the repository": {root: "/d", spared: true},
		"harmless attributes":      {before: "echo '* text=auto' >.gitattributes", spared: true},
		"line ends":                {before: `git config core.autocrlf true; printf '1\r\n' >d/a`},
		"a filter":                 {before: filter + "echo 'a filter=f' >.gitattributes"},
		"a filter above the root":  {before: filter + "echo 'a filter=f' >.gitattributes", root: "/d"},
		"a filter in .git":         {before: filter + "echo 'a filter=f' >.git/info/attributes"},
		"a filter of the user's":   {before: filter + "echo 'a filter=f' >~/mine; git config --global core.attributesFile ~/mine"},
		"a filter only in git":     {before: filter + "echo 'a filter=f' >.gitattributes", after: "rm .gitattributes"},
		"the same size and mtime":  {after: "cp -p d/a ~/a; echo 3 >d/a; touch -r ~/a d/a"},
		"racily clean":             {after: "touch -r d/a .git/index"},
		"assumed unchanged":        {after: "git update-index --assume-unchanged d/a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			r.sh("git init -q; mkdir d; echo 1 >d/a\n" + test.before + "\n" + commit + test.after)
			if name != "racily clean" {
				r.sh("touch -d '1 minute' .git/index")
			}
			path := r.dir + "/d/a"
			before := r.snapshot(r.dir + "/d")[path]
			reads, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
			require.NoError(t, err)
			defer unix.Close(reads) //nolint:errcheck // nothing was written through it
			_, err = unix.InotifyAddWatch(reads, string(path), unix.IN_OPEN)
			require.NoError(t, err)

			r.dir = r.dir.Resolve("." + test.root)
			c := r.begin()
			opened, _ := unix.IoctlGetInt(reads, unix.TIOCINQ)
			assert.Equal(t, test.spared, opened == 0)
			r.sh("rm " + string(path))
			assert.Equal(t, before.Sum, c.Checkpoint().Changes[0].Before.Sum)
		})
	}
}
