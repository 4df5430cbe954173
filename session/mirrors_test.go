package session

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const confinedAndAsking = "approval_policy = 'on-request'\nsandbox_mode = 'workspace-write'\n"

// newMirrorRig has a project of a.txt, b.txt and files in local, and a thread that mirrors it to box/app.
func newMirrorRig(t *testing.T, configTOML string, files map[string]string) *rig {
	t.Helper()
	r := newRig(t, configTOML, files)
	r.write("local/a.txt", "a\n")
	r.write("local/b.txt", "b\n")
	r.addRemote("box", "", "")
	return r.startMirror("box/app")
}

func (r *rig) startMirror(folder string) *rig {
	r.start(thread.Update{Environments: &[]thread.Selection{
		{EnvironmentID: thread.LocalID}, {EnvironmentID: "box", Cwd: machine.Path(r.path(folder)), Mirror: true},
	}})
	r.awaitBox()
	return r
}

// names lists the files and links below a folder, but not git's or the mirror's own.
func (r *rig) names(folder string) (names []string) {
	require.NoError(r.t, filepath.WalkDir(r.path(folder), func(path string, entry os.DirEntry, err error) error {
		name, _ := filepath.Rel(r.path(folder), path)
		if err == nil && !entry.IsDir() && name != ".agent-sidecar-mirror" && !strings.HasPrefix(name, ".git/") {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// reviewed lists the latest turn's changes as ENVIRONMENT:PATH.
func (r *rig) reviewed() (names []string) {
	review, err := r.session.Review(r.ctx, "")
	require.NoError(r.t, err)
	for _, change := range review.Changes {
		names = append(names, change.EnvironmentID+":"+change.Path)
	}
	return names
}

func patchOn(environmentID, body string) scripted.Reply {
	return scripted.Use("apply_patch", args{"input": "*** Begin Patch\n*** Environment ID: " + environmentID + "\n" + body + "\n*** End Patch"})
}

func TestAMirrorHasTheLocalChangesBeforeAnythingRunsOrIsRead(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/AGENTS.md": "first rule\n", "local/src/odd \xff%.txt": "odd\n"})
	require.NoError(t, os.Chmod(r.path("local/b.txt"), 0o755))
	require.NoError(t, os.Symlink("a.txt", r.path("local/link")))
	told := r.turn("go", shell("box", "cat link src/odd*; test -x b.txt && echo executable"), done())
	assert.Contains(t, told.LastResult(), "a\nodd\nexecutable")
	assert.Contains(t, told.Text(), "are the same project")

	// The user saves while the model thinks, which is after the step has looked.
	for i, use := range []scripted.Reply{shell("box", "cat a.txt"), scripted.Use("read_file", args{"path": "a.txt", "environment_id": "box"})} {
		reply, release := held(use)
		next := len(r.model.Requests()) + 1
		turn := r.prompt("go", reply, done())
		r.awaitRequest(next)
		r.write("local/a.txt", fmt.Sprintf("saved %d\n", i))
		release()
		assert.Contains(t, r.complete(turn).LastResult(), fmt.Sprintf("saved %d", i))
	}

	r.write("local/AGENTS.md", "second rule\n")
	require.NoError(t, os.RemoveAll(r.path("local/src")))
	r.turn("go", done())
	assert.Equal(t, "second rule\n", r.read("box/app/AGENTS.md"))
	assert.NoDirExists(t, r.path("box/app/src"))

	typed := r.turn("go",
		scripted.Use("exec_command", args{"cmd": "read x; cat a.txt", "environment_id": "box", "tty": true, "yield_time_ms": 250}),
		patchOn("local", "*** Update File: a.txt\n-saved 1\n+patched"),
		scripted.Use("write_stdin", args{"session_id": 3, "chars": "\n", "yield_time_ms": 30_000}), done())
	assert.Contains(t, typed.LastResult(), "patched")
	assert.Empty(t, r.warnings())
}

func TestWhatACommandChangesInAMirrorComesBackOnceAndIsUndoneOnBothSides(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/.gitignore": "*.log\n", "local/old/c.txt": "c\n"})
	told := r.turn("go", shell("box", "echo new > a.txt; rm old/c.txt; rmdir old; mkdir -p gen/x; echo g > gen/x/g.txt; chmod 4777 b.txt; echo log > out.log"), done())
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt", "gen/x/g.txt"}, r.names("local"))
	assert.Equal(t, "new\n", r.read("local/a.txt"))
	info, err := os.Stat(r.path("local/b.txt"))
	require.NoError(t, err)
	assert.Zero(t, info.Mode()&(os.ModeSetuid|0o002), "only the right to execute comes back")
	assert.NotZero(t, info.Mode()&0o100)
	assert.Contains(t, told.Text(), "From box to local")
	assert.ElementsMatch(t, []string{"local:a.txt", "local:b.txt", "local:old/c.txt", "local:gen/x/g.txt", "box:out.log"}, r.reviewed())
	assert.Len(t, r.items(thread.FileChanges), 1)

	undo, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Empty(t, undo.Conflicts)
	for _, side := range []string{"local", "box/app"} {
		assert.Equal(t, []string{".gitignore", "a.txt", "b.txt", "old/c.txt"}, r.names(side))
		assert.Equal(t, "a\n", r.read(side+"/a.txt"))
	}
	assert.Empty(t, r.warnings())
}

func TestAnEditInAMirrorIsOneLocalEdit(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/.gitignore": "*.log\n"})
	r.turn("go", patchOn("box", "*** Update File: a.txt\n*** Move to: d/a.txt\n-a\n+edited\n*** Add File: notes.log\n+stays"), done())
	assert.Equal(t, "edited\n", r.read("local/d/a.txt"))
	assert.Equal(t, []string{".gitignore", "b.txt", "d/a.txt", "notes.log"}, r.names("box/app"))
	assert.ElementsMatch(t, []string{"local:d/a.txt", "box:notes.log"}, r.reviewed())
	assert.Len(t, r.items(thread.FileChanges), 1)

	_, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt"}, r.names("box/app"))
}

func TestAMoveToOrFromAnIgnoredNameKeepsAMirrorEqual(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/.gitignore": "*.out\n"})
	r.turn("go", shell("box", "echo made > made.out"), done())
	r.turn("go", patchOn("box", "*** Update File: a.txt\n*** Move to: a.out\n*** Update File: made.out\n*** Move to: made.txt"), done())
	assert.Equal(t, []string{".gitignore", "b.txt", "made.txt"}, r.names("local"))
	assert.Equal(t, []string{".gitignore", "a.out", "b.txt", "made.txt"}, r.names("box/app"))

	_, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt"}, r.names("local"))
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt", "made.out"}, r.names("box/app"))
}

func TestIgnoredAndSecretFilesDoNotTravel(t *testing.T) {
	r := newRig(t, unconfined+"deny_read = ['private']\n", map[string]string{
		"local/.gitignore": "build/\nvendor/\n", "local/build/out": "local build\n", "local/vendor/lib.c": "tracked\n", "local/scratch/x": "x\n",
		"local/.env": "TOKEN=here\n", "local/sub/server.key": "key\n", "local/private/p.txt": "p\n", "local/main.c": "main\n",
	})
	git := exec.CommandContext(r.ctx, "sh", "-c", "git init -q && git add -f vendor/lib.c")
	git.Dir = r.path("local")
	require.NoError(t, git.Run())
	r.write("local/.git/info/exclude", "scratch/\n")
	r.addRemote("box", "", "")
	r.startMirror("box/app").turn("go", shell("box", "true"), done())
	assert.Equal(t, []string{".gitignore", "main.c", "vendor/lib.c"}, r.names("box/app"))
	assert.NoDirExists(t, r.path("box/app/.git"))

	before := r.names("local")
	r.turn("go", shell("box", "mkdir -p build scratch private .git/hooks sub/.GIT; for f in build/out scratch/y private/p.txt .env .git/hooks/pre-commit sub/.GIT/config vendor/lib.c; do echo there > $f; done"), done())
	assert.Equal(t, before, r.names("local"))
	assert.Equal(t, "local build\nTOKEN=here\np\n", r.read("local/build/out")+r.read("local/.env")+r.read("local/private/p.txt"))
	assert.NoFileExists(t, r.path("local/.git/hooks/pre-commit"))
	assert.Equal(t, "there\n", r.read("local/vendor/lib.c"), "git tracks it, which only this machine knows")
}

func TestAMirrorGainsNoRightThatALocalCommandLacks(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	var asked []string
	r.approve = func(_ context.Context, approval thread.Approval) (thread.Answer, error) {
		if approval.Kind == thread.CommandApproval {
			return thread.Answer{Decision: thread.Accept}, nil
		}
		for _, change := range approval.Changes {
			asked = append(asked, approval.EnvironmentID+":"+change.Path)
		}
		return thread.Answer{Decision: thread.Decline}, nil
	}
	escalated := func(script string) scripted.Reply {
		return scripted.Use("exec_command", args{"cmd": script, "environment_id": "box", "sandbox_permissions": "require_escalated", "yield_time_ms": 30_000})
	}
	r.turn("go", escalated("mkdir .vscode; echo {} > .vscode/tasks.json; echo ok > ok.txt; ln -s /etc abs; ln -s ../.. up; ln -s .git/hooks hooks; ln -s a.txt fine; head -c 17000000 /dev/zero > big"),
		shell("box", "touch again.txt"), done())
	assert.Equal(t, []string{"local:.vscode/tasks.json"}, asked, "it is asked about once, and by itself")
	assert.Equal(t, []string{"a.txt", "again.txt", "b.txt", "fine", "ok.txt"}, r.names("local"))
	assert.Contains(t, r.warnings(), `"abs", "hooks", "up" stays on box, because it is a link that leads out`)
	assert.Contains(t, r.warnings(), `"big" stays on box, because it is larger than 16 MiB`)
	assert.Contains(t, r.reviewed(), "box:.vscode/tasks.json")
	_, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"a.txt", "b.txt", "big"}, r.names("box/app"), "undo covers what has stayed there")

	require.NoError(t, r.session.Update(thread.Update{SandboxMode: new(sandbox.ReadOnly)}))
	r.write("local/b.txt", "still arrives\n")
	told := r.turn("go", escalated("cat b.txt; echo there > a.txt"), done())
	assert.Contains(t, told.LastResult(), "still arrives")
	assert.Equal(t, "a\n", r.read("local/a.txt"))
	assert.Contains(t, told.Text(), "because local is read-only")
}

func TestAConflictInAMirrorKeepsBothVersions(t *testing.T) {
	r := newMirrorRig(t, unconfined, map[string]string{"local/c.txt": "c\n", "local/d.txt": "d\n"})
	r.turn("go", shell("box", "true"), done())
	r.host.Close()
	r.write("local/a.txt", "here\n")
	r.write("box/app/a.txt", "there\n")
	r.write("local/x", "a file\n")
	r.write("box/app/x/y", "in a folder\n")
	r.write("box/app/b.txt", "changed there\n")
	require.NoError(t, os.Remove(r.path("local/b.txt")))
	require.NoError(t, os.Remove(r.path("local/c.txt")))
	r.write("box/app/d.txt", "the user's, over ssh\n")

	r.newHost()
	told := r.startMirror("box/app").turn("go", shell("box", "touch ."), done())
	for _, side := range []string{"local/", "box/app/"} {
		assert.Equal(t, []string{"a.txt", "a.txt.box-conflict", "b.txt", "d.txt", "x", "x.box-conflict/y"}, r.names(side))
		assert.Equal(t, "here\nthere\nchanged there\n", r.read(side+"a.txt")+r.read(side+"a.txt.box-conflict")+r.read(side+"b.txt"))
	}
	assert.Contains(t, r.warnings(), `both this machine and box changed "a.txt", "x"`)
	assert.Contains(t, r.warnings(), `"b.txt" was deleted here and changed on box`)
	assert.Contains(t, told.Text(), "a.txt.box-conflict")

	_, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Equal(t, "the user's, over ssh\n", r.read("local/d.txt"), "no command of the thread made it")
	assert.FileExists(t, r.path("local/a.txt.box-conflict"))
}

func TestBothVersionsOfAConflictAreHereAlsoIfTheAgentOnlyReads(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	r.turn("go", shell("box", "true"), done())
	r.write("local/a.txt", "here\n")
	r.write("box/app/a.txt", "there\n")
	r.turn("go", shell("box", "cat a.txt"), done())
	assert.Equal(t, "there\n", r.read("local/a.txt.box-conflict"))
}

func TestAFileAndAFolderChangePlacesInAMirror(t *testing.T) {
	r := newMirrorRig(t, unconfined, map[string]string{"local/dir/in": "in\n"})
	r.turn("go", shell("box", "rm dir/in a.txt; rmdir dir; echo file > dir; mkdir a.txt; echo x > a.txt/x"), done())
	assert.Equal(t, []string{"a.txt/x", "b.txt", "dir"}, r.names("local"))
	undo, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Empty(t, undo.Conflicts)
	assert.Equal(t, []string{"a.txt", "b.txt", "dir/in"}, r.names("box/app"))
	assert.Empty(t, r.warnings())
}

func TestEmptyFoldersMakeWayForAFileOnEitherSideOfAMirror(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	for _, folder := range []string{"local/out/deep", "local/patched", "local/linked"} {
		require.NoError(t, os.MkdirAll(r.path(folder), 0o750))
	}
	require.NoError(t, os.Symlink("nowhere", r.path("local/linked/.env")))
	r.turn("go", shell("box", "mkdir -p there/deep; echo x > out; echo x > linked"), patchOn("box", "*** Add File: patched\n+x"), done())
	assert.Equal(t, []string{"a.txt", "b.txt", "linked/.env", "out", "patched"}, r.names("local"))
	assert.Contains(t, r.warnings(), `"linked" stays on box`)

	r.write("local/there", "here\n")
	undo, err := r.session.Undo(r.ctx, "", nil)
	require.NoError(t, err)
	assert.Empty(t, undo.Conflicts)
	assert.DirExists(t, r.path("local/out/deep"))
	assert.DirExists(t, r.path("local/patched"))
	assert.Equal(t, []string{"a.txt", "b.txt", "there"}, r.names("box/app"))
	assert.NotContains(t, r.warnings(), "Conflict")

	_, err = r.session.Redo(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, "x\nx\n", r.read("local/out")+r.read("box/app/out"))
}

func TestAnEmptiedMirrorIsFilledBeforeACommandEvenIfBuildOutputHasStayed(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/.gitignore": "build\n"})
	empty := scripted.Reply{Compute: func(scripted.Request) scripted.Reply {
		for _, name := range []string{"a.txt", "b.txt", ".gitignore"} {
			assert.NoError(t, os.Remove(r.path("box/app/"+name)))
		}
		r.write("box/app/server.pem", "")
		r.write("local/b.txt", "edited\n")
		return shell("box", "echo more >> a.txt; cat a.txt b.txt build/out")
	}}
	assert.Contains(t, r.turn("go", shell("box", "mkdir build; echo out > build/out"), empty, done()).LastResult(), "a\nmore\nedited\nout\n")
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt"}, r.names("local"))
}

func TestToMoveEverythingIntoADotFolderIsNotToEmptyAMirror(t *testing.T) {
	for _, side := range []string{"local", "box"} {
		r := newMirrorRig(t, confinedAndAsking, nil)
		r.turn("go", shell("box", "true"), shell(side, "mkdir .old; mv a.txt b.txt .old"), shell("box", "true"), done())
		assert.Equal(t, []string{".old/a.txt", ".old/b.txt"}, r.names("local"), side)
		assert.Equal(t, r.names("local"), r.names("box/app"), side)
		assert.Empty(t, r.warnings(), side)
	}
}

func TestAnEmptiedOrMissingRootDeletesNothing(t *testing.T) {
	r := newMirrorRig(t, unconfined, map[string]string{"local/.hidden": "h\n"})
	all := []string{".hidden", "a.txt", "b.txt"}
	assert.Contains(t, r.turn("go", shell("box", "rm a.txt b.txt"), shell("box", "cat a.txt"), done()).LastResult(), "a\n")
	assert.Equal(t, all, r.names("local"))
	assert.Contains(t, r.warnings(), "was emptied, and is filled again")

	require.NoError(t, os.RemoveAll(r.path("box/app")))
	assert.Contains(t, r.turn("go", shell("box", "cat b.txt"), done()).LastResult(), "b\n")
	assert.Equal(t, all, r.names("local"))

	require.NoError(t, os.Remove(r.path("local/a.txt")))
	require.NoError(t, os.Remove(r.path("local/b.txt")))
	assert.Contains(t, r.turn("go", shell("box", "touch ran"), done()).LastResult(), "has been emptied")
	require.NoError(t, os.RemoveAll(r.path("local")))
	assert.Contains(t, r.turn("go", shell("box", "touch ran"), done()).LastResult(), "is missing on this machine")
	assert.Equal(t, all, r.names("box/app"))
}

func TestAnEmptiedRootDeletesNothingAlsoAfterASharedFileWasIgnored(t *testing.T) {
	r := newMirrorRig(t, unconfined, map[string]string{"local/settings.yml": "s\n"})
	r.turn("go", shell("box", "true"), done())
	r.write("local/.gitignore", "settings.yml\n")
	r.turn("go", shell("box", "rm *"), shell("box", "true"), done())
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt", "settings.yml"}, r.names("local"))
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt"}, r.names("box/app"))

	for _, name := range []string{"a.txt", "b.txt", "settings.yml"} {
		require.NoError(t, os.Remove(r.path("local/"+name)))
	}
	r.turn("go", shell("box", "true"), done())
	assert.FileExists(t, r.path("box/app/a.txt"))
}

func TestAFolderWithOtherContentBecomesAMirrorOnlyWithConsent(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"box/app/a.txt": "other\n", "box/app/extra": "extra\n", "box/same/a.txt": "a\n"})
	decision := thread.Decline
	r.approve = func(_ context.Context, approval thread.Approval) (thread.Answer, error) {
		assert.Equal(t, thread.MirrorApproval, approval.Kind)
		assert.Contains(t, approval.Reason, `"a.txt", "extra"`)
		return thread.Answer{Decision: decision}, nil
	}
	assert.Contains(t, r.turn("go", shell("box", "touch ran"), done()).LastResult(), "nothing was done")
	assert.Equal(t, []string{"a.txt", "extra"}, r.names("box/app"))
	assert.Equal(t, "other\n", r.read("box/app/a.txt"))

	decision = thread.Accept
	r.turn("go", shell("box", "touch ran"), done())
	assert.Equal(t, "a\nother\nextra\n", r.read("box/app/a.txt")+r.read("box/app/a.txt.box-conflict")+r.read("box/app/extra"))
	assert.Equal(t, []string{"a.txt", "b.txt", "ran"}, r.names("local"))

	// Another folder starts afresh: what it lacks is not taken for deleted.
	r.approve = nil
	r.startMirror("box/same").turn("go", shell("box", "touch ."), done())
	assert.Equal(t, []string{"a.txt", "b.txt", "ran"}, r.names("box/same"))
	assert.Equal(t, []string{"a.txt", "b.txt", "ran"}, r.names("local"))
}

func TestAMirrorIsRefusedWhereItCannotBe(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"local/a.txt": "a\n"})
	r.addRemote("box", "", "")
	r.addRemote("locked", "", "sandbox_mode = 'read-only'")
	_, err := r.host.Start(machine.Path(r.path("local")), thread.Update{Environments: &[]thread.Selection{{EnvironmentID: thread.LocalID, Mirror: true}}})
	require.ErrorContains(t, err, "cannot be a mirror")

	assert.Contains(t, r.startMirror("local/inner").turn("go", shell("box", "true"), done()).LastResult(), "one lies inside the other")
	assert.NoFileExists(t, r.path("local/inner/a.txt"))

	r.start(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "locked", Mirror: true}}})
	assert.Contains(t, r.turn("go", shell("locked", "true"), done()).LastResult(), "own config does not let")
	assert.Empty(t, r.names("locked"))
}

func TestThreadsInAProjectAndInItsSubfolderShareOneMirror(t *testing.T) {
	t.Setenv("TMPDIR", "/var/tmp") // for the rig only, since commands may write all of the temporary folder
	r := newRig(t, confinedAndAsking, map[string]string{"local/go.mod": "above\n", "local/sub/a.txt": "0\n"})
	t.Setenv("TMPDIR", "/tmp")
	r.addRemote("box", "", "")
	r.write("home/projects.toml", fmt.Sprintf("[[projects]]\npath = %q\nenvironments = [{ id = 'local' }, { id = 'box', workdir = %q, mirror = true }]\n", r.path("local"), r.path("box/app")))
	var threads []*Session
	for _, folder := range []string{"local/sub", "local"} {
		started, err := r.host.Start(machine.Path(r.path(folder)), thread.Update{})
		require.NoError(t, err)
		threads = append(threads, started)
	}
	r.attach(threads[0])
	assert.Contains(t, r.turn("go", shell("box", "cat ../go.mod; echo made > b.txt"), done()).LastResult(), "above")
	assert.Equal(t, "made\n", r.read("local/sub/b.txt"))
	r.write("local/sub/a.txt", "1\n")
	r.turn("go", shell("box", "true"), done())

	var asked []string
	r.approve = func(_ context.Context, approval thread.Approval) (thread.Answer, error) {
		asked = append(asked, approval.Changes[0].Path)
		return thread.Answer{Decision: thread.Decline}, nil
	}
	r.write("box/app/above.txt", "outside the thread's folder\n")
	r.turn("go", shell("box", "touch ."), done())
	assert.NoFileExists(t, r.path("local/above.txt"))
	assert.Equal(t, []string{"above.txt"}, asked)
	require.NoError(t, os.Remove(r.path("box/app/above.txt")))

	r.write("local/sub/a.txt", "2\n")
	r.attach(threads[1])
	assert.Contains(t, r.turn("go", shell("box", "cat sub/a.txt"), done()).LastResult(), "2\n")
	assert.Equal(t, []string{"go.mod", "sub/a.txt", "sub/b.txt"}, r.names("box/app"))
	assert.NotContains(t, r.warnings(), "Conflict")

	require.NoError(t, os.MkdirAll(r.path("local/new/empty"), 0o755))
	started, err := r.host.Start(machine.Path(r.path("local/new/empty")), thread.Update{})
	require.NoError(t, err)
	r.attach(started)
	r.turn("go", shell("box", "echo first > c.txt"), done())
	assert.Equal(t, "first\n", r.read("local/new/empty/c.txt"))
}

func TestASmallChangeCostsAMirrorNoQuestionOfItsOwn(t *testing.T) {
	r := newRig(t, confinedAndAsking, map[string]string{"local/a.txt": "a\n"})
	r.addRemote("box", "tee "+r.path("sent")+" |", "")
	r.startMirror("box/app").turn("go", shell("box", "true"), done())
	surveys := strings.Count(r.read("sent"), "mirrorSurvey")
	require.Positive(t, surveys)

	r.turn("go", patchOn("local", "*** Update File: a.txt\n-a\n+here"), shell("box", "cp a.txt b.txt"), shell("box", "echo more >> b.txt"),
		patchOn("box", "*** Update File: a.txt\n-here\n+there"), shell("box", "cat a.txt >> b.txt"), done())
	assert.Equal(t, "here\nmore\nthere\n", r.read("local/b.txt"))
	assert.Equal(t, surveys, strings.Count(r.read("sent"), "mirrorSurvey"), "each command's changes came with its exit")
}

func TestAMirrorCannotHelpItselfToIgnoredFiles(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, map[string]string{"local/.gitignore": "notes/\n*.db\n", "local/notes/n": "n\n", "local/sub/x.db": "x\n"})
	r.turn("go", shell("box", "echo build/ >> .gitignore"), done())
	assert.Equal(t, "notes/\n*.db\nbuild/\n", r.read("local/.gitignore"), "to ignore more needs no approval")

	decision, asked := thread.Decline, 0
	r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
		asked++
		return thread.Answer{Decision: decision}, nil
	}
	r.turn("go", shell("box", "echo '*.db' > .gitignore"), shell("box", "mkdir sub; echo '!x.db' > sub/.gitignore"), done())
	assert.Equal(t, 2, asked)
	assert.Equal(t, []string{".gitignore", "a.txt", "b.txt", "sub/.gitignore"}, r.names("box/app"))

	decision = thread.Accept
	r.turn("go", shell("box", "echo '!*.db' > sub/.gitignore"), done())
	assert.Equal(t, "x\n", r.read("box/app/sub/x.db"))
}

func TestACopyFromAMirrorHasTheLocalChangesAndOneIntoItComesBack(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	reply := patchOn("local", "*** Update File: a.txt\n-a\n+patched")
	reply.Calls = append(reply.Calls, scripted.Use("copy_files", args{"source": "box:a.txt", "destination": "box:copy.txt"}).Calls...)
	r.turn("go", reply, done())
	assert.Equal(t, "patched\n", r.read("local/copy.txt"))
	assert.ElementsMatch(t, []string{"local:a.txt", "local:copy.txt"}, r.reviewed())
}

func TestWhatABackgroundCommandChangesInAMirrorComesBack(t *testing.T) {
	r := newMirrorRig(t, confinedAndAsking, nil)
	last, release := held(done())
	turn := r.prompt("go", scripted.Use("exec_command", args{
		"cmd": "until test -e ../go; do sleep 0.01; done; echo late > late.txt; echo finished", "environment_id": "box", "yield_time_ms": 250,
	}), last)
	r.awaitRequest(2)
	r.write("box/go", "")
	r.awaitOutput("finished")
	release()
	r.complete(turn)
	assert.Equal(t, "late\n", r.read("local/late.txt"))
	assert.Equal(t, []string{"local:late.txt"}, r.reviewed())
}

func TestAMirrorWorksWithoutLocalBeingSelected(t *testing.T) {
	r := newRig(t, confinedAndAsking, map[string]string{"local/a.txt": "a\n"})
	r.addRemote("box", "", "")
	r.start(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "box", Cwd: machine.Path(r.path("box/app")), Mirror: true}}})
	r.turn("go", shell("box", "cp a.txt b.txt"), done())
	assert.Equal(t, "a\n", r.read("local/b.txt"))
	assert.Equal(t, []string{"local:b.txt"}, r.reviewed())
}
