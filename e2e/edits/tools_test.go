package edits

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestPatchScenariosOnEveryMachine(t *testing.T) {
	files := stage.Files{"crlf": "a\r\nb\r\n", "latin1": "caf\xe9\nx=1\n", "real.sh": "#!/bin/sh\nold\n", "keep.txt": "keep\n"}
	ed := start(t, stage.Plan{Files: files, Remotes: devbox(files)})
	for _, id := range []string{"local", "devbox"} {
		dir := ed.Dir(id)
		testrig.Symlink(t, "real.sh", dir+"/link.sh")
		want := testrig.Tree(t, dir)

		// patch/clobber
		assert.Contains(t, result(ed, patch(id, "*** Add File: keep.txt\n+new\n")), "keep.txt: it exists already")
		assert.Contains(t, result(ed, patch(id, "*** Update File: crlf\n*** Move to: keep.txt\n")), "cannot move it to keep.txt")
		// patch/partial; hostfs has it for an ordinary user and a closed folder too
		assert.Contains(t, result(ed, patch(id, "*** Update File: crlf\n-a\n*** Add File: keep.txt/b\n")), "not a directory\nNo file was changed")
		require.Equal(t, want, testrig.Tree(t, dir))

		// patch/line-ends, patch/encoding and patch/symlink
		turn := ed.Turn("go", patch(id, "*** Update File: crlf\n-a\n+A\n*** Update File: latin1\n-x=1\n+x=2\n*** Update File: link.sh\n-old\n+new\n"), done)
		assert.Regexp(t, `^Exit code: 0\nWall time: .*\nOutput:\nSuccess.*\nM crlf\nM latin1\nM real.sh\n$`, ed.LastRequest().LastResult())
		want["crlf"], want["latin1"], want["real.sh"] = "644 A\r\nb\r\n", "644 caf\xe9\nx=2\n", "755 #!/bin/sh\nnew\n"
		require.Equal(t, want, testrig.Tree(t, dir))
		shown := editortest.Items(turn, thread.FileChanges)[0]
		assert.Equal(t, id, shown.EnvironmentID)
		assert.Equal(t, []thread.Hunk{{ID: 1, OldStart: 1, OldLines: 1, NewStart: 1, NewLines: 1, Diff: "@@ -1,2 +1,2 @@\n-a\n+A\n b\n"}}, shown.Changes[0].Hunks)
	}
}

func TestEveryFormOfAPatchReachesOnlyItsMachine(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: devbox(stage.Files{"sub dir/old": ""})})
	add := func(header, name string) string {
		return "*** Begin Patch\n" + header + "*** Add File: " + name + "\n+$HOME `id`\n*** End Patch\n"
	}
	const onDevbox = "*** Environment ID: devbox\n"

	ed.Turn("go", scripted.Reply{Calls: []scripted.Call{
		{Name: "apply_patch", Arguments: add(onDevbox, "freeform"), Freeform: true},
		scripted.NewCall("apply_patch", args{"input": add("", "parameter"), "environment_id": "devbox"}),
		scripted.NewCall("exec_command", args{"cmd": "cd 'sub dir' && apply_patch <<EOF\n" + add("", "typed") + "EOF", "environment_id": "devbox"}),
	}}, done)
	assert.Contains(t, result(ed, editortest.Exec("local", "apply_patch <<EOF\n"+add(onDevbox, "x")+"EOF")), `its patch names "devbox"`)
	assert.Contains(t, result(ed, editortest.Exec("local", "apply_patch <<EOF\n"+add("", "x")+"EOF\nls")), "must be the only command")
	assert.Contains(t, result(ed, editortest.Exec("local", "cd absent && apply_patch <<EOF\n"+add("", "x")+"EOF")), "is not a folder")
	assert.Contains(t, result(ed, patch("gpu", "*** Add File: x\n")), `"gpu" is not selected`)

	const text = "644 $HOME `id`\n"
	assert.Equal(t, map[string]string{"freeform": text, "parameter": text, "sub dir/typed": text, "sub dir/old": "644 "}, testrig.Tree(t, ed.Dir("devbox")))
	assert.Empty(t, testrig.Tree(t, ed.Dir("local")))
}

func TestReadFileAndEditFile(t *testing.T) {
	ed := start(t, stage.Plan{Config: "deny_read = ['.env']\n", Files: stage.Files{
		"f": "\ufeffone\r\ntwo\r\nthree", "long": strings.Repeat(strings.Repeat("x", 5000)+"\n", 100), "blob": "\x00\x01", ".env": "KEY=1\n",
	}})
	read := func(a args) string { return result(ed, scripted.Use("read_file", a)) }
	edit := func(path, old, replacement string) string {
		return result(ed, scripted.Use("edit_file", args{"path": path, "old_string": old, "new_string": replacement}))
	}

	assert.Equal(t, "     1\tone\n     2\ttwo\n     3\tthree\n", read(args{"path": "f"}))
	assert.Equal(t, "     2\ttwo\n[Lines 2 to 2 of 3. For more, use offset 3.]\n", read(args{"path": "f", "offset": 2, "limit": 1}))
	assert.Equal(t, "f has only 3 lines", read(args{"path": "f", "offset": 4}))
	assert.Contains(t, read(args{"path": "long"}), "x…\n[Lines 1 to 19 of 100. For more, use offset 20.]")
	assert.Contains(t, read(args{"path": "blob"}), "blob: it has NUL bytes")
	assert.Contains(t, read(args{"path": ".env"}), "hidden by deny_read")

	assert.Contains(t, edit(".env", "KEY", "X"), "hidden by deny_read")
	assert.Contains(t, edit("f", "t", "T"), "occurs more than once")
	assert.Contains(t, edit("f", "one\ntwo", "one\n2"), "M f")
	assert.Contains(t, edit("d/new", "", "fresh\n"), "A d/new")
	assert.Equal(t, []string{"\ufeffone\r\n2\r\nthree", "fresh\n"}, []string{ed.Read("f"), ed.Read("d/new")})
}

func TestAFileThatIsNotTextCanOnlyBeMovedOrReplaced(t *testing.T) {
	const utf16 = "a\x00\n\x00"
	ed := start(t, stage.Plan{Files: stage.Files{"f": utf16, "g": utf16}})
	for _, call := range []scripted.Reply{
		patch("", "*** Update File: f\n+b\n"),
		scripted.Use("edit_file", args{"path": "f", "old_string": "a", "new_string": "bc"}),
	} {
		assert.Contains(t, result(ed, call), "f: it has NUL bytes")
		assert.Equal(t, utf16, ed.Read("f"))
	}
	result(ed, patch("", "*** Update File: f\n*** Move to: moved\n*** Delete File: g\n*** Add File: g\n+text\n"))
	assert.Equal(t, map[string]string{"moved": "644 " + utf16, "g": "644 text\n"}, testrig.Tree(t, ed.Dir("local")))
}

func TestAFileThatChangesDuringApprovalIsAConflict(t *testing.T) {
	ed := start(t, stage.Plan{Config: asking, Remotes: devbox(stage.Files{"a": "a\n", "b": "b\n"})})
	ed.Model.Play(patch("devbox", "*** Update File: a\n-a\n+A\n*** Update File: b\n-b\n+B\n"), done)
	ed.Prompt("go")
	approval := ed.NextApproval()
	assert.Equal(t, []string{"b\n", "B\n"}, []string{approval.Changes[1].Before, approval.Changes[1].After})
	ed.Write("devbox:b", "b\nmine\n")
	approval.Accept()

	assert.Equal(t, thread.Failed, editortest.Items(ed.End(), thread.FileChanges)[0].Status)
	assert.Contains(t, ed.LastRequest().LastResult(), "/b: it has changed since it was read\nNo file was changed")
	assert.Equal(t, []string{"a\n", "b\nmine\n"}, []string{ed.Read("devbox:a"), ed.Read("devbox:b")})
}

func TestAcceptingSomeHunks(t *testing.T) {
	ed := start(t, stage.Plan{Config: asking, Files: stage.Files{"f": "1\n2\n3\n"}})
	accept := func(hunks []int) {
		ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept, Hunks: hunks} })
	}
	proposal := patch("", "*** Update File: f\n-1\n+one\n 2\n-3\n+three\n*** Add File: n\n+n\n")

	accept([]int{})
	assert.Contains(t, result(ed, proposal), "declined every hunk")
	accept([]int{2})
	assert.Contains(t, result(ed, proposal), "NOT applied:\nf\n@@ -1,2 +1,2 @@\n-1\n+one\n 2\nn\n@@ -0,0 +1,1 @@\n+n\n")

	assert.Equal(t, map[string]string{"f": "644 1\n2\nthree\n"}, testrig.Tree(t, ed.Dir("local")))
	assert.Len(t, editortest.Items(ed.State().Turn(), thread.FileChanges)[0].Changes[0].Hunks, 1)
}

func TestAnAcceptedHunkNeverTakesTheNameOfAFileThatStays(t *testing.T) {
	ed := start(t, stage.Plan{Config: asking, Files: stage.Files{"f": "1\n2\n", "g": "g\n"}})
	want := testrig.Tree(t, ed.Dir("local"))
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept, Hunks: []int{2, 3}} })

	for _, operations := range []string{
		"*** Update File: f\n*** Move to: h\n-1\n+one\n*** Add File: f\n+new\n",
		"*** Delete File: f\n*** Update File: g\n*** Move to: f\n",
	} {
		assert.Contains(t, result(ed, patch("", operations)), "declined to move or delete f")
		assert.Equal(t, want, testrig.Tree(t, ed.Dir("local")))
	}
}

func TestAnEditThatACrashCutShortIsRepairedAndReported(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{".agent-sidecar-ID-0.old": "precious\n"}})
	host, err := os.Hostname()
	require.NoError(t, err)
	// Version 1 of the journal, as a kill leaves it just after a file was set aside.
	testrig.WriteFile(t, ed.Home+"/journal/ID.jsonl",
		`{"version":1,"host":"`+host+`","id":"ID","phase":"staging","steps":[{"path":"file://`+ed.Path("f")+`","before":"any","after":""}]}`+"\n"+`{"phase":"applying"}`+"\n")

	ed.Turn("go", done)

	report := "An edit of " + ed.Path("f") + " was cut short by a crash, and has been rolled back."
	assert.Equal(t, map[string]string{"f": "644 precious\n"}, testrig.Tree(t, ed.Dir("local")))
	assert.Contains(t, ed.LastRequest().Text(), report)
	ed.Await(editortest.Heard(func(w thread.Warning) bool { return w.Message == "local: "+report }))
}
