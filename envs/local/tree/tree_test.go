package tree

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func TestWhatIsCovered(t *testing.T) {
	const ignoredBuild = "mkdir -p build/deep; echo 1 >build/deep/o; echo build/ >.gitignore;"
	for name, test := range map[string]struct {
		setUp, command string
		want           []string
	}{
		"a small ignored file":          {"echo .env >.gitignore; echo 1 >.env", "rm .env", []string{".env: 1 > -"}},
		"a large ignored file":          {"echo '*.db' >.gitignore; truncate -s 2M a.db", "echo >>a.db", []string{"a.db? git ignores it"}},
		"a file that grows too large":   {"echo 1 >a", "truncate -s 17M a", []string{"a: 1 > -", "a? it is larger than 16 MiB"}},
		"a file without any permission": {"echo 1 >a", "chmod 0 a", []string{"a: 1 > -", "a? it cannot be read"}},
		"a large file that shrinks":     {"truncate -s 17M a", "echo 1 >a", []string{"a? it is larger than 16 MiB"}},
		"an untouched gap":              {ignoredBuild + "truncate -s 17M a", "echo 1 >b", []string{"b: - > 1"}},
		"an ignored folder that goes":   {ignoredBuild, "rm -r build", []string{"build? git ignores it"}},
		"an ignored folder's top":       {ignoredBuild + "touch -t 200001010000 build", "echo 1 >build/new", []string{"build? git ignores it"}},
		"a folder ignored from now on": {
			"mkdir d; echo 1 >d/a; echo 1 >d/b", "echo 2 >d/a; echo d >.gitignore", []string{".gitignore: - > d", "d/a: 1 > 2"},
		},
		"a tracked file in an ignored folder": {
			"git init -q;" + ignoredBuild + "git add -f build; echo 1 >build/log", "echo 2 >build/deep/o; echo 22 >build/log",
			[]string{"build/deep/o: 1 > 2", "build/log? git ignores it"},
		},
		"a nested repository has its own rules": {
			"echo out >.gitignore; git init -q in; mkdir in/out in/x; echo x >in/.git/info/exclude", "echo 1 >in/out/a; rm -r in/x",
			[]string{"in/out/a: - > 1", "in/x? git ignores it"},
		},
		"the user's own ignore file": {
			"git init -q; echo x >~/mine; git config --global core.excludesFile '~/mine'", "mkdir x; echo 1 >x/a", []string{"x? git ignores it"},
		},
		"a repository made anew":  {"git init -q", "mv .git ~/old; git init -q", []string{".git? it belongs to version control"}},
		"git's own work":          {"git init -q; echo 1 >a", commit, nil},
		"a touch":                 {"echo 1 >a", "touch a; cp a b; mv b a", nil},
		"a pipe":                  {"mkfifo .gitignore", "mkfifo p", nil},
		"a file's other name":     {"mkdir d e; echo 1 >d/a; ln d/a ~/a", "echo 2 >~/a", []string{"d/a: 1 > 2"}},
		"a name that it gains":    {"mkdir d e; echo 1 >d/a", "ln d/a e/b; echo 2 >e/b", []string{"d/a: 1 > 2", "e/b: - > 2"}},
		"a folder becomes a link": {"mkdir d; echo 1 >d/a; echo secret >~/a; ln -s ~ ~/l", "rm -r d; ln -s ../../ d", []string{"d: - > ../../", "d/a: 1 > -"}},
		"the root is removed":     {"echo 1 >a", `rm -r "$PWD"`, []string{"a: 1 > -"}},
		"the root is replaced":    {"echo 1 >a", `rm -r "$PWD"; mkdir "$PWD"; echo 2 >"$PWD/a"`, []string{"a: 1 > 2"}},
		"the repository is destroyed": {
			"git init -q; echo 1 >a;" + commit, "rm -rf .git *", []string{"a: 1 > -", ".git? it belongs to version control"},
		},
		"loose objects are destroyed": {"git init -q; echo 1 >a; git add a", "git rm -qf a; git gc -q --prune=now", []string{"a: 1 > -"}},
		"converted line ends": {
			`git init -q; git config core.autocrlf true; printf '1\r\n' >a;` + commit, "rm a", []string{"a: 1\r > -"},
		},
		"a filter that keeps the size": {
			"git init -q; git config filter.f.clean 'tr 1 2'; echo 'a filter=f' >.gitattributes; echo 1 >a;" + commit, "rm a", []string{"a: 1 > -"},
		},
		"a filter of which no trace is left": {
			`export GIT_CONFIG_GLOBAL=~/other; git init -q; git config --global filter.f.clean 'tr 1 2'; git config --global core.attributesFile ~/mine
			echo 'a filter=f' >~/mine; echo 1 >a;` + commit + "rm ~/other ~/mine; touch -t 203701010000 .git/index", "rm a", []string{"a: 1 > -"},
		},
		"a new repository": {"true", "git init -q in", []string{"in/.git? it is a new repository, which undo leaves in place"}},
		"a change that git assumes away": {
			"git init -q; echo 1 >a;" + commit + "git update-index --assume-unchanged a; echo 2 >a", "rm a", []string{"a: 2 > -"},
		},
		"a pack that is cut short": {
			"git init -q; echo 1 >a;" + commit, "chmod -R u+w .git; truncate -s 0 .git/objects/pack/*.pack; rm a", []string{"a? the copy of it could not be read"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, r *rig) {
				r.sh(test.setUp)
				assert.Equal(t, test.want, r.run(test.command))
			})
		})
	}
}

func TestWhatGitHasPackedIsNotCopied(t *testing.T) {
	const history = "for i in 1 2 3 4 5; do seq $i 40000 >f$i; done; ln -s f1 link;" + commit
	for name, setUp := range map[string]string{
		"deltas by offset":  "git init -q;" + history,
		"deltas by name":    "git init -q; git config repack.useDeltaBaseOffset false;" + history,
		"SHA-256":           "git init -q --object-format=sha256;" + history,
		"a linked worktree": `root=$PWD; git init -q ~/main; cd ~/main;` + history + `git worktree add -q "$root"`,
		"a shared clone":    `root=$PWD; git init -q ~/main; cd ~/main;` + history + `git clone -qs . "$root"`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, false)
			r.sh(setUp)
			before := r.snapshot(r.dir)
			c := r.begin()
			assert.Zero(t, r.index.store.size)
			r.sh("rm -rf ~/main .git *")
			checkpoint := c.Checkpoint()
			assert.Len(t, checkpoint.Changes, 6)
			assert.Empty(t, r.replay(before, checkpoint))
		})
	}
}

func TestARootInsideARepositoryFollowsItsRules(t *testing.T) {
	r := newRig(t, false)
	r.sh("git init -q; mkdir -p app/out; echo /app/out >.gitignore; echo 1 >app/a;" + commit)
	r.dir += "/app"
	assert.Equal(t, []string{"a: 1 > -", "out? git ignores it"}, r.run("rm -r a out"))
	assert.Zero(t, r.index.store.size)
}

func TestHomeAndTheTopAreNeverIndexed(t *testing.T) {
	r := newRig(t, false)
	t.Setenv("HOME", string(r.dir))
	assert.Equal(t, []string{".? it is or holds a home folder"}, r.run("echo 1 >a"))
	_, err := r.index.Find(t.Context(), r.dir, "a", 1, r.profile)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	r.dir = "/"
	assert.Equal(t, []string{".? it is or holds a home folder"}, r.run("true"))
}

func TestLimitsAreGaps(t *testing.T) {
	r := newRig(t, false)
	r.index.maxEntries = 3
	assert.Equal(t, []string{"a: - > 1", "b: - > 1", "c: - > 1"}, r.run("echo 1 | tee a b c"))
	assert.Equal(t, []string{".? it holds more than a million files"}, r.run("touch d"))

	r = newRig(t, false)
	r.index.store.budget = 200
	long := strings.Repeat("1", 120)
	r.sh("echo " + long + " >a; echo 2 >b")
	const noRoom = "? there was no room for a copy of it"
	assert.Equal(t, []string{"a: " + long + " > 3", "b" + noRoom, "c" + noRoom}, r.run("echo 3 >a; rm b; echo 444 >c"))
}

func TestAnUnreadableFolderIsNeitherRemovedNorNew(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root reads everything")
	}
	bothWays(t, func(t *testing.T, r *rig) {
		r.sh("mkdir d; echo 1 >d/a")
		assert.Equal(t, []string{"d? it cannot be read"}, r.run("chmod 0 d"))
		assert.Equal(t, []string{"d? it cannot be read"}, r.run("chmod 700 d"))
		assert.Equal(t, []string{"d/a: 1 > -"}, r.run("rm d/a"))
	})
}

func TestAHiddenFileIsAGap(t *testing.T) {
	r := newRig(t, false)
	r.profile = sandbox.Profile{DenyRead: []string{sandbox.QuoteGlob(r.dir) + "/**/.env"}}
	r.sh("mkdir d; echo 1 >d/.env; echo 1 >d/env")
	assert.Equal(t, []string{"d/.env? the sandbox hides it"}, r.run("echo 2 >d/.env"))
	found, err := r.index.Find(t.Context(), r.dir, "env", 9, r.profile)
	require.NoError(t, err)
	assert.Equal(t, []machine.Path{r.dir + "/d/env"}, found)
}

func TestNewFoldersAreCounted(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir old")
	c := r.begin()
	r.sh("mkdir -p old/x/y; touch old/a old/x/y/b")
	changes := c.Checkpoint().Changes
	require.Len(t, changes, 2)
	assert.Equal(t, []int{0, 2}, []int{changes[0].NewDirs, changes[1].NewDirs})
}

func TestTheStoreGivesBackRoomAndLeavesNoFile(t *testing.T) {
	r := newRig(t, false)
	r.sh("echo 1 >kept; head -c 5000000 /dev/urandom >big")
	r.run("true")
	r.sh("rm big")
	r.run("true")
	r.index.store.full = true
	assert.Equal(t, []string{"kept: 1 > 2"}, r.run("echo 2 >kept"))
	assert.EqualValues(t, 2*headerSize+4, r.index.store.size)
	r.index.Close()
	assert.Empty(t, r.sh("find "+r.state+" -name 'store*'"))
}

func TestGaps(t *testing.T) {
	r := newRig(t, false)
	r.sh("git init -q; echo out >.gitignore; mkdir -p src app/out; touch src/a app/out/o; truncate -s 17M big; ln -s big link")
	var paths []machine.Path
	for name := range strings.FieldsSeq("src src/a app app/out/o app/out/missing big link .git/HEAD /etc") {
		paths = append(paths, r.dir.Resolve(name))
	}
	gaps, err := r.index.Gaps(t.Context(), []machine.Path{r.dir}, paths, r.profile)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"app? of out in it: git ignores it", "app/out/o? git ignores it", "big? it is larger than 16 MiB",
		"link? it is larger than 16 MiB", ".git/HEAD? it belongs to version control",
	}, r.describe(machine.Checkpoint{Gaps: gaps}))
}

func TestFind(t *testing.T) {
	r := newRig(t, false)
	find := func(query string, limit int) (names []string) {
		paths, err := r.index.Find(t.Context(), r.dir, query, limit, r.profile)
		require.NoError(t, err)
		for _, path := range paths {
			names = append(names, path.RelativeTo(r.dir))
		}
		return names
	}
	r.sh(`echo out >.gitignore; mkdir -p m/a/i/n out node_modules many; touch m/a/i/n/x domain.go Main.go Été out/main node_modules/main
		cd many; seq -f 'file%g' 3000 | xargs touch`)
	assert.Equal(t, []string{"Main.go", "domain.go", "m/a/i/n/x"}, find("main", 9))
	assert.Equal(t, []string{"Été"}, find("été", 9))
	assert.Equal(t, []string{"many/file2999"}, find("file2999", 1))
	assert.Equal(t, []string{"many/file1", "many/file2"}, find("file", 2))
	assert.Equal(t, []string{"Été", "Main.go"}, find("", 2))
	assert.Empty(t, find("zz", 9))
}

func TestAnIgnoredFileIsCoveredAsItOutgrowsItsLimit(t *testing.T) {
	r := newRig(t, false)
	r.sh("echo .env >.gitignore; echo 1 >.env")
	before := r.snapshot(r.dir)
	c := r.begin()
	r.sh("truncate -s 2M .env")
	assert.Equal(t, r.snapshot(r.dir), r.replay(before, c.Checkpoint()))
	assert.Equal(t, []string{".env? git ignores it"}, r.run("echo >>.env"))
}

func TestAFolderThatHasComeToBeIgnoredIsStillNamed(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		r.sh("mkdir priv; echo 1 >priv/k; touch -t 200001010000 priv")
		r.run("echo priv/ >.gitignore")
		assert.Equal(t, []string{"priv? git ignores it"}, r.run("rm priv/k"))
	})
}
