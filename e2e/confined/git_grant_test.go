//go:build sandbox

package confined

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// A checkout is a machine whose folder is a repository with one commit.
type checkout struct {
	*editortest.Editor
	t  *testing.T
	id string
}

func inCheckouts(t *testing.T, test func(t *testing.T, c checkout)) {
	files := stage.Files{"top": "one\n", "app/main": "one\n", "private/key": "walrus"}
	onBoth(t, stage.Plan{Files: files}, func(t *testing.T, ed *editortest.Editor, id string) {
		c := checkout{ed, t, id}
		c.user("git init -qb main && git config user.name U && git config user.email u@localhost && git add . && git commit -qm first")
		test(t, c)
	})
}

// user runs a script as the user would, and returns its output.
func (c checkout) user(script string) string {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = c.Dir(c.id)
	output, err := cmd.CombinedOutput()
	require.NoError(c.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

// answer plays a call, and returns the kind of each question, or "outside" for one about leaving the sandbox.
func (c checkout) answer(call scripted.Reply, decision thread.Decision) (questions, result string) {
	asked, result := play(c.Editor, call, decision)
	var kinds []string
	for _, approval := range asked {
		if kinds = append(kinds, string(approval.Kind)); strings.Contains(approval.Title, "outside the sandbox") {
			kinds[len(kinds)-1] = "outside"
		}
	}
	return strings.Join(kinds, " "), result
}

// accept runs a script that must succeed after just those questions.
func (c checkout) accept(script, want string) string {
	c.t.Helper()
	questions, result := c.answer(editortest.Exec(c.id, script), thread.Accept)
	assert.Equal(c.t, want, questions, "%s\n%s", script, result)
	assert.Contains(c.t, result, "exited with code 0", script)
	return result
}

func (c checkout) decline(call scripted.Reply, want string) string {
	c.t.Helper()
	questions, result := c.answer(call, thread.Decline)
	assert.Equal(c.t, want, questions, result)
	return result
}

func TestADaysGitTakesOneApproval(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		c.accept("git status && git branch -a && git stash list && git log --oneline", "")
		assert.NotContains(t, c.accept("echo two >> top && git add top | tail", "git"), "again")
		for _, script := range []string{
			"git commit -m second", "echo three >> top && git stash", "git stash pop", "git branch work", "git switch work", "git commit -am third",
			"git switch main && touch new && git add new && git commit -m fourth", "git switch work && git rebase main", "git switch main && git merge work",
			"git branch -d work", "cd app && git tag v1",
		} {
			c.accept(script, "")
		}
		assert.Equal(t, "third\nfourth\nsecond\nfirst", c.user("git log --format=%s v1"))

		question := c.State().Approvals[0]
		assert.Equal(t, "Let commands change the git history of "+c.Dir(c.id)+" on "+c.id+", for the rest of this thread?", question.Title)
		assert.Equal(t, []thread.Decision{thread.AcceptForThread, thread.Decline, thread.Cancel}, question.Choices)

		c.decline(editortest.Exec(c.id, "git reset --hard HEAD~"), "command")
		c.decline(editortest.Exec(c.id, "echo x >> .git/config"), "outside")
		c.decline(editortest.Exec(c.id, "touch .git/hooks/pre-commit"), "outside")
		assert.NoFileExists(t, c.Path(c.id+":.git/hooks/pre-commit"))
		c.decline(editortest.Patch(c.id, "*** Add File: .git/made\n+text\n"), "patch")

		c.StartThread(thread.Update{})
		c.decline(editortest.Exec(c.id, "touch ran; git stash"), "git")
		assert.NoFileExists(t, c.Path(c.id+":ran"), "a decline runs nothing")
	})
}

func TestTheGitGrantFindsItsRepository(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		c.user("git clone -q . ../other-$$ && git -c protocol.file.allow=always submodule -q add ../other-$$ sub && git commit -qm sub && " +
			"git worktree add -q -b linked linked && git -C sub config user.name U && git -C sub config user.email u@localhost")
		for _, row := range []struct{ cwd, script, in string }{
			{"app", "git commit --allow-empty -m app", "."},
			{".", "git -C sub commit --allow-empty -m sub", "sub"},
			{"sub", "git commit --allow-empty -m inner", "sub"},
			{".", "cd linked && git commit --allow-empty -m cd", "linked"},
			{"linked", "git commit --allow-empty -m linked", "linked"},
		} {
			startIn(c.Editor, c.id, row.cwd, thread.Update{})
			c.accept(row.script, "git")
			c.accept(row.script, "")
			assert.True(t, strings.HasSuffix(row.script, c.user("git -C "+row.in+" log -1 --format=%s")), row.script)
		}

		startIn(c.Editor, c.id, ".", thread.Update{})
		c.accept("mkdir new && cd new && git init -q && touch a && git add a", "")
		c.accept("cd new && git rm --cached a", "")

		c.user("ln -s " + c.Dir(c.id) + " ../link-to-" + c.id)
		startIn(c.Editor, c.id, "../link-to-"+c.id, thread.Update{})
		c.accept("echo two > top && git stash", "git")
		c.accept("git stash pop", "")

		c.user("mkdir fake && echo 'gitdir: /var/tmp' > fake/.git")
		assert.Contains(t, c.decline(editortest.Exec(c.id, "git -C fake commit"), ""), "not a git repository")
	})
}

func TestGitThatNeedsMoreAsksToLeaveTheSandbox(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		c.accept("git commit --allow-empty -m second", "git")
		c.accept("git config a.b c", "outside")
		c.accept("git remote add origin nowhere", "")
		c.accept("git remote set-url origin .git/far.git", "outside")
		c.accept("git worktree add ../beside-"+c.id, "outside")

		c.user("git config commit.gpgSign true && git config gpg.program false")
		assert.Contains(t, c.decline(editortest.Exec(c.id, "git commit --allow-empty -m signed 2>&1 | tail"), "outside"), "gpg failed")
	})
}

func TestTheGitGrantIsOfferedInPlaceOfLeavingTheSandbox(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		questions, result := c.answer(escalated(c.id, "git commit --allow-empty -m second"), thread.Accept)
		assert.Equal(t, "git", questions, result)
		assert.Contains(t, c.decline(escalated(c.id, "git commit -m empty"), ""), "nothing to commit")
		c.decline(escalated(c.id, "git commit -m empty"), "outside")

		c.StartThread(thread.Update{})
		c.user("echo 'git tag v1' > release")
		assert.Contains(t, c.accept("sh release", "git"), "may have been done twice")
		assert.Equal(t, "v1", c.user("git tag"))
	})
}

func TestGitUnderEachSetting(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		const script = "git commit --allow-empty -m more | tail"
		commit := editortest.Exec(c.id, script)
		update := func(settings thread.Update) {
			editortest.Call(c.Editor, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: c.Thread().ThreadID, Settings: settings})
		}
		c.StartThread(thread.Update{ApprovalPolicy: new(thread.Never)})
		assert.Regexp(t, "^Refused: .*never", c.decline(commit, ""))

		update(thread.Update{ApprovalPolicy: new(thread.Untrusted)})
		c.accept(script, "git command")
		c.accept(script, "command")

		update(thread.Update{ApprovalPolicy: new(thread.OnRequest), SandboxMode: new(sandbox.ReadOnly)})
		c.decline(commit, "outside")
		update(thread.Update{SandboxMode: new(sandbox.WorkspaceWrite), Mode: new(thread.PlanMode)})
		assert.Regexp(t, "^Refused: .*plan mode", c.decline(commit, ""))

		app := machine.Path(c.Path(c.id + ":app"))
		owners := thread.EnvironmentConfig{State: thread.ConfigReady, WorkspaceRoots: []machine.Path{app}}
		update(thread.Update{Mode: new(thread.DefaultMode), Environments: &[]thread.Selection{{EnvironmentID: c.id, Cwd: app, Config: owners}}})
		c.decline(commit, "outside")
		c.decline(editortest.Exec(c.id, "touch ../made"), "outside")
		assert.Equal(t, "3", c.user("git rev-list --count HEAD"))

		testrig.WriteFile(t, c.Home+"/rules/git.rules", `prefix_rule(["git", "commit"], outside_sandbox=True)`)
		c.StartThread(thread.Update{ApprovalPolicy: new(thread.Never)})
		c.accept(script, "")
		assert.Equal(t, "4", c.user("git rev-list --count HEAD"))
	})
}

func TestTheRepositoryIsOfferedAsARoot(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		configure(t, c.Editor, "deny_read = ['private']")
		threadID := startIn(c.Editor, c.id, "app", thread.Update{})
		assert.Contains(t, c.accept("echo two > ../top && echo two > main", "folder"), `updated "main"`)
		editortest.Call(c.Editor, wire.TurnUndo, wire.TurnUndoParams{ThreadID: threadID})
		assert.Empty(t, c.user("git status --short"))

		c.decline(editortest.Patch(c.id, "*** Add File: ../patched\n+text\n"), "")
		assert.FileExists(t, c.Path(c.id+":patched"))
		assert.NotContains(t, c.accept("cat ../private/key; touch ../made", ""), "walrus")
		c.decline(editortest.Exec(c.id, "git add .."), "outside") // in the sandbox, private/key would pass for deleted
		c.decline(editortest.Exec(c.id, "touch ../../beyond"), "outside")

		startIn(c.Editor, c.id, "app", thread.Update{})
		for _, row := range [][2]string{{"first", "folder"}, {"second", ""}} {
			questions, result := c.answer(editortest.Patch(c.id, "*** Add File: ../"+row[0]+"\n+text\n"), thread.Accept)
			assert.Equal(t, row[1], questions, result)
			assert.FileExists(t, c.Path(c.id+":"+row[0]))
		}

		startIn(c.Editor, c.id, "app", thread.Update{})
		for _, want := range []string{"folder", "patch"} {
			c.decline(editortest.Patch(c.id, "*** Add File: ../third\n+text\n"), want)
		}
		assert.NoFileExists(t, c.Path(c.id+":third"))

		startIn(c.Editor, c.id, "app", thread.Update{})
		c.user("git rm -rq private && git commit -qm public && echo two > top")
		c.accept("git stash", "git")
		assert.Equal(t, "one", c.user("cat top"), "one question covers the git folder and the files")
	})
}

func TestGitDoesNotCommitAHiddenFolderAsDeleted(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		configure(t, c.Editor, "deny_read = ['**/private']")
		c.accept("echo two > top && git commit -am second", "outside")
		assert.Equal(t, "top", c.user("git show --name-only --format="))
	})
}

func TestARepositoryThatHoldsTheHomeFolderIsNeverOffered(t *testing.T) {
	inCheckouts(t, func(_ *testing.T, c checkout) {
		c.user("rm -rf .git && git init -q " + c.Root)
		c.decline(editortest.Exec(c.id, "touch ../made"), "outside")
		c.decline(editortest.Exec(c.id, "git add ."), "outside")
	})
}

func TestTheModelIsToldThatItsCommandRanTwice(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		result := c.accept("echo ran >> log.txt; touch ../made", "outside")
		assert.Regexp(t, "again, outside the sandbox.*sandbox seems to have blocked it: touch.*done twice", result)
		assert.Equal(t, "ran\nran", c.user("cat log.txt"))
	})
}

func TestTheLimitsOfWhatGitIsGivenBeforehand(t *testing.T) {
	inCheckouts(t, func(t *testing.T, c checkout) {
		// The repository is the last of so many folders.
		tagAfter := func(folders int) scripted.Reply {
			steps := []string{"touch ran"}
			for i := range folders - 1 {
				steps = append(steps, fmt.Sprintf("false && git -C /absent/%d tag v1", i))
			}
			return editortest.Exec(c.id, strings.Join(steps, "; ")+"; git tag v1")
		}
		c.decline(tagAfter(32), "git")
		assert.NoFileExists(t, c.Path(c.id+":ran"), "the question came first")
		assert.Contains(t, c.decline(tagAfter(33), ""), "The sandbox seems to have blocked it")
		assert.Empty(t, c.user("git tag"))

		c.user(`printf '[submodule "m%d"]\nurl = x\n' $(seq 200) >> .git/config`)
		c.accept("git submodule update", "git")
		c.user("git config submodule.m201.url x")
		c.decline(editortest.Exec(c.id, "git submodule update"), "outside")
	})
}
