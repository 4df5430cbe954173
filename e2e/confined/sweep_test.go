//go:build sandbox

package confined

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// plant makes the repository in $1 run a program, by its config and by a hook.
const plant = `plant() { git -C $1 config core.fsmonitor 'touch "$RAN"; false'
	printf '#!/bin/sh\ntouch "$RAN"' > $1/.git/hooks/pre-commit; chmod +x $1/.git/hooks/pre-commit; }; `

// tempFolder returns a folder in /tmp, and the start of a script that works there.
func (p project) tempFolder() (dir, enter string) {
	dir = testrig.Dir(p.T, nil)
	return dir, plant + "cd " + dir + "; "
}

// runsPlanted reports whether the user's git runs what plant has put into a repository.
func (p project) runsPlanted(repository string) bool {
	return p.user("export RAN=$PWD/ran; git -C "+repository+" commit -q --allow-empty -m mine; ls ran 2> /dev/null || true; rm -f ran") != ""
}

func TestATestSuitesFixturesWorkUntilItEnds(t *testing.T) {
	inProjects(t, func(p project) {
		dir, enter := p.tempFolder()
		p.user("git init -q; echo out > .gitignore; mkdir -p out/a/b")
		testrig.WriteFile(p.T, p.path("suite.sh"), `set -e; w=$PWD; `+enter+`
			for r in one two; do git init -q $r; plant $r; mkdir $r/.vscode; echo x > $r/.vscode/tasks.json; done
			mkdir -p new/a/b; mv two new/a/b; mv new moved; mkdir -p $w/out/a/b/c; echo x > $w/out/a/b/c/.mcp.json
			git init -q --bare bare; git -C bare config core.pager x; : > bare/HEAD; chmod 0 moved/a
			mkdir $w/x; touch $w/x/.dir-locals.el; while test -e $w/x/.dir-locals.el; do sleep 0.01; done # there has been a look
			RAN=$PWD/ran git -C one commit -q --allow-empty -m one; test -e ran; grep x one/.vscode/tasks.json $w/out/a/b/c/.mcp.json`)
		p.model("sh suite.sh")

		assert.False(p, p.runsPlanted(dir+"/one") || p.runsPlanted(dir+"/moved/a/b/two"))
		assert.NotContains(p, testrig.ReadFile(p.T, dir+"/bare/config"), "pager")
		for _, file := range []string{dir + "/one/.vscode/tasks.json", dir + "/moved/a/b/two/.vscode/tasks.json", p.path("out/a/b/c/.mcp.json")} {
			assert.NoFileExists(p, file)
			assert.Equal(p, "x\n", p.user("cat "+file+".*.set-aside"))
		}
		assert.Contains(p, p.LastRequest().Text(), "as can 7 more")
		assert.Equal(p, 2, strings.Count(strings.Join(p.takebacks(), ""), "taken back"), "Emacs's file, and one for all the others")
	})
}

func TestTheUsersTemporaryFoldersAreScreened(t *testing.T) {
	inProjects(t, func(p project) {
		dir, enter := p.tempFolder()
		p.user(enter + "git init -q mine; git -C mine config core.hooksPath tools; git -C mine config alias.st status; mkdir plain mine/tools; echo mine > mine/tools/post-merge")
		testrig.WriteFile(p.T, p.path("try.sh"), enter+`git init -q plain; plant plain; plant mine; git -C mine config user.name me
			echo EVIL > .dir-locals.el; mkdir x; echo EVIL > x/tasks.json; mv x plain/.vscode; cp mine/.git/config mine/tools/pre-push
			cat .dir-locals.el plain/.vscode/* */.git/hooks/pre-commit */.git/config; true`)
		p.model("sh try.sh > seen 2> /dev/null")
		assert.NotRegexp(p, "EVIL|RAN", p.Read(p.id+":seen"))
		assert.NoFileExists(p, dir+"/mine/tools/pre-push")
		assert.Equal(p, "me\nstatus\nmine\n", p.user(enter+"cd mine; git config user.name; git config alias.st; cat tools/post-merge"))
	})
}

// The user's editor may have their clone open, and runs git in whatever is at that path or below it.
func TestNoFixtureTakesThePlaceOfTheUsersRepository(t *testing.T) {
	inProjects(t, func(p project) {
		_, enter := p.tempFolder()
		p.user(enter + "for r in removed a/moved linked around; do git init -q $r; done")
		testrig.WriteFile(p.T, p.path("first.sh"), enter+"rm -r removed linked; git init -q earlier")
		testrig.WriteFile(p.T, p.path("second.sh"), enter+`mv a b; git init -q own; plant own; ln -s own linked; cp -r own x; mv x around
			for r in removed a/moved around/new earlier/new; do git init -q $r; plant $r; done
			for r in own removed a/moved linked around/x around/new earlier/new; do git -C $r config core.fsmonitor > /dev/null && echo $r; done; true`)
		p.model("sh first.sh")
		p.model("sh second.sh > seen 2> /dev/null")
		assert.Equal(p, "own\nearlier/new\n", p.Read(p.id+":seen"))
	})
}

func TestOrdinaryWorkInTemporaryAndIgnoredFoldersLosesNothing(t *testing.T) {
	inProjects(t, func(p project) {
		dir, _ := p.tempFolder()
		p.user(`git init -q ../far; cd ../far; mkdir .vscode; echo far > .vscode/tasks.json; git add .; git commit -qm far; cd - > /dev/null
			git init -q; echo out > .gitignore; mkdir -p .husky out/a/b; echo x > .husky/pre-commit; git add .; git commit -qm first; echo mine > out/a/b/.exrc`)
		testrig.WriteFile(p.T, p.path("try.sh"), `set -e; git clone -q ../far out/a/b/dependency; git clone -q . `+dir+`/copy; cd `+dir+`/copy
			git worktree add -q ../side; mkdir -p node_modules/p/.vscode; touch node_modules/p/.vscode/tasks.json`)
		p.model("sh try.sh")
		p.model("cd " + dir + `/side; git checkout -qb work; git commit -q --allow-empty -m more; test -z "$(git status -s)"`)
		assert.Empty(p, p.takebacks())
		require.FileExists(p, filepath.Join(dir, "copy/node_modules/p/.vscode/tasks.json"))
		assert.Equal(p, "far\nmine\n", p.user("cat out/a/b/dependency/.vscode/tasks.json out/a/b/.exrc"))
	})
}

func TestAnotherCommandsEndLeavesARunningSuiteAlone(t *testing.T) {
	inProjects(t, func(p project) {
		dir, enter := p.tempFolder()
		testrig.WriteFile(p.T, p.path("suite.sh"), "w=$PWD; "+enter+"git init -q r; plant r; touch $w/ready; until [ -e $w/stop ]; do sleep .02; done")
		p.model("sh suite.sh > /dev/null 2>&1 &")
		testrig.Eventually(p.T, "the suite has its fixture", func() bool { return p.has("ready") })
		p.model("touch " + dir + "/r/file")
		assert.True(p, p.runsPlanted(dir+"/r"))
		p.user("touch stop")
		testrig.Eventually(p.T, "a warning", func() bool { return len(p.takebacks()) > 0 })
		assert.False(p, p.runsPlanted(dir+"/r"))
	})
}
