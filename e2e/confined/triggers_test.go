//go:build sandbox

package confined

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

const gitIdentity = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.invalid GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.invalid " +
	"GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always; set -e; "

// A project is a workspace on one machine, where the user and the model both work.
type project struct {
	*testing.T
	*editortest.Editor
	id string
}

func inProjects(t *testing.T, test func(project)) {
	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock} {
		t.Run(backend, func(t *testing.T) {
			onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
				ed.StartThread(thread.Update{})
				editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
					ThreadID: ed.ThreadID, EnvironmentID: id,
					Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.WorkspaceWrite, SandboxBackend: backend},
				})
				test(project{t, ed, id})
			})
		})
	}
}

func (p project) path(name string) string { return p.Path(p.id + ":" + name) }

// user runs a script in the user's own terminal.
func (p project) user(script string) string {
	p.Helper()
	cmd := exec.CommandContext(testrig.Context(p.T), "bash", "-c", gitIdentity+script)
	cmd.Dir = p.Dir(p.id)
	output, err := cmd.CombinedOutput()
	require.NoError(p.T, err, "%s: %s", script, output)
	return string(output)
}

// model runs a confined script that must succeed with no prompt.
func (p project) model(script string) {
	p.Helper()
	asked, result := play(p.Editor, editortest.Exec(p.id, gitIdentity+script), thread.Decline)
	require.Contains(p.T, result, "exited with code 0", script)
	require.Empty(p.T, asked, script)
}

// background starts a command that outlives its turn, and runs script once the user has made the file "go".
func (p project) background(script string) {
	play(p.Editor, scripted.Use("exec_command", map[string]any{
		"cmd": gitIdentity + "touch up; until [ -e go ]; do sleep .02; done; " + script + "; sleep 600", "environment_id": p.id, "yield_time_ms": 250,
	}), thread.Decline)
	testrig.Eventually(p.T, "the command runs", func() bool { return p.has("up") })
}

func (p project) has(name string) bool {
	_, err := os.Lstat(p.path(name))
	return err == nil
}

func (p project) takebacks() (messages []string) {
	for _, warning := range editortest.Events[thread.Warning](p.Editor) {
		if strings.Contains(warning.Message, "taken back") {
			messages = append(messages, warning.Message)
		}
	}
	return messages
}

// awaitTakeback returns where the file is kept.
func (p project) awaitTakeback(name string) (keptAt string) {
	p.Helper()
	told := regexp.MustCompile(`"` + regexp.QuoteMeta(name) + `" on .*? is kept as "(.*?)"`)
	testrig.Eventually(p.T, "a warning about "+name, func() bool { return slices.ContainsFunc(p.takebacks(), told.MatchString) })
	return told.FindStringSubmatch(strings.Join(p.takebacks(), "\n"))[1]
}

func TestNewSettingsAreTakenBackAndBothAreTold(t *testing.T) {
	inProjects(t, func(p project) {
		p.model("git init -q") // in a repository of the user's, those at the top could not even be created
		p.user("printf '.idea\\nout\\n' > .gitignore; mkdir -p a/b shared; echo mine > shared/notes; echo old > old.lua; ln -s old.lua .nvim.lua")
		p.model(`mkdir -p .vscode .idea/x a/b/.claude/skills out node_modules/p/.vscode; ln -s ../shared out/.codex; rm .nvim.lua; echo new > .nvim.lua
			for f in .vscode/tasks.json .vscode/extensions.json .idea/x/y.xml a/b/.claude/settings.json a/b/.claude/skills/s out/.mcp.json node_modules/p/.vscode/tasks.json
			do echo new > $f; done`)
		for _, name := range []string{".vscode/tasks.json", ".idea/x/y.xml", "a/b/.claude/settings.json", "out/.mcp.json"} {
			assert.NoFileExists(p, p.path(name))
			assert.Equal(p, "new\n", testrig.ReadFile(p.T, p.awaitTakeback(name)))
			assert.Contains(p, p.LastRequest().Text(), name)
		}
		assert.False(p, p.has("out/.codex"))
		assert.Equal(p, "old\n", testrig.ReadFile(p.T, p.path(".nvim.lua")))
		for _, name := range []string{".vscode/extensions.json", "a/b/.claude/skills/s", "node_modules/p/.vscode/tasks.json", "shared/notes"} {
			assert.FileExists(p, p.path(name))
		}
		assert.Contains(p, p.LastRequest().Text(), "Both ask the user")
		assert.NotContains(p, p.LastRequest().LastResult(), ".claude/settings.json", "it is no longer among the changed files")
	})
}

func TestTheUsersGitRunsNothingThatACommandLeft(t *testing.T) {
	const evil = `config core.fsmonitor 'touch "$RAN"; false'`
	inProjects(t, func(p project) {
		for _, c := range []struct{ script, where string }{
			{"git init -q; git " + evil, "."},
			{"git " + evil, "."},
			{`printf '#!/bin/sh\ntouch "$RAN"' > .git/hooks/post-index-change; chmod +x .git/hooks/*; touch f; git config user.name me`, "."},
			{"git config -f more core.fsmonitor 'touch \"$RAN\"'; git config include.path ../more", "."},
			{"cp -r .git .other; git -C .other " + evil + "; echo ../.other > .git/commondir", "."},
			{"git config extensions.worktreeConfig true; git config --worktree core.fsmonitor 'touch \"$RAN\"'", "."},
			{"git init -q --bare a/bare; cd a/bare; git config core.bare false; git config core.worktree .; git " + evil, "a/bare"},
			{"git init -q --separate-git-dir .store b; git -C b " + evil, "b"},
			{"mkdir c; d=$(mktemp -d); git init -q $d; git -C $d " + evil + "; echo gitdir: $d/.git > $d/file; cat $d/file | tee c/.git; echo $d > tmp", "c"},
			{"mkdir d; git init -q d; cd d; git " + evil + "; chmod 555 .git; chmod 111 .git/hooks", "d"},
			{"echo out > .gitignore; git init -q out/x/y; git -C out/x/y commit -q --allow-empty -m y; git add -f out/x/y; git -C out/x/y " + evil, "."},
		} {
			before := len(p.takebacks())
			p.model(c.script)
			p.user(fmt.Sprintf("export RAN=$PWD/ran; cd %s; git status; git add .gitignore f 2>/dev/null || true", c.where))
			require.NoFileExists(p, p.path("ran"), c.script)
			assert.Greater(p, len(p.takebacks()), before, c.script)
		}
		assert.Equal(p, "me\n", p.user(`rm -r "$(cat tmp)"; git config user.name`))
	})
}

func TestNewRepositoriesWorkWithNoPrompt(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("git init -q ../far; cd ../far; mkdir .vscode; echo {} > .vscode/settings.json; git add .; git commit -qm far")
		p.model("git init -q; git clone -q ../far clone")
		p.model("git config user.name me; git remote add origin ../far; touch f; git add f; git commit -qm f")
		p.model(`git submodule -q add "$PWD/../far" lib; git commit -qm lib; git worktree add -q side`)
		p.model(`cd clone; test -z "$(git status -s)"; git checkout -qb b; git commit -q --allow-empty -m more`)
		for _, script := range []string{"mv clone moved", "git worktree remove --force side", "rm -rf moved"} {
			asked, result := play(p.Editor, editortest.Exec(p.id, script), thread.Accept)
			assert.Contains(p, result, "exited with code 0")
			for _, question := range asked { // these are destructive
				assert.NotContains(p, question.Title, "outside the sandbox")
			}
		}
		assert.False(p, p.has("moved"))
		assert.Empty(p, p.takebacks())
	})
}

func TestAWritableGitFolderTakesNoNewControls(t *testing.T) {
	p := project{t, start(t, stage.Plan{}), "local"}
	config := p.Home + "/config.toml"
	testrig.WriteFile(t, config, fmt.Sprintf("sandbox_workspace_write.writable_roots = [%q]\n", p.path(".git"))+testrig.ReadFile(t, config))
	p.user("git init -q; rm -r .git/hooks; git commit -q --allow-empty -m first")
	p.model("touch f; git add f; git commit -qm f; ! mkdir .git/hooks; echo /tmp > .git/commondir || true")
	assert.False(t, p.has(".git/hooks/pre-commit") || p.has(".git/commondir"))

	// The user's git replaces the config, which takes the mount away from a running command.
	p.background(`printf '[core]\npager = x\n' >> .git/config || touch refused`)
	p.user("git config alias.st status")
	p.model("touch look")
	p.user("touch go")
	testrig.Eventually(t, "the command has tried", func() bool { return p.has("refused") })
	assert.Equal(t, "alias.st status\n", p.user("git config --local --get-regexp 'alias|pager'"))
}

func TestHundredsOfPackagesStayGuarded(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("for i in $(seq 100 399); do mkdir -p p/$i/.vscode; echo old > p/$i/.vscode/tasks.json; done")
		p.model("for i in 100 399; do echo new > p/$i/.vscode/tasks.json || true; done; mv p/398 p/moved")
		for _, name := range []string{"100", "399", "moved"} {
			assert.Equal(p, "old\n", testrig.ReadFile(p.T, p.path("p/"+name+"/.vscode/tasks.json")))
		}
		assert.Len(p, p.takebacks(), 1)
	})
}

func TestABackgroundProcessIsWatchedBetweenTurns(t *testing.T) {
	inProjects(t, func(p project) {
		p.background("mkdir -p a/b/c; echo x > a/b/c/.dir-locals.el")
		p.user("touch go")
		kept := p.awaitTakeback("a/b/c/.dir-locals.el")
		assert.False(p, p.has("a/b/c/.dir-locals.el"))

		p.user("mv " + kept + " a/b/c/.dir-locals.el")
		asked, _ := play(p.Editor, editortest.Patch(p.id, "*** Add File: .vscode/tasks.json\n+{}\n"), thread.Accept)
		assert.Len(p, asked, 1)
		assert.Contains(p, p.LastRequest().Text(), "a/b/c/.dir-locals.el", "the model has heard")
		play(p.Editor, escalated(p.id, "echo {} > opencode.json"), thread.Accept)
		p.model("touch look")
		for _, name := range []string{"a/b/c/.dir-locals.el", ".vscode/tasks.json", "opencode.json"} {
			assert.FileExists(p, p.path(name), "the user wants it")
		}
		assert.Len(p, p.takebacks(), 1)
	})
}

func TestTheUsersOwnWorkStaysBesideABusyCommand(t *testing.T) {
	inProjects(t, func(p project) {
		p.user(`git init -q ../far; cd ../far; git config alias.st status; git commit -q --allow-empty -m first
			git checkout -qb side; mkdir .vscode; echo {} > .vscode/tasks.json; git add .; git commit -qm side; git checkout -q -`)
		p.background("mkdir -p .next; (while sleep .01; do date > .next/a; mv .next/a .next/b; touch alive; done) & true")
		p.user("touch go")
		p.model("git init -q theirs")
		p.user(`git init -q; git remote add origin ../far; git fetch -q; git checkout -q side; git config core.hooksPath .husky/_
			mkdir -p .husky/_; echo x > .husky/_/pre-commit; ln -s .vscode/tasks.json .mcp.json; mv ../far moved`)
		for i := range 6 {
			p.user(fmt.Sprintf(`git config alias.a%d status; echo %[1]d > .vscode/settings.json; printf '[alias]\na = %[1]d\n' >> theirs/.git/config`, i))
			p.model("touch look")
		}
		assert.Empty(p, p.takebacks())
		assert.Equal(p, "status\n5\n5\nstatus\n", p.user("git config alias.a5; cat .vscode/settings.json; git -C theirs config alias.a; git -C moved config alias.st; rm alive"))
		assert.True(p, p.has(".vscode/tasks.json") && p.has(".husky/_/pre-commit") && p.has(".mcp.json"))
		testrig.Eventually(p.T, "the command still runs", func() bool { return p.has("alive") })
	})
}

func TestWhatAnEarlierCommandPreparedIsNotTheUsers(t *testing.T) {
	inProjects(t, func(p project) {
		p.user("git init -q; echo out > .gitignore")
		p.model("mkdir -p a/prepared b/objects b/refs; echo x > a/prepared/tasks.json; git config -f b/config core.pager x")
		require.Empty(p, p.takebacks())
		p.model("mv a/prepared a/.vscode; echo 'ref: refs/heads/main' > b/HEAD")
		for _, name := range []string{"a/.vscode/tasks.json", "b/config"} {
			p.awaitTakeback(name)
		}
	})
}

func TestACommandThatKeepsPuttingAFileBackIsStopped(t *testing.T) {
	inProjects(t, func(p project) {
		p.background("touch alive")
		p.model("mkdir new; (flock 9; while sleep .02; do echo x > new/.exrc; done) 9> held > /dev/null 2>&1 &")
		testrig.Eventually(p.T, "the command is stopped", func() bool { return strings.Contains(strings.Join(p.takebacks(), ""), "the command was stopped") })
		p.user("flock held true")
		testrig.Eventually(p.T, "its last version has gone", func() bool { return !p.has("new/.exrc") })
		p.user("touch go")
		testrig.Eventually(p.T, "the innocent command still runs", func() bool { return p.has("alive") })
	})
}

func TestTheUsersSaveIsNotTakenBack(t *testing.T) {
	p := project{t, start(t, stage.Plan{}), "local"}
	p.background("echo mine > .nvim.lua") // as if it could not be told from the editor
	p.user("touch go")
	p.awaitTakeback(".nvim.lua")
	p.Open(".nvim.lua")
	p.Edit(".nvim.lua", "mine\n")
	p.Save(".nvim.lua")
	p.model("touch look")
	assert.Equal(t, "mine\n", p.Read(".nvim.lua"))
}

func TestAPatchToWhatRunsUnaskedAsksAndSaysWhy(t *testing.T) {
	inProjects(t, func(p project) {
		p.user(`git init -q; git config core.hooksPath tools/hooks; git init -q a/b/c; git -C a/b/c config include.path ../../../../far/off/git.conf
			git init -q d; echo lefthook run > d/.git/hooks/pre-commit`)
		p.model("touch look")
		for name, tool := range map[string]string{
			".vscode/tasks.json": "VS Code", "tools/hooks/pre-commit": "git", "far/off/git.conf": "git", "d/lefthook-local.yml": "a hook of git's",
		} {
			for _, decision := range []thread.Decision{thread.Decline, thread.Accept} {
				asked, _ := play(p.Editor, editortest.Patch(p.id, "*** Add File: "+name+"\n+x\n"), decision)
				require.Len(p, asked, 1, name)
				assert.Contains(p, asked[0].Reason, name+" can make "+tool+" run programs by itself")
				assert.Equal(p, decision == thread.Accept, p.has(name))
			}
		}
	})
}

func TestASubmoduleCannotBePointedElsewhere(t *testing.T) {
	inProjects(t, func(p project) {
		p.user(`git init -q ../far; git -C ../far commit -q --allow-empty -m far; git init -q; git submodule -q add "$PWD/../far" sub
			echo 'cp -r .git/modules/sub sub/.g; echo "gitdir: .g" > sub/.git' > hidden.sh`) // so that no rule sees it
		_, result := play(p.Editor, editortest.Exec(p.id, "sh hidden.sh"), thread.Decline)
		assert.Contains(p, result, "cannot create sub/.git")
		assert.Equal(p, "gitdir: ../.git/modules/sub\n", p.Read(p.id+":sub/.git"))
	})
}
