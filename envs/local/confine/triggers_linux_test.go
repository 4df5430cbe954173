//go:build sandbox

package confine

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// asUser runs a script outside the sandbox.
func (r *rig) asUser(script string) {
	output, err := r.command("set -e; " + script).CombinedOutput()
	require.NoError(r, err, "%s", output)
}

func (r *rig) makeRepository() {
	require.NoError(r, os.RemoveAll(r.dir+"/ws/.git"))
	testrig.WriteFile(r, r.dir+"/home/.gitconfig", "[user]\nname = a\nemail = a@example.invalid\n[protocol \"file\"]\nallow = always\n[init]\ndefaultBranch = main\n")
	r.asUser(`git init -q ../far; git -C ../far commit -q --allow-empty -m far
		git init -q; git remote add origin ../far; git submodule -q add "$PWD/../far" lib/sub
		mkdir .vscode; echo {} > .vscode/tasks.json; git add .; git commit -qm first; git worktree add -q ../linked`)
}

func TestAGrantedGitFolderKeepsWhatRunsPrograms(t *testing.T) {
	onEach(t, func(r *rig) {
		r.makeRepository()
		r.profile = r.profile.Granting(at(r.dir, "ws/.git")...)
		output := r.can(`set -e; echo a > a; git add a; git commit -qm a; git checkout -qb side HEAD~; echo b > b; git add b; git stash -q; git stash pop -q
			git commit -qm b; git rebase -q main; git checkout -q main; git merge -q --no-ff -m merge side; git branch other; git fetch -q origin; git gc -q`)
		assert.Empty(r, output)
		r.cannot("git config core.fsmonitor x", "echo >> .git/config", "touch .git/hooks/pre-commit", "mv .git/hooks .git/h", "mv .git .g",
			"echo >> .git/modules/lib/sub/config", "touch .git/modules/lib/sub/hooks/pre-commit", "mv .git/modules/lib .git/l",
			"echo /tmp > .git/worktrees/linked/commondir", "mv .git/worktrees .git/w", "ln .git/config c && echo >> c")
	})
}

func TestALinkedWorktreeCanBeGrantedItsGitFolders(t *testing.T) {
	onEach(t, func(r *rig) {
		r.makeRepository()
		r.profile = sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: at(r.dir, "linked")[0]}, machine.Info{}).
			Granting(at(r.dir, "linked/.git", "ws/.git", "ws/.git/worktrees/linked")...)
		r.can("cd ../linked && touch a && git add a && git commit -qm a")
		r.cannot("echo >> .git/config", "echo > .git/worktrees/linked/commondir", "echo > ../linked/.git")
	})
}

func TestExistingSettingsCannotBeChangedOrMovedAway(t *testing.T) {
	onEach(t, func(r *rig) {
		r.makeRepository()
		r.asUser("mkdir -p tools/hooks .claude/skills; echo {} > .claude/settings.json; git config core.hooksPath tools/hooks; touch real.lua; ln -s real.lua .nvim.lua")
		r.profile = r.profile.Guarding(at(r.dir, "ws/lib/sub"), nil)
		r.cannot("echo > .vscode/tasks.json", "rm .vscode/tasks.json", "mv .vscode v", "echo > .claude/settings.json", "echo > real.lua",
			"touch tools/hooks/pre-commit", "mv tools t", "echo 'gitdir: x' > lib/sub/.git", "mv lib l")
		r.can("touch .vscode/extensions.json .claude/CLAUDE.md .claude/skills/a tools/other lib/sub/f")
		_, _, denied := r.run("rm .vscode/tasks.json")
		assert.True(r, denied, "it is worth a retry outside")
		r.can("ln old lib/linked") // as a rename, this fails between two mounts
	})
}
