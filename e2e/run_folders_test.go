package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestRunInAnotherFolderWithFurtherRoots(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{
		Parent: "/var/tmp", Env: []string{"TMPDIR=/tmp"}, Files: stage.Files{"app/a": "", "lib/a": ""}, Remotes: []stage.Remote{{ID: "devbox"}},
	})
	far := set.Root + "/far"
	testrig.WriteFile(t, far+"/a", "")
	set.Model.Play(
		editortest.Patch("local", "*** Add File: here\n+text\n*** Add File: ../lib/b\n+text\n"),
		editortest.Patch("devbox", "*** Add File: "+far+"/b\n+text\n"), scripted.Say("Done."))
	succeed(t, set, "run", "-C", "app", "--add-dir", "../lib", "--add-dir", "devbox:"+far, "go")
	set.Model.Play(editortest.Patch("local", "*** Add File: ../lib/c\n+text\n"), scripted.Say("Done."))
	succeed(t, set, "run", "-C", "app", "--resume", "last", "go on")
	for _, made := range []string{set.Path("app/here"), set.Path("lib/b"), set.Path("lib/c"), far + "/b"} {
		assert.FileExists(t, made)
	}

	assert.Contains(t, succeed(t, set, "diff", "-C", "app").stdout, "lib/c")
	succeed(t, set, "-C", "app", "undo")
	assert.NoFileExists(t, set.Path("lib/c"))

	for _, row := range [][3]string{
		{"-C", "", "-C cannot be empty"},
		{"-C", "gone", "-C gone: no such file or directory"},
		{"-C", "app/a", "-C app/a: not a directory"},
		{"--add-dir", "", "--add-dir cannot be empty"},
		{"--add-dir", "gone", "no such file or directory"},
		{"--add-dir", "app/a", "it is not a folder"},
		{"--add-dir", "/", "name a folder below /"},
		{"--add-dir", set.Root, "it holds your home folder"},
		{"--add-dir", "prod:/srv", "that machine is not selected"},
	} {
		result := finish(t, program(t, set, "run", row[0], row[1], "go"))
		assert.Equal(t, 1, result.status, row)
		assert.Contains(t, result.stderr, row[2])
	}
}

func TestRunAsksOnceForARepository(t *testing.T) {
	files := stage.Files{".git/HEAD": "ref: refs/heads/main\n", ".git/objects/.keep": "", ".git/refs/.keep": "", "app/a": ""}
	set := editortest.SetStage(t, stage.Plan{Parent: "/var/tmp", Env: []string{"TMPDIR=/tmp"}, Files: files})
	set.Model.Play(editortest.Patch("", "*** Add File: ../b\n+text\n"), editortest.Patch("", "*** Add File: ../c\n+text\n"), scripted.Say("All done."))
	user := sitAt(t, program(t, set, "run", "-C", "app", "go"))
	user.see("Let the agent change files in all of")
	user.see("[y]es, for this thread")
	user.see("Your choice")
	user.press("y\n")
	user.see("All done.")
	_, status := user.leave()
	assert.Equal(t, 0, status)
	assert.FileExists(t, set.Path("c"))
}
