package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGitUses(t *testing.T) {
	for want, scripts := range map[string][]string{
		"": {
			"git status", "git -C a log -3", "git branch -vv", "git branch --contains HEAD", "git branch --list 'a*'", "git branch --sort -committerdate",
			"git tag", "git tag -l 'v*'", "git stash list", "git stash show -p", "git remote -v", "git remote get-url origin", "git reflog",
			"git config user.name", "git config --get-regexp a b", "git config --global --list", "git config -f x a b", "git worktree list",
			"git submodule status", "git apply a.patch", "git commit --dry-run", "git rebase -h", "echo git commit", "git", "git -C",
			"git init && git add . && git config a.b c", "git init a; cd a; git commit", "git clone --depth 1 ../b.git && git -C b switch x",
			"cd $(mktemp -d) && git init && git commit",
		},
		". ": {
			"git add f | tail", "make && git commit -m 'git push -u'", "x=$(git commit -m \"$m\")", "env A=b /usr/bin/git -c a=b commit",
			"git clean -fd", "git tag -a v1 -m x", "git reset HEAD~", "git stash drop", "(cd a; ls); git add .", "cd a; cd -; git add .",
			"cd \"$(git rev-parse --show-toplevel)\"; git add .", "ls | xargs git add",
		},
		"a/b ":              {"cd a && git -C b add .", "git -C a -C b add .", "cd a; (cd b; git add .)", "cd a; bash -c 'cd b; git add .'"},
		"a , . ":            {"(cd a && git add .) && git add ."},
		". files":           {"git stash", "git stash pop", "git merge a", "git rebase --continue", "git reset --hard", "git switch --no-track -c a origin/a"},
		". files remote":    {"git pull"},
		". branch":          {"git branch a", "git branch -d a", "git switch -c a"},
		". branch remote":   {"git push origin a"},
		". remote":          {"git fetch -u"},
		". harmless remote": {"git push -u origin a"},
		". harmless":        {"git config User.Name c", "git remote add a b", "git branch -m a", "git branch -u origin/a", "git worktree add a"},
		". config": {
			"git config a.b c", "git config --unset a.b", "git config remote.origin.url a", "git config user.name $a", "git remote set-url a b",
			"git remote add a ext::sh", "git worktree add $a", "git worktree remove $a",
		},
		". files harmless remote": {"git submodule add ../a", "git submodule update --init --recursive"},
		". files config remote":   {"git submodule deinit a", "git submodule set-url a b"},
		". files harmless":        {"git checkout --track origin/a"},
		". files branch":          {"git checkout -b a o/a", "git switch a", "git checkout -q a"},
		"beyond the sandbox":      {"git commit -S", "git tag -s v1", "git config --global a.b c"},
	} {
		for _, script := range scripts {
			var got []string
			for _, use := range Analyze([]string{"sh", "-c", script}, "").GitUses() {
				got = append(got, describe(use))
			}
			assert.Equal(t, want, strings.Join(got, ", "), script)
		}
	}
}

func describe(use GitUse) string {
	if use.Beyond != "" {
		return "beyond the sandbox"
	}
	var needs []string
	for _, need := range []struct {
		name string
		has  bool
	}{
		{"files", use.Files}, {"branch", use.Config == MayNoteBranch}, {"harmless", use.Config == SetsHarmless},
		{"config", use.Config == SetsAnything}, {"remote", use.Remote},
	} {
		if need.has {
			needs = append(needs, need.name)
		}
	}
	return fmt.Sprintf("%s %s", use.Dir, strings.Join(needs, " "))
}

func TestOnlyGit(t *testing.T) {
	for script, want := range map[string]bool{
		"git status": true, "cd a && git add . && git commit -m \"$(cat m)\" | tail": true,
		"ls": false, "make && git commit": false, "sudo git commit": false, "git deploy": false, "git commit '": false,
	} {
		assert.Equal(t, want, Analyze([]string{"sh", "-c", script}, "").OnlyGit(), script)
	}
}

func TestRepeatable(t *testing.T) {
	for script, want := range map[string]bool{
		"make": true, "git push | tail": true, "git add . && git commit -m a": true,
		"git stash": false, "git rebase main": false, "git commit -m a && git push": false, "git commit -m a && make": false,
	} {
		assert.Equal(t, want, Analyze([]string{"sh", "-c", script}, "").Repeatable(), script)
	}
}
