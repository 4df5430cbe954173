package e2e

import (
	"os"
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

func TestTheModelKnowsTheEditorsView(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "deny_read = ['**/*.key']", Files: stage.Files{"a.go": "content of a\n", "b.go": "", "my.key": "k"}})
	require.NoError(t, os.Symlink("my.key", ed.Path("link")))
	ref := func(name string) thread.FileRef { return thread.FileRef{URI: machine.Path(ed.Path(name))} }
	heard := 0
	news := func(active string, line int, open ...thread.FileRef) string {
		ed.Model.Play(scripted.Say("ok"))
		view := &thread.EditorView{Active: &thread.Cursor{FileRef: ref(active), Line: line}, Open: open}
		ed.Follow(editortest.Call(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.Thread().ThreadID, Input: editortest.Text("hi"), Editor: view}))
		ed.End()
		var text strings.Builder
		history := ed.LastRequest().History
		for _, entry := range history[heard:] {
			text.WriteString(entry.Text)
		}
		heard = len(history)
		return text.String()
	}

	first := news("a.go", 7, ref("a.go"), ref("b.go"), ref("my.key"), ref("link"), thread.FileRef{URI: "/etc/hostname"})
	assert.Contains(t, first, "<editor_open_files>\n\"a.go\" on local\n\"b.go\" on local\n</editor_open_files>")
	assert.Contains(t, first, `"a.go" on local, with the cursor on line 7`)
	assert.NotContains(t, first, "content of a")
	assert.NotContains(t, news("a.go", 7, ref("b.go"), ref("a.go")), "<editor_")
	moved := news("b.go", 1, ref("b.go"), ref("a.go"))
	assert.Contains(t, moved, `"b.go" on local, with the cursor on line 1`)
	assert.NotContains(t, moved, "<editor_open_files>")
	assert.Contains(t, news("my.key", 1, ref("b.go"), ref("a.go")), "<editor_active_file>\nNone.")
}

func fileOn(ed *editortest.Editor, id, path string) wire.FileReadParams {
	return wire.FileReadParams{ThreadID: ed.Thread().ThreadID, EnvironmentID: id, Path: path}
}

func TestTheUserEditsARemoteFile(t *testing.T) {
	const script = "#!/bin/sh\r\ncaf\xe9"
	ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'read-only'", Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"bin/run": script, "z": ""}}}})
	there := ed.Dir("devbox")
	require.NoError(t, os.Symlink("bin/run", there+"/link"))
	assert.Equal(t, []thread.FolderEntry{{Name: "bin", Kind: "directory"}, {Name: "link", Kind: "file"}, {Name: "z", Kind: "file"}},
		editortest.Call(ed, wire.FileList, fileOn(ed, "devbox", "")).Entries)
	assert.Equal(t, "missing", editortest.Call(ed, wire.FileStat, fileOn(ed, "devbox", "new/file")).Kind)

	loaded := editortest.Call(ed, wire.FileLoad, fileOn(ed, "devbox", "file://"+there+"/link"))
	assert.Equal(t, "link", loaded.Path)
	assert.Equal(t, script, string(loaded.Data))
	write := func(path, text, version string) (thread.FileInfo, error) {
		return editortest.Try(ed, wire.FileWrite, wire.FileWriteParams{FileReadParams: fileOn(ed, "devbox", path), Data: []byte(text), Version: version})
	}
	written, err := write("link", script+"!", loaded.Version)
	require.NoError(t, err)
	assert.Equal(t, script+"!", testrig.ReadFile(t, there+"/bin/run"))
	info, err := os.Stat(there + "/bin/run")
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&0o100)

	for _, stale := range []string{loaded.Version, ""} {
		_, err = write("link", "lost", stale)
		assert.ErrorContains(t, err, "has changed since you read it")
	}
	_, err = write("link", "", written.Version)
	require.NoError(t, err)
	_, err = write("new/file", "made", "")
	require.NoError(t, err)
	assert.Equal(t, "made", testrig.ReadFile(t, there+"/new/file"))
	_, err = write("bin", "x", "")
	assert.ErrorContains(t, err, "is not a file")

	editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
		ThreadID: ed.ThreadID, EnvironmentID: "devbox", Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: "read-only"},
	})
	_, err = write("refused", "x", "")
	assert.Error(t, err, "the owner's limits hold")
	assert.NoFileExists(t, there+"/refused")
}

func TestTheUsersWriteIsNoCommandsChange(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"a": ""}}}})
	ed.Model.Play(editortest.Exec("devbox", "echo waiting; until test -e mine; do sleep 0.01; done; touch theirs"), scripted.Say("done"))
	ed.Prompt("go")
	ed.Await(editortest.Output("waiting"))
	editortest.Call(ed, wire.FileWrite, wire.FileWriteParams{FileReadParams: fileOn(ed, "devbox", "mine"), Data: []byte("mine")})
	ed.End()
	changes := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Changes
	require.Len(t, changes, 1)
	assert.Equal(t, "theirs", changes[0].Path)
}

func TestTheUserAddsAMachineWithNoRestart(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Files: stage.Files{"go.mod": "module m\n"}})
	far, id := testrig.Dir(t, nil), ed.Thread().ThreadID
	add := func(program ...string) (wire.Report, error) {
		return editortest.Try(ed, wire.MachineAdd, wire.MachineAddParams{ThreadID: id, NewMachine: thread.NewMachine{ID: "far", Program: program, Folder: "~/app", Mirror: true}})
	}
	machines := func() []thread.Machine { return editortest.Call(ed, wire.MachineList, ed.Thread()).Machines }
	_, err := add("false")
	require.ErrorContains(t, err, "far was not added")
	require.Len(t, machines(), 1)

	added, err := add("env", "-C", far, "HOME="+far, "AGENT_SIDECAR_HOME="+far+"/.state", testrig.Binary(t), "exec-server")
	require.NoError(t, err)
	assert.Contains(t, added.Report, "far gets a mirror of this project, in ~/app")
	assert.Equal(t, thread.Machine{
		Environment: thread.Environment{ID: "far", Status: thread.Ready}, Route: "program env", Selected: true, Folder: "~/app", Mirror: true,
		Forwards: []thread.Forward{}, Terminals: []thread.Terminal{},
	}, machines()[1])

	loaded := editortest.Call(ed, wire.FileLoad, fileOn(ed, "far", "go.mod"))
	editortest.Call(ed, wire.FileWrite, wire.FileWriteParams{FileReadParams: fileOn(ed, "far", "go.mod"), Data: []byte("module n\n"), Version: loaded.Version})
	assert.Equal(t, "module n\n", ed.Read("go.mod"), "a mirrored file is saved on both sides")
	assert.Equal(t, "module n\n", testrig.ReadFile(t, far+"/app/go.mod"))

	ed.AcceptAll()
	ed.Turn("serve", scripted.Use("exec_command", map[string]any{"environment_id": "far", "cmd": "sleep 600", "detach": true, "yield_time_ms": 1}), scripted.Say("done"))
	jobs := editortest.Call(ed, wire.JobList, wire.JobListParams{EnvironmentID: "far"}).Jobs
	require.Len(t, jobs, 1)
	assert.Equal(t, jobs[0].JobID, machines()[1].Terminals[0].JobID)
	editortest.Call(ed, wire.JobStop, wire.JobParams{EnvironmentID: "far", JobID: jobs[0].JobID})
	assert.Empty(t, editortest.Call(ed, wire.JobList, wire.JobListParams{EnvironmentID: "far"}).Jobs)

	editortest.Call(ed, wire.MachineRemove, wire.MachineRemoveParams{ThreadID: id, EnvironmentID: "far", OnlyProject: true})
	assert.False(t, machines()[1].Selected)
	editortest.Call(ed, wire.MachineUse, wire.MachineUseParams{ThreadID: id, EnvironmentID: "far", Folder: "app", Primary: true})
	assert.True(t, machines()[1].Primary)
	assert.False(t, machines()[1].Mirror)
	editortest.Call(ed, wire.MachineRemove, wire.MachineRemoveParams{ThreadID: id, EnvironmentID: "far"})
	assert.Len(t, machines(), 1)
}

func TestOneSidecarServesSeveralProjects(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'"})
	other := machine.Path(testrig.Dir(t, nil))
	state := editortest.Call(ed, wire.ThreadStart, wire.ThreadStartParams{Workspace: other})
	assert.Equal(t, other, state.Workspace)
	ed.ThreadID = state.ThreadID
	ed.Turn("go", editortest.Exec("local", "touch here"), scripted.Say("done"))
	assert.FileExists(t, string(other.Resolve("here")))
	assert.Len(t, editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{Workspace: other}).Threads, 1)
	assert.Empty(t, editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads)
}
