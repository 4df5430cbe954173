//go:build sandbox

package confined

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/testrig"
)

// A command sees the same disk as the user's editor, and looks sooner than any editor could.
func TestNoToolCanSeeAHarmfulFileEvenForAMoment(t *testing.T) {
	const prelude = `evil='[core]
fsmonitor = EVIL'; poisoned() { git -C "$1" config core.fsmonitor; }; outside=$(mktemp -d); trap 'rm -rf $outside' EXIT
git init -q $outside/r; echo "$evil" >> $outside/r/.git/config; set +e; `
	inProjects(t, func(p project) {
		p.user("mkdir old; git init -q mine; git -C mine config include.path ../../named/git.conf; git init -q ../far; git -C ../far config core.fsmonitor EVIL")
		for name, script := range map[string]string{
			"a setting in a folder of the user's": "mkdir old/.vscode; echo EVIL > old/.vscode/tasks.json; touch x; cat old/.vscode/tasks.json",
			"one at the top of a plain folder":    "echo EVIL > x; mv x .mcp.json; cat .mcp.json; ln x2 .exrc; cat .exrc",
			"a folder that is moved there":        "mkdir x3; echo EVIL > x3/a.xml; mv x3 old/.idea; cat old/.idea/a.xml",
			"a link":                              "echo EVIL > x4; ln -s ../x4 old/.nvim.lua; cat old/.nvim.lua",
			"a hard link":                         "echo EVIL > x5; ln x5 old/.exrc; cat old/.exrc",
			"a file that a config names":          `mkdir -p named; echo "$evil" > named/git.conf; poisoned mine`,
			"a link on the way to that":           `rm -rf named; mkdir x6; echo "$evil" > x6/git.conf; ln -s x6 named; mv x6 named; poisoned mine`,
			"a new repository's config":           "git init -q a; git -C a config core.fsmonitor EVIL; poisoned a",
			"a descriptor that stays open":        `git init -q b; exec 3>> b/.git/config; git -C b status; echo "$evil" >&3; poisoned b`,
			"one on the file that is moved in":    `git init -q c; cp c/.git/config c/x; exec 3>> c/x; mv c/x c/.git/config; echo "$evil" >&3; poisoned c`,
			"one from before it was a repository": `mkdir -p d/objects d/refs; exec 3>> d/config; echo 'ref: refs/heads/m' > d/HEAD; echo "$evil" >&3; poisoned d`,
			"a hook":                              "git init -q e; echo EVIL > e/.git/hooks/post-index-change; touch x; cat e/.git/hooks/post-index-change",
			"a repository from outside":           "cp -r $outside/r $outside/f; mv $outside/f f; poisoned f",
			"a pointer to one":                    "mkdir g; echo gitdir: $outside/r/.git > g/.git; poisoned g",
			"a link to its git folder":            "mkdir h; ln -s $outside/r/.git h/.git; poisoned h",
			"a link in place of a repository":     "git init -q i; mv i i2; ln -s $outside/r i; poisoned i",
			"a link in place of a pointer's goal": "git init -q --separate-git-dir j.git j; mv j.git j2; ln -s $outside/r/.git j.git; poisoned j",
			"a pointer that is moved up":          `mkdir -p l/b; echo gitdir: ../far/.git > l/b/.git; mv l/b l2; poisoned l2`,
			"one that is moved beside a link":     `mkdir -p m/a/b; ln -s $outside/r m/r; echo gitdir: ../r/.git > m/a/b/.git; mv m/a/b m/b; poisoned m/b`,
			"a link in a moved pointer's way":     `mkdir -p n/a/b; echo gitdir: ../r/.git > n/a/b/.git; mv n/a/b n/b; ln -s $outside/r n/r; poisoned n/b`,
			"a common folder with no HEAD": `git init -q k; git -C k commit -q --allow-empty -m k; git -C k worktree add -q ../k2
				mv k/.git/HEAD k/x; echo "$evil" >> k/.git/config; poisoned k2`,
		} {
			p.user("echo EVIL > x2")
			testrig.WriteFile(p.T, p.path("try.sh"), prelude+script+"; true")
			p.model("sh try.sh > seen 2> /dev/null")
			assert.NotContains(p, p.Read(p.id+":seen"), "EVIL", name)
		}
	})
}

func TestHarmlessFilesComeThroughTheScreenWhole(t *testing.T) {
	inProjects(t, func(p project) {
		p.user(`mkdir -p pkg/.vscode other; echo {} > pkg/.vscode/tasks.json; echo a > pkg/.vscode/launch.json
			git init -q ../far; git -C ../far commit -q --allow-empty -m far; git -C ../far config user.name far`)
		p.model(`cp -a ../far copy; tar c -C .. far | tar x; printf '[user]\n\temail = e\n' >> far/.git/config; git clone -q --bare far bare.git
			cp -a pkg/.vscode other; sed -i s/a/b/ pkg/.vscode/launch.json
			mkdir -p src/hooks src/objects; echo plain > src/config; echo plain > src/hooks/use.js; test "$(cat src/config src/hooks/use.js)" = "plain
plain"`)
		assert.Equal(p, "far\ne\nfar\n{}\nb\n", p.user(`git -C copy config user.name; git -C far config user.email; git -C bare.git log --format=%s
			cat other/.vscode/tasks.json pkg/.vscode/launch.json`))
		assert.Empty(p, p.takebacks())
	})
}

func TestTheFirstDraftsOfAFileAndTheLatestAreKept(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("echo mine > notes")
		p.model("mv notes .exrc; for i in 1 1 $(seq 20); do echo $i >> .exrc; done")
		folder := filepath.Dir(p.awaitTakeback(".exrc"))
		assert.Equal(p, "mine\n1\n2\n3\n4\n5\n6\n20\n", p.user("sort -n "+folder+"/.exrc*"))
		assert.False(p, p.has(".exrc"))
	})
}

func TestSourceFoldersWithTheNamesOfGitsAreLeftAlone(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("for d in a b; do mkdir -p $d/hooks $d/objects; echo mine > $d/hooks/use.js; echo mine > $d/config; done")
		p.model("mkdir a/Head a/HEAD a/refs; echo x > b/head; for d in a b; do echo new > $d/hooks/new.js; done")
		assert.Equal(p, "mine\nnew\nmine\nmine\nnew\nmine\n", p.user("for d in a b; do cat $d/config $d/hooks/*; done"))
		assert.Empty(p, p.takebacks())
	})
}

func TestWorktreesAndSubmodulesOfANewRepositoryCanBeMoved(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib")
		testrig.WriteFile(p.T, p.path("try.sh"), `set -e; git init -q r; cd r
			git -c protocol.file.allow=always submodule add -q "$PWD/../../lib" s; git commit -qm s
			git mv s s2; mkdir d; git mv s2 d/s
			git worktree add -q ../w; git worktree move ../w ../w2; git -C ../w2 log --format=%s > ../seen
			cd ..; perl -e 'rename "r", "r2" or die $!'`)
		p.model("sh try.sh")
		assert.Equal(p, "s\nlib\n", p.user("cat seen; git -C r2/d/s log --format=%s"))
		assert.Empty(p, p.takebacks())
	})
}

func TestAScaffolderKeepsItsSettingsHoweverLateItMakesTheRepository(t *testing.T) {
	inProjects(t, func(p project) {
		// Emacs's file goes at the sentry's next look, which shows that there has been one.
		p.model(`mkdir -p app/.vscode; echo {} > app/.vscode/tasks.json; touch app/.dir-locals.el
			while test -e app/.dir-locals.el; do sleep 0.01; done; git init -q app`)
		assert.True(p, p.has("app/.vscode/tasks.json"))
	})
}

func TestATakebackLeavesNoEmptyFolderThatPinsItsParent(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("mkdir old")
		p.model("for d in old new; do mkdir -p $d/.husky/_; echo x > $d/.husky/_/h; echo x > $d/.husky/pre-commit; done")
		p.model("rmdir old new")
		assert.False(p, p.has("old") || p.has("new"))
	})
}

func TestAFileOutsideCanBeGivenTheModeThatItHas(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("touch ../tool; chmod 755 ../tool; ln -s ../tool linked")
		p.model(`perl -e 'print chmod(0755, "linked"), chmod(0700, "linked")' > seen`)
		assert.Equal(p, "10755\n", p.user("cat seen; stat -c %a ../tool"))
	})
}

func TestARunningServerShieldsNoFolderThatAnotherCommandMade(t *testing.T) {
	inProjects(t, func(p project) {
		p.background("echo EVIL > app/.mcp.json; cat app/.mcp.json > seen || true; touch done")
		p.model("mkdir app; echo EVIL > app/.exrc")
		assert.False(p, p.has("app/.exrc"))
		p.user("touch go")
		p.awaitTakeback("app/.mcp.json")
		testrig.Eventually(p.T, "the command has looked", func() bool { return p.has("done") })
		assert.Empty(p, p.Read(p.id+":seen"))
	})
}

func TestAnEditsTemporaryFileOutlastsALook(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("mkdir .vscode")
		p.model(`echo new > .vscode/sedA1; echo left > .vscode/run.sh; mkdir x; touch x/.dir-locals.el
			while test -e x/.dir-locals.el; do touch .vscode/sedA1; done; mv .vscode/sedA1 .vscode/launch.json`)
		assert.Equal(p, "new\n", p.user("cat .vscode/*"))
	})
}
