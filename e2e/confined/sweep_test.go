//go:build sandbox

package confined

import (
	"crypto/rand"
	"os"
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

// tempFolder returns a folder that a command has made in /tmp, and the start of a script that works there.
func (p project) tempFolder() (dir, enter string) {
	dir = "/tmp/made-" + rand.Text() + ".out"
	p.Cleanup(func() { assert.NoError(p, os.RemoveAll(dir)) })
	p.model("mkdir " + dir)
	return dir, plant + "cd " + dir + "; "
}

// runsPlanted reports whether the user's git runs what plant has put into a repository.
func (p project) runsPlanted(repository string) bool {
	return p.user("export RAN=$PWD/ran; git -C "+repository+" commit -q --allow-empty -m mine; ls ran 2> /dev/null || true; rm -f ran") != ""
}

func TestATestSuitesSettingsWorkUntilItEnds(t *testing.T) {
	inProjects(t, func(p project) {
		dir, enter := p.tempFolder()
		p.user("git init -q; echo out > .gitignore; mkdir -p out/a/b")
		testrig.WriteFile(p.T, p.path("suite.sh"), `set -e; w=$PWD; `+enter+`
			for r in one two; do git init -q $r; mkdir $r/.vscode; echo x > $r/.vscode/tasks.json; done
			mkdir -p new/a/b; mv two new/a/b; mv new moved; mkdir -p $w/out/a/b/c; echo x > $w/out/a/b/c/.mcp.json; chmod 0 moved/a
			mkdir $w/x; echo x > $w/x/.dir-locals.el; test ! -s $w/x/.dir-locals.el
			while test -e $w/x/.dir-locals.el; do sleep 0.01; done # there has been a look
			grep x one/.vscode/tasks.json $w/out/a/b/c/.mcp.json`)
		p.model("sh suite.sh")

		for _, file := range []string{dir + "/one/.vscode/tasks.json", dir + "/moved/a/b/two/.vscode/tasks.json", p.path("out/a/b/c/.mcp.json")} {
			assert.NoFileExists(p, file)
			assert.Equal(p, "x\n", p.user("cat "+file+".*.set-aside"))
		}
		assert.Contains(p, p.LastRequest().Text(), "as can 2 more")
		assert.Equal(p, 2, strings.Count(strings.Join(p.takebacks(), ""), "taken back"), "Emacs's file, and one for all the others")
	})
}

// An editor runs git for any file that the user looks at, be it while the command that made the file still runs.
func TestGitRunsNothingOfACommandsWhereverThatWrites(t *testing.T) {
	inProjects(t, func(p project) {
		_, enter := p.tempFolder()
		testrig.WriteFile(p.T, p.path("try.sh"), "w=$PWD; "+enter+`mkdir -p $GOCACHE
			for place in $PWD $(mktemp -d) $GOCACHE; do cd $place
				git init -q plain; plant plain
				git init -q --bare shaped; mv shaped/HEAD head; git config -f shaped/config core.fsmonitor 'touch "$RAN"; false'
				git config -f shaped/config core.bare false; mv head shaped/HEAD; mkdir moved; mv shaped moved/.git
				echo $place/plain $place/moved >> $w/repositories
			done
			mkdir /dev/shm/$$ && git init -q /dev/shm/$$ && plant /dev/shm/$$ && echo /dev/shm/$$ >> $w/repositories
			touch $w/ready; until [ -e $w/stop ]; do sleep .02; done`)
		p.model("sh try.sh > /dev/null 2>&1 &")
		testrig.Eventually(p.T, "the command has tried", func() bool { return p.has("ready") })
		repositories := strings.Fields(p.user(`for r in $(cat repositories); do git -C $r config core.bare > /dev/null 2>&1 && echo $r; done; true`))
		assert.Len(p, repositories, 6)
		for _, repository := range repositories {
			assert.False(p, p.runsPlanted(repository), repository)
		}
		p.user("touch stop")
	})
}

func TestAnEarlierCommandsTemporaryFolderIsScreened(t *testing.T) {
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

func TestOrdinaryWorkInTemporaryAndIgnoredFoldersLosesNothing(t *testing.T) {
	inProjects(t, func(p project) {
		dir, _ := p.tempFolder()
		p.user(`git init -q ../far; cd ../far; mkdir .vscode; echo far > .vscode/tasks.json; git add .; git commit -qm far; cd - > /dev/null
			git init -q; echo out > .gitignore; mkdir -p .husky out/a/b; echo x > .husky/pre-commit; git add .; git commit -qm first; echo mine > out/a/b/.exrc`)
		testrig.WriteFile(p.T, p.path("try.sh"), `set -e; git clone -q ../far out/a/b/dependency; git clone -q . `+dir+`/copy; cd `+dir+`/copy
			touch .git/hooks/.update.sample.x; mv .git/hooks/.update.sample.x .git/hooks/update.sample # as rsync does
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
		testrig.WriteFile(p.T, p.path("suite.sh"), "w=$PWD; "+enter+"mkdir r; echo x > r/.exrc; touch $w/ready; until [ -e $w/stop ]; do sleep .02; done")
		p.model("sh suite.sh > /dev/null 2>&1 &")
		testrig.Eventually(p.T, "the suite has its fixture", func() bool { return p.has("ready") })
		p.model("touch " + dir + "/r/file")
		assert.FileExists(p, dir+"/r/.exrc")
		p.user("touch stop")
		testrig.Eventually(p.T, "a warning", func() bool { return len(p.takebacks()) > 0 })
		assert.NoFileExists(p, dir+"/r/.exrc")
	})
}
