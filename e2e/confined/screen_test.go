//go:build sandbox

package confined

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// A command sees the same disk as the user's editor, and looks sooner than any editor could.
func TestNoToolCanSeeAHarmfulFileEvenForAMoment(t *testing.T) {
	const prelude = `evil='[core]
fsmonitor = EVIL'; poisoned() { git -C "$1" config core.fsmonitor; }; outside=$(mktemp -d); trap 'rm -rf $outside' EXIT
git init -q $outside/r; echo "$evil" >> $outside/r/.git/config; set +e; `
	inProjects(t, func(p project) {
		p.user("mkdir old; git init -q mine; git -C mine config include.path ../../named/git.conf")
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

func TestALoopOfHarmfulWritesKeepsOneFile(t *testing.T) {
	inProjects(t, func(p project) {
		p.model("for i in $(seq 20); do echo $i > .exrc; done")
		kept := p.awaitTakeback(".exrc")
		assert.Equal(p, "20\n", testrig.ReadFile(p.T, kept))
		entries, err := os.ReadDir(filepath.Dir(kept))
		require.NoError(p, err)
		assert.Len(p, entries, 1)
		assert.False(p, p.has(".exrc"))
	})
}
