package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

const lines = "1\n2\n3\n4\n5\n6\n7\n8\n"

func inRepository(t *testing.T, plan stage.Plan) *editortest.Editor {
	t.Parallel()
	plan.Files = stage.Files{"a": lines, "gone": "x", "run.sh": "x", "sub/b": "b\n", ".gitignore": "out\n"}
	ed := editortest.Start(t, plan)
	user(t, ed.Dir("local"), commitAll)
	return ed
}

func startInWorktree(ed *editortest.Editor) (top string) {
	state := editortest.Call(ed, wire.ThreadStart, wire.ThreadStartParams{Worktree: true})
	ed.ThreadID = state.ThreadID
	return string(state.Settings.Environments[0].Cwd)
}

func apply(ed *editortest.Editor) thread.Turn {
	ed.Follow(editortest.Call(ed, wire.WorktreeApply, ed.Thread()))
	return ed.End()
}

func TestAWorktreesChangesAreMergedBackInOneUndoableStep(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	top := startInWorktree(ed)
	ed.Turn("go", editortest.Exec("", "sed -i.bak s/1/one/ a; rm a.bak gone; chmod +x run.sh; mkdir -p new/deep; echo n > new/deep/n; ln -s a link; echo o > out"), scripted.Say("done"))
	assert.Equal(t, lines, ed.Read("a"))
	ed.Write("a", strings.Replace(lines, "8", "eight", 1))
	before := testrig.Tree(t, ed.Dir("local"))

	require.Equal(t, thread.Completed, apply(ed).Status)
	assert.Equal(t, " M a\n D gone\n M run.sh\n?? link\n?? new/\n", user(t, ed.Dir("local"), "git status -s"))
	assert.Equal(t, "one\n2\n3\n4\n5\n6\n7\neight\n", ed.Read("link"))
	assert.NoFileExists(t, ed.Path("out"))
	assert.Contains(t, apply(ed).Error, "no change that")

	// What was brought back can be changed again there.
	testrig.WriteFile(t, top+"/a", strings.Replace(lines, "1", "uno", 1))
	require.Equal(t, thread.Completed, apply(ed).Status)
	assert.Equal(t, "uno\n2\n3\n4\n5\n6\n7\neight\n", ed.Read("a"))

	for range 3 {
		editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
	}
	after := testrig.Tree(t, ed.Dir("local"))
	delete(after, "/.git/index")
	delete(before, "/.git/index")
	assert.Equal(t, before, after)
}

func TestAChangeThatWasBroughtBackCountsOnceInTheThreadsReview(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	top := startInWorktree(ed)
	changed := func() (paths []string) {
		review := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID, WholeThread: true})
		for _, change := range review.Changes {
			paths = append(paths, string(change.URI))
		}
		return paths
	}
	ed.Turn("go", editortest.Exec("", "echo c > sub/b; rm gone"), scripted.Say("done"))
	apply(ed)
	assert.ElementsMatch(t, []string{ed.Path("sub/b"), ed.Path("gone")}, changed())

	editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
	assert.ElementsMatch(t, []string{top + "/sub/b", top + "/gone"}, changed())

	apply(ed)
	ed.Turn("more", editortest.Exec("", "echo d > sub/b"), scripted.Say("done"))
	assert.ElementsMatch(t, []string{ed.Path("sub/b"), ed.Path("gone"), top + "/sub/b"}, changed())
}

func TestAWorktreeWithUnmergedWorkIsNeverRemoved(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	unused := startInWorktree(ed)
	editortest.Call(ed, wire.ThreadClose, ed.Thread())
	assert.NoDirExists(t, unused)

	top := startInWorktree(ed)
	ed.Turn("go", editortest.Exec("", "echo theirs > sub/b; echo new > c"), scripted.Say("done"))
	ed.Write("sub/b", "mine\n")
	assert.Contains(t, apply(ed).Error, "cannot be merged: sub/b")
	assert.NoFileExists(t, ed.Path("c"))
	editortest.Call(ed, wire.ThreadDelete, ed.Thread())
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.Contains(w.Message, top+" stays, because it has changes") }))

	remove := func() string {
		_, stderr, _ := command(t, ed, "worktree", "remove", ed.ThreadID)
		return stderr
	}
	listed, _, _ := command(t, ed, "worktree")
	assert.Contains(t, listed, ed.ThreadID+"  "+top)
	user(t, top, "git add -A; git commit -qm work; cp c "+ed.Dir("local")+"; cp sub/b "+ed.Path("sub"))
	assert.Contains(t, remove(), "commits that are on no branch")
	user(t, top, "git branch kept")
	assert.Empty(t, remove())
	assert.NoDirExists(t, filepath.Dir(top))
	assert.Equal(t, 1, strings.Count(user(t, ed.Dir("local"), "git worktree list"), "\n"))
}

func TestAWorktreeKeepsTheUsersLineEndsAndTakesABinaryFileWhole(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	user(t, ed.Dir("local"), `printf '\0\377\n1\n' > image; git add image; git commit -qm image; git config core.autocrlf input`)
	ed.Write("a", strings.ReplaceAll(lines, "\n", "\r\n"))
	ed.Write("sub/b", "b\r\n")
	top := startInWorktree(ed)
	user(t, top, `echo 9 >> a; rm sub/b; echo 2 >> image`)

	turn := apply(ed)
	require.Empty(t, turn.Error)
	assert.Equal(t, strings.ReplaceAll(lines+"9\n", "\n", "\r\n"), ed.Read("a"))
	assert.NoFileExists(t, ed.Path("sub/b"))
	assert.Equal(t, "\x00\xff\n1\n2\n", ed.Read("image"))
	assert.True(t, editortest.Items(turn, thread.FileChanges)[0].Changes[1].Binary)
	assert.Contains(t, apply(ed).Error, "no change that")
}

func TestWhatAWorktreeCannotBringBackIsNamedAndKept(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	top := startInWorktree(ed)
	user(t, top, "rm -r gone sub; mkdir gone; echo in > gone/in; echo file > sub")
	for _, name := range []string{"gone", "sub"} {
		assert.Contains(t, apply(ed).Error, "move "+ed.Path(name)+" away first")
		require.NoError(t, os.RemoveAll(ed.Path(name)))
	}
	require.Empty(t, apply(ed).Error)
	assert.Equal(t, "in\nfile\n", ed.Read("gone/in")+ed.Read("sub"))

	for _, script := range []string{"mkdir inner; cd inner; touch f; " + commitAll, "git add inner"} {
		user(t, top, script)
		_, stderr, _ := command(t, ed, "worktree", "remove", ed.ThreadID)
		assert.Contains(t, stderr, "a repository of its own, whose work you have to move yourself: inner")
		assert.FileExists(t, top+"/inner/f")
	}
}

func TestASubmoduleIsLeftBehindAndKeepsItsWorktree(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked})
	user(t, ed.Dir("local"), "mkdir lib; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib")
	top := startInWorktree(ed)
	assert.Contains(t, apply(ed).Error, "no change that")

	// Git shows nothing of a file in a submodule that is not checked out.
	for i, script := range []string{"echo work > lib/f", "cd lib; " + commitAll, "rm -rf lib/.git; git rm -qf --cached lib"} {
		user(t, top, fmt.Sprintf("echo %d > c; %s", i, script))
		require.Empty(t, apply(ed).Error, script)
		assert.Equal(t, fmt.Sprintln(i), ed.Read("c"))
		assert.NoFileExists(t, ed.Path("lib/f"))
		assert.Contains(t, apply(ed).Error, "move yourself: lib", script)
		_, stderr, _ := command(t, ed, "worktree", "remove", ed.ThreadID)
		assert.Contains(t, stderr, "move yourself: lib", script)
		assert.FileExists(t, top+"/lib/f")
	}
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return strings.HasPrefix(w.Message, "Not all was brought back") }))
}

func TestTheEditorsFilesStandForTheirCopiesInAWorktree(t *testing.T) {
	ed := inRepository(t, stage.Plan{})
	top := startInWorktree(ed)
	ed.Write("untracked", "u\n")
	file := func(name string) thread.FileRef { return thread.FileRef{URI: machine.Path(ed.Path(name))} }
	selection := func(name string) thread.Input {
		return thread.Input{Type: thread.SelectionInput, URI: file(name).URI, Text: "1", StartLine: 1, EndLine: 1}
	}
	ed.Model.Play(scripted.Say("ok"))
	ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{
		ThreadID: ed.ThreadID,
		Input:    append(editortest.Text("fix this"), selection("a"), selection("untracked")),
		Editor:   &thread.EditorView{Active: &thread.Cursor{FileRef: file("a"), Line: 2}, Open: []thread.FileRef{file("sub/b")}},
	}))
	ed.End()
	var heard strings.Builder
	for _, entry := range ed.LastRequest().History {
		heard.WriteString(entry.Text)
	}
	for _, want := range []string{`"a" on local, with the cursor on line 2`, `"sub/b" on local`, `path="` + top + `/a"`, `path="` + ed.Path("untracked")} {
		assert.Contains(t, heard.String(), want)
	}
}

func TestAWorktreeIsRefusedWithTheReason(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: "deny_read = ['sub/b']", Remotes: []stage.Remote{{ID: "devbox"}}})
	_, stderr, status := command(t, ed, "run", "--worktree", "-e", "devbox", "go")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "a worktree is made on local only, and this would work on devbox")
	_, stderr, _ = command(t, ed, "run", "--worktree", "go")
	assert.Contains(t, stderr, `would show "sub/b"`)
	_, stderr, _ = command(t, ed, "run", "-C", ed.Dir("devbox"), "--worktree", "go")
	assert.Contains(t, stderr, "a worktree needs a git repository")
	assert.Empty(t, ed.Model.Requests())
}

func TestRunInAWorktreeOfASubfolder(t *testing.T) {
	ed := inRepository(t, stage.Plan{})
	ed.Model.Play(editortest.Patch("", "*** Update File: b\n@@\n-b\n+changed\n"), scripted.Say("done"))
	_, stderr, status := command(t, ed, "run", "-C", "sub", "--worktree", "-e", "local", "go")
	require.Zero(t, status, stderr)
	assert.Contains(t, stderr, "agent-sidecar worktree apply --thread ")
	assert.Equal(t, "b\n", ed.Read("sub/b"))
	_, stderr, status = command(t, ed, "-C", "sub", "worktree", "apply")
	require.Zero(t, status, stderr)
	assert.Equal(t, "changed\n", ed.Read("sub/b"))
}

func TestASubagentsWorktree(t *testing.T) {
	ed := inRepository(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}})
	c := play(ed.Stage, script{
		"": {
			together(spawn("taken", "worktree", true), spawn("left", "worktree", true), spawn("far", "worktree", true, "environment_id", "devbox")),
			scripted.Say("waiting"), editortest.Exec("", "ls"), tell("taken", "apply_worktree", true),
		},
		"TAKEN": {editortest.Exec("", "echo t > taken")},
		"LEFT":  {editortest.Exec("", "echo l > left")},
	})
	ed.Turn("go")
	results := c.last("").Results()
	assert.Contains(t, results[2], "this subagent would work on devbox")
	assert.NotContains(t, results[3], "taken")
	assert.Equal(t, "t\n", ed.Read("taken"))
	assert.NoFileExists(t, ed.Path("left"))
	assert.Len(t, editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Changes, 1)

	left, err := os.ReadDir(ed.Home + "/worktrees")
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Contains(t, editortest.Events[thread.Warning](ed)[0].Message, "worktree apply --thread "+left[0].Name())
	_, stderr, status := command(t, ed, "worktree", "apply", "--thread", left[0].Name())
	require.Zero(t, status, stderr)
	assert.Equal(t, "l\n", ed.Read("left"))
}
