//go:build sandbox

package confined

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

const (
	settingsFile = ".vscode/settings.json"
	hookFile     = ".husky/pre-commit"
)

// inTrackingProjects has a repository that tracks settings. On its branch "theirs" they differ. Its origin is
// a bare repository in the workspace, which a colleague pushes to. The thread has its git grant.
func inTrackingProjects(t *testing.T, test func(project)) {
	t.Parallel()
	onEachBackend(t, func(p project) {
		p.user(`git init -qb main; git config user.name U; git config user.email u@localhost; git config core.hooksPath tools/hooks
			mkdir -p .vscode .husky tools/hooks; echo far.git > .gitignore
			for f in a b .vscode/settings.json .vscode/tasks.json .husky/pre-commit .husky/pre-push tools/hooks/lib; do echo 1 > $f; done
			git add .; git commit -qm first
			git switch -qc theirs; echo 2 > .vscode/settings.json; git commit -qam settings
			mkdir .idea; echo 2 | tee .idea/x.xml tools/hooks/lib > .husky/pre-commit; git add .; git commit -qm hooks; git switch -q main
			git clone -q --bare . far.git; git remote add origin "$PWD/far.git"; git fetch -q; git branch -qu origin/main
			git clone -q far.git ../colleague-` + p.id)
		p.git("git tag start", "git")
		test(p)
	})
}

// onEachBackend is half of inProjects, for long tests: one back end on each machine.
func onEachBackend(t *testing.T, test func(project)) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		backend := map[string]string{"local": sandbox.Bubblewrap, "devbox": sandbox.Landlock}[id]
		ed.StartThread(thread.Update{})
		editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
			ThreadID: ed.ThreadID, EnvironmentID: id,
			Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.WorkspaceWrite, SandboxBackend: backend},
		})
		test(project{t, ed, id})
	})
}

// colleague pushes a commit that appends to a file.
func (p project) colleague(branch, file string) {
	p.user("cd ../colleague-" + p.id + "; git fetch -q; git checkout -qB " + branch + " origin/main; echo more >> " + file +
		"; git add .; git commit -qm more; git push -q origin " + branch)
}

var namedFiles = regexp.MustCompile(`would change (".*"), which`)

// ask returns the files that each question names, or else its kind.
func (p project) ask(script string, decision thread.Decision) (questions, result string) {
	asked, result := play(p.Editor, editortest.Exec(p.id, script), decision)
	var all []string
	for _, approval := range asked {
		switch files := namedFiles.FindStringSubmatch(approval.Reason); {
		case strings.Contains(approval.Title, "outside the sandbox"):
			all = append(all, "outside")
		case files != nil:
			all = append(all, strings.NewReplacer(`"`, "", ",", "").Replace(files[1]))
		default:
			all = append(all, string(approval.Kind))
		}
	}
	return strings.Join(all, "; "), result
}

// git runs a script that must succeed, with nothing blocked, after just those questions.
func (p project) git(script, want string) {
	p.Helper()
	questions, result := p.ask(script, thread.Accept)
	assert.Equal(p, want, questions, "%s\n%s", script, result)
	assert.NotContains(p, result, "sandbox", script)
	require.Contains(p, result, "exited with code 0", script)
	require.Empty(p, p.takebacks(), script)
}

func (p project) warnings() (text string) {
	for _, warning := range editortest.Events[thread.Warning](p.Editor) {
		text += warning.Message + "\n"
	}
	return text
}

func TestGitAsksOnceBeforeItWritesSettings(t *testing.T) {
	const hooks = hookFile + " .idea/x.xml tools/hooks/lib"
	const all = hookFile + " .idea/x.xml " + settingsFile + " tools/hooks/lib"
	inTrackingProjects(t, func(p project) {
		p.user("echo mine | tee a > " + settingsFile)
		questions, _ := p.ask("git stash", thread.Decline)
		assert.Equal(p, settingsFile, questions)
		assert.Empty(p, p.user("git stash list"), "a no runs nothing")
		p.git("git stash push a && git stash pop", "")
		p.git("git stash", settingsFile)
		assert.Empty(p, p.user("git status -s"))
		p.git("git stash pop", settingsFile)
		assert.Equal(p, "mine\nmine\n", p.user("git stash list; cat a "+settingsFile))

		for _, row := range [][2]string{
			{"git checkout -- .", settingsFile}, // destructive too, in the same question
			{"git switch theirs", all},
			{"git checkout -", all},
			{"git switch -c work && echo 2 > a && git commit -am a", ""},
			{"git cherry-pick theirs~", settingsFile},
			{"git revert HEAD", settingsFile},
			{"git rebase main", ""},
			{"git reset --hard HEAD~2", "command"},
			{"git rebase theirs", all},
			{"git restore --source main --staged --worktree .vscode && git commit -m back", settingsFile},
			{"git switch main && git merge work", hooks},
			{"git reset --hard start", hooks},
			{"git mv .husky/pre-push .husky/post-push", ".husky/post-push .husky/pre-push"},
			{"git commit -m moved && git rm .husky/post-push && git commit -m gone", ".husky/post-push"},
			{"git reset --hard start", ".husky/pre-push"},
		} {
			p.git(row[0], row[1])
			assert.NotContains(p, p.user("git status -s"), " M ", row[0])
		}

		p.git("git worktree add side theirs", "side/"+strings.ReplaceAll(all, " ", " side/"))
		assert.Empty(p, p.user("git -C side status -s; git worktree remove side"))
		p.user("echo {} > .vscode/mine.json")
		p.git("git clean -fd", ".vscode/mine.json")

		p.colleague("main", hookFile)
		p.git("git pull", hookFile)
		p.colleague("main", settingsFile)
		p.git("git fetch && git rebase origin/main", settingsFile)
		assert.Equal(p, "1\nmore\n1\nmore\n", p.user("git status -s; cat "+hookFile+" "+settingsFile))
	})
}

func TestGitAsksBeforeItGoesOnWithARebase(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user("git switch -qc work; echo 2 > a; git commit -qam a; echo 3 > " + settingsFile + "; git commit -qam settings; " +
			"git switch -q main; echo 3 > a; git commit -qam other; git switch -q work")
		for _, row := range [][2]string{{"! git rebase main", "git rebase --abort"}, {"! git rebase main", "echo 4 > a && git add a && git rebase --continue"}} {
			p.git(row[0], settingsFile)
			p.git(row[1], settingsFile)
		}
		assert.Equal(p, "4\n3\n", p.user("git status -s; cat a "+settingsFile))
	})
}

func TestGitBringsBackAFolderOfHooks(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user("git config core.hooksPath hooks; git switch -qc hooked; mkdir hooks; touch hooks/lib; git add .; git commit -qm hooks; git switch -q main")
		p.git("git switch hooked", "hooks/lib")
		assert.True(p, p.has("hooks/lib"))
	})
}

func TestGitGetsOnlyTheNamedSettings(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.background("true") // its sentry must not take the files back
		p.user("git config core.fsmonitor 'touch ../ran; false'")
		p.ask("git switch theirs; exec 2>/dev/null; echo x > .husky/pre-push; echo x > .vscode/tasks.json; echo x > .husky/new; true", thread.Accept)
		assert.False(p, p.has("../ran"), "the repository's programs run only in the sandbox")
		assert.NoFileExists(p, p.path(".husky/new"))
		p.ask("echo x > "+settingsFile, thread.Decline)
		assert.Equal(p, "?? up\n2\n2\n", p.user("git status -s; cat "+hookFile+" "+settingsFile))
		assert.Empty(p, p.takebacks())
	})
}

func TestGitThatHasPartlyRunIsNotRepeated(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user("git config alias.shelve stash; echo mine > " + settingsFile)
		for _, script := range []string{"git shelve", "echo 2 > a && git stash push a && touch ../made"} {
			questions, result := p.ask(script, thread.Accept)
			assert.Empty(p, questions, script)
			assert.Contains(p, result, "do not repeat the command", script)
		}
		assert.Equal(p, "2\nmine\n", p.user("git stash list | wc -l; cat "+settingsFile))
		assert.Regexp(p, `(?s)kept git from writing.*settings.json.*half-way.*made`, p.warnings())

		asked, _ := play(p.Editor, escalated(p.id, "git checkout -- .vscode"), thread.Decline)
		require.Len(p, asked, 1)
		assert.Contains(p, asked[0].Title, "outside the sandbox", "to finish the job")

		p.user(`git config core.sshCommand 'echo "ssh: connect to host: Network is unreachable" >&2; false'; git remote set-url origin localhost:far`)
		questions, _ := p.ask("git stash && git pull && git stash pop", thread.Decline)
		assert.Equal(p, "outside", questions)
		assert.Equal(p, "2\n", p.user("git stash list | wc -l"), "it is asked before anything runs")
	})
}

func TestADaysGitBesideSettingsTakesOneApproval(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.colleague("remote-only", "c")
		for _, script := range []string{
			"git switch -c work", "echo 2 > a && git add a && git commit -m a", "echo 3 > b && git stash -u && git switch main && git stash pop",
			"echo 3 > a && git commit -am other", "! git merge work", "git merge --abort", "! git merge work", "echo 4 > a && git add a && git commit --no-edit",
			"git switch work && echo 2 > d && git add d && git commit -m d && git rebase main", "git push -u origin work", "git tag v1 && git push --tags",
			"git fetch && git switch remote-only", "git branch -m renamed", "git switch work && git pull --rebase", "git config pull.rebase true",
			"git worktree add -b side trees/side", "cd trees/side && echo 5 > b && git commit -am side",
			"git switch main && git merge work && git push && git branch -d work",
		} {
			p.git(script, "")
		}
		p.colleague("main", "c")
		p.git("git pull", "")
		assert.Equal(p, "branch.main.merge refs/heads/main\nbranch.renamed.merge refs/heads/remote-only\n?? trees/\n",
			p.user("git config --get-regexp 'branch.*merge'; git status -s; git -C trees/side status -s"))
		assert.Empty(p, p.warnings())
	})
}

func TestSubmodulesAndWorktreesTakeNoFurtherApproval(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user(`lib=$(cd ..; pwd)/lib; for r in $lib $lib-inner; do git init -q $r; mkdir $r/.vscode; echo {} > $r/.vscode/tasks.json
				git -C $r add .; git -C $r commit -qm first; done
			git -C $lib submodule -q add $lib-inner inner; git -C $lib commit -qm inner
			for s in cloned absent; do git submodule -q add $lib $s; done; git config -f .gitmodules submodule.absent.update checkout; git commit -qam modules
			git submodule -q deinit absent; rm -rf .git/modules/absent; git submodule -q update --init --recursive cloned
			git -C cloned commit -q --allow-empty -m ahead; git worktree add -q --detach mine`)
		for _, script := range []string{
			"submodule update --init --recursive", "submodule update --recursive", `submodule add "$PWD/../lib" added`, "commit -qm added",
			"worktree add --detach side", "worktree move side moved", "worktree remove moved",
		} {
			p.git("git -c protocol.file.allow=always "+script, "")
		}
		assert.Equal(p, "?? mine/\n{}\n", p.user("git status -s; cat absent/inner/.vscode/tasks.json"))
		assert.Empty(p, p.warnings())

		p.user(`printf '[submodule "m%d"]\nurl = x\n' $(seq 200) >> .git/config`) // with the others, too many
		for _, script := range []string{"git worktree remove mine", "git submodule update"} {
			questions, _ := p.ask(script, thread.Decline)
			assert.Equal(p, "outside", questions, script)
		}
	})
}

func TestBlockedConfigIsNeverSilent(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user("echo 'git config core.hooksPath .husky/_; true' > prepare") // as husky's does
		questions, result := p.ask("sh prepare", thread.Accept)
		assert.Empty(p, questions)
		assert.Regexp(p, `(?s)code 0.*that step was not done.*config`, result)
		assert.Regexp(p, `kept git from writing.*config`, p.warnings())

		play(p.Editor, scripted.Use("exec_command", map[string]any{
			"cmd": "until [ -e go ]; do sleep .02; done; sh prepare", "environment_id": p.id, "yield_time_ms": 250,
		}), thread.Decline)
		id, err := strconv.Atoi(regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(p.LastRequest().LastResult())[1])
		require.NoError(p, err)
		p.user("touch go")
		_, result = play(p.Editor, scripted.Use("write_stdin", map[string]any{"session_id": id, "yield_time_ms": 30_000}), thread.Decline)
		assert.Contains(p, result, "that step was not done", "after it has outlived its call")

		// A command that may note a branch cannot slip anything else in.
		before := p.user("git config --local --list | sort")
		for _, change := range []string{"core.pager x", "--unset core.hooksPath", "remote.origin.url elsewhere", "remote.origin.pushurl elsewhere"} {
			takebacks := len(p.takebacks())
			p.user("echo 'git config " + change + "' > prepare")
			p.ask("git switch main && sh prepare", thread.Decline)
			assert.Equal(p, before, p.user("git config --local --list | sort"), change)
			assert.Len(p, p.takebacks(), takebacks+1, change)
		}
	})
}

func TestGitThatWritesTooManySettingsToNameAsksToLeave(t *testing.T) {
	inTrackingProjects(t, func(p project) {
		p.user("mkdir .idea; for i in $(seq 100); do touch .idea/$i; done")
		questions, _ := p.ask("git stash -u", thread.Decline)
		assert.Len(p, strings.Fields(questions), 100)
		p.user("touch .idea/101")
		questions, _ = p.ask("git stash -u", thread.Decline)
		assert.Equal(p, "outside", questions)
	})
}
