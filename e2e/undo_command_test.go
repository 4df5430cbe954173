package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

// succeed runs agent-sidecar, which must exit with 0.
func succeed(t *testing.T, set *stage.Stage, args ...string) finished {
	t.Helper()
	result := finish(t, program(t, set, args...))
	require.Equal(t, 0, result.status, result.stderr)
	return result
}

// editedTwice has a thread whose two turns took devbox's file from "one" to "two" and then to "three".
func editedTwice(t *testing.T) (set *stage.Stage, path string) {
	t.Helper()
	const name = "it's $a.txt"
	set = editortest.SetStage(t, stage.Plan{Config: askNever, Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{name: "one\n"}}}})
	set.Model.Play(editortest.Patch("devbox", "*** Update File: "+name+"\n-one\n+two\n"), scripted.Say("Done."))
	succeed(t, set, "run", "first")
	set.Model.Play(editortest.Patch("devbox", "*** Update File: "+name+"\n-two\n+three\n"), scripted.Say("Done."))
	succeed(t, set, "run", "--resume", "last", "second")
	return set, set.Path("devbox:" + name)
}

func TestDiffUndoAndRedoCommands(t *testing.T) {
	set, path := editedTwice(t)
	assert.Equal(t, "[devbox] update it's $a.txt (+1 -1)\n@@ -1,1 +1,1 @@\n-two\n+three\n", succeed(t, set, "diff").stdout)
	assert.Contains(t, succeed(t, set, "diff", "--all").stdout, "-one\n+three\n")

	assert.Contains(t, succeed(t, set, "undo").stdout, "a.txt")
	assert.Equal(t, "two\n", testrig.ReadFile(t, path))
	succeed(t, set, "redo")
	assert.Equal(t, "three\n", testrig.ReadFile(t, path))
	assert.Equal(t, 1, finish(t, program(t, set, "redo")).status)
}

func TestUndoPrintsTheCommandThatTakesTheEarlierVersion(t *testing.T) {
	set, path := editedTwice(t)
	require.NoError(t, os.WriteFile(path, []byte("mine\n"), 0o644))
	conflict := finish(t, program(t, set, "undo"))
	assert.Equal(t, 3, conflict.status)
	assert.Equal(t, "mine\n", testrig.ReadFile(t, path))

	offer := regexp.MustCompile(`agent-sidecar (undo .*)`).FindStringSubmatch(conflict.stderr)
	require.NotNil(t, offer, conflict.stderr)
	pasted := exec.CommandContext(testrig.Context(t), "bash", "-c", `"$0" `+offer[1], testrig.Binary(t))
	pasted.Dir, pasted.Env = filepath.Dir(path), set.Environ()
	assert.Equal(t, 0, finish(t, pasted).status)
	assert.Equal(t, "two\n", testrig.ReadFile(t, path))
}

func TestUndoTakesTheEarlierVersionsOfManyFilesAtOnce(t *testing.T) {
	files := stage.Files{}
	for name := range strings.FieldsSeq("a b c d e f g h i j k l") {
		files[name] = "old\n"
	}
	set := editortest.SetStage(t, stage.Plan{Config: askNever, Files: files})
	set.Model.Play(editortest.Exec("", "sed -i.bak s/old/new/ ?"), scripted.Say("Done."))
	succeed(t, set, "run", "go")
	for name := range files {
		testrig.WriteFile(t, set.Path(name), "mine\n")
	}
	assert.Contains(t, finish(t, program(t, set, "undo", "--overwrite-all")).stderr, "needs --turn")
	offers := finish(t, program(t, set, "undo")).stderr
	assert.Equal(t, 10, strings.Count(offers, " --overwrite "))

	offer := regexp.MustCompile(`all 12:\n  agent-sidecar (.*)`).FindStringSubmatch(offers)
	require.NotNil(t, offer, offers)
	succeed(t, set, strings.Fields(offer[1])...)
	for name, text := range files {
		assert.Equal(t, text, testrig.ReadFile(t, set.Path(name)))
	}
	succeed(t, set, "redo")
	assert.Equal(t, "mine\n", testrig.ReadFile(t, set.Path("l")))
}

func TestDiffShowsAMoveAndItsUndoCanBeTriedAgain(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever, Files: stage.Files{".gitignore": "out*\n", "out/o": "1\n"}})
	set.Model.Play(editortest.Exec("", "mv out out2"), scripted.Say("Done."))
	succeed(t, set, "run", "go")
	diff := succeed(t, set, "diff")
	assert.Equal(t, "[local] out2: it was moved here from out\n", diff.stdout)
	assert.NotContains(t, diff.stderr, "no changes")

	require.NoError(t, os.Mkdir(set.Path("out"), 0o755))
	assert.Equal(t, 3, finish(t, program(t, set, "undo")).status)
	require.NoError(t, os.Remove(set.Path("out")))
	succeed(t, set, "undo")
	assert.FileExists(t, set.Path("out/o"))
}

func TestRewindCommand(t *testing.T) {
	set, path := editedTwice(t)
	assert.Equal(t, "  1  second\n  2  first\n", succeed(t, set, "rewind").stdout)
	assert.Contains(t, finish(t, program(t, set, "rewind", "3")).stderr, "no message number 3")

	require.NoError(t, os.WriteFile(path, []byte("mine\n"), 0o644))
	assert.Equal(t, 3, finish(t, program(t, set, "rewind", "1")).status)
	require.NoError(t, os.WriteFile(path, []byte("three\n"), 0o644))

	assert.Equal(t, "second\n", succeed(t, set, "rewind", "1").stdout)
	assert.Equal(t, "two\n", testrig.ReadFile(t, path))
	assert.Equal(t, "  1  first\n", succeed(t, set, "rewind").stdout)
}

func TestUndoSaysWhenAnEditorHasTheThread(t *testing.T) {
	editor := editortest.Start(t, stage.Plan{Config: askNever})
	assert.Contains(t, finish(t, program(t, editor.Stage, "undo")).stderr, "this folder has no")
	editor.Turn("go", editortest.Patch("", "*** Add File: a.txt\n+new\n"), scripted.Say("Done."))
	refused := finish(t, program(t, editor.Stage, "undo"))
	assert.Equal(t, 1, refused.status)
	assert.Contains(t, refused.stderr, "open in an editor")
	assert.FileExists(t, editor.Path("a.txt"))
}

func TestDiffNamesWhatIsNotCovered(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever})
	set.Model.Play(editortest.Exec("", "head -c 70000000 /dev/zero > huge"), scripted.Say("Done."))
	succeed(t, set, "run", "go")
	assert.Contains(t, succeed(t, set, "diff").stdout, "[local] huge is not covered, because ")
}

func TestWhatACommandChangedIsShownAsTextAndUndone(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever, Files: stage.Files{"notes.txt": "mine\n", "run.sh": "true\n"}})
	set.Model.Play(editortest.Exec("", `rm notes.txt; chmod 755 run.sh; printf '\0\1' > blob; printf '\033[2J\n' > "$(printf 'a\033[2J\nb')"`), scripted.Say("Done."))
	shown := succeed(t, set, "run", "go").stderr
	assert.Contains(t, shown, "  delete notes.txt")

	diff := succeed(t, set, "diff").stdout
	assert.Contains(t, diff, "-mine\n")
	assert.Contains(t, diff, "add blob (binary)")
	assert.Contains(t, diff, " → 755)")
	assert.Contains(t, diff, `add a\u001b[2J\nb`)
	assert.NotContains(t, shown+diff+succeed(t, set, "undo").stdout, "\x1b")
	assert.Equal(t, "mine\n", testrig.ReadFile(t, set.Path("notes.txt")))
}
