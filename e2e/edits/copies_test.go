package edits

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// other is the workspace on the other machine.
func (w workspace) other() workspace {
	w.id = map[string]string{"local": "devbox", "devbox": "local"}[w.id]
	return w
}

// fetch copies from the other machine to this one.
func (w workspace) fetch(source, destination string) scripted.Reply {
	return scripted.Use("copy_files", args{"source": w.other().id + ":" + source, "destination": w.id + ":" + destination})
}

// ask plays a call that must ask, and returns the question and what the model was told.
func (w workspace) ask(call scripted.Reply, decision thread.Decision) (question thread.Approval, told string) {
	w.t.Helper()
	asked := make(chan thread.Approval, 10)
	w.AnswerWith(func(q thread.Approval) thread.Answer {
		asked <- q
		return thread.Answer{Decision: decision}
	})
	told = result(w.Editor, call)
	require.Len(w.t, asked, 1, told)
	return <-asked, told
}

func TestACopyAsksNothingAndCanBeUndone(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"lib/a": "old\n", "lib/same": "same\n"}, func(t *testing.T, w workspace) {
		w.other().user("echo CONTENT > lib/a; mkdir -p lib/sub/deep lib/hollow; echo b > lib/sub/deep/b; chmod 755 lib/sub/deep/b; ln -s a lib/link")
		before := w.everything()
		told := result(w.Editor, w.fetch("lib", "lib"))
		assert.Contains(t, told, "3 files and 1 link, 15 bytes")
		assert.Contains(t, told, `updated "lib/a"`)
		assert.NotContains(t, told, "CONTENT")
		assert.Equal(t, w.other().everything(), w.everything())
		assert.Len(t, w.review().Changes, 3)
		assert.Empty(t, w.review().Gaps)

		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, before, w.everything())
		w.redo()
		assert.Equal(t, w.other().everything(), w.everything())

		before = w.everything()
		w.Turn("go", w.fetch("lib", "new/name"), done)
		assert.Equal(t, "CONTENT\n", w.Read(w.id+":new/name/link"))
		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, before, w.everything())
	})
}

func TestTwoRemotesCopyThroughTheSidecar(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{"f": "1"}}, {ID: "gpu"}}})
	assert.Contains(t, result(ed, scripted.Use("copy_files", args{"source": "devbox:f", "destination": "gpu:g"})), "1 file, 1 byte")
	assert.Equal(t, "1", ed.Read("gpu:g"))
	assert.Contains(t, result(ed, scripted.Use("copy_files", args{"source": "f", "destination": "gpu:g"})), `"f" names no machine`)
	assert.Contains(t, result(ed, scripted.Use("copy_files", args{"source": "devbox:f", "destination": "nowhere:g"})), "Nothing was copied")
}

func TestACopyLeavesHiddenAndSecretFilesBehind(t *testing.T) {
	inEachWorkspace(t, "deny_read = [\"app/private\"]\n", nil, func(t *testing.T, w workspace) {
		w.other().user("mkdir -p app/private; echo k > app/private/k; echo A=1 > app/.env; echo f > app/f; ln -s app/.env plain")
		told := result(w.Editor, w.fetch("app", "copy"))
		assert.Contains(t, told, `may hold secrets: ".env"`)
		assert.Contains(t, told, "the sandbox hides them: 1")
		assert.Contains(t, result(w.Editor, w.fetch("app/private/k", "k")), "hidden by deny_read")
		assert.Contains(t, result(w.Editor, w.fetch("app/f", "app/private/f")), "hidden by deny_read")

		question, _ := w.ask(w.fetch("plain", "settings"), thread.Decline)
		assert.Contains(t, question.Reason, "may hold secrets from "+w.other().id+" to "+w.id)
		assert.NotContains(t, question.Choices, thread.AcceptForThread)
		assert.Equal(t, map[string]string{"copy/f": "644 f\n"}, w.tree())
		w.ask(w.fetch("app/.env", ".env"), thread.Accept)
		assert.Equal(t, "A=1\n", w.Read(w.id+":.env"))
	})
}

func TestACopyAsksBeforeItWritesWhatAPatchWouldAskFor(t *testing.T) {
	inEachWorkspace(t, "", nil, func(t *testing.T, w workspace) {
		w.other().user("mkdir -p repo/.git/hooks; echo x > repo/.git/hooks/pre-commit; echo f > repo/f")
		question, told := w.ask(w.fetch("repo", "repo"), thread.Decline)
		assert.Equal(t, thread.CopyApproval, question.Kind)
		assert.Contains(t, question.Command, "writes the protected .git")
		assert.Contains(t, told, "declined")
		assert.Empty(t, w.tree())
		w.ask(w.fetch("repo", "repo"), thread.Accept)
		assert.Equal(t, "x\n", w.Read(w.id+":repo/.git/hooks/pre-commit"))

		w.other().user("git init -q --bare plain/inner")
		question, _ = w.ask(w.fetch("plain", "plain"), thread.Decline)
		assert.Contains(t, question.Reason, "plain/inner is a git folder")

		// Only the machine can know that this folder holds hooks.
		w.user("git init -q; git config core.hooksPath scripts; mkdir scripts")
		question, _ = w.ask(w.fetch("repo/f", "scripts/pre-commit"), thread.Accept)
		assert.Contains(t, question.Reason, "can make git run programs")
		assert.Equal(t, "f\n", w.Read(w.id+":scripts/pre-commit"))
	})
}

func TestAReadOnlyMachineTakesOnlyTheCopyThatWasApproved(t *testing.T) {
	inEachWorkspace(t, "sandbox_mode = 'read-only'\n", stage.Files{"src/f": "f"}, func(t *testing.T, w workspace) {
		question, _ := w.ask(w.fetch("src", "a/b"), thread.AcceptForThread)
		assert.Contains(t, question.Reason, "outside the writable folders")
		assert.Equal(t, "f", w.Read(w.id+":a/b/f"))
		w.ask(w.fetch("src", "c"), thread.Decline)
		assert.NoDirExists(t, w.Path(w.id+":c"))
	})
}

func TestACopyAsksBeforeItOverwritesWhatUndoDoesNotCover(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "data/\n", "data/x/db": "mine", "f": "theirs"}, func(t *testing.T, w workspace) {
		question, _ := w.ask(w.fetch("f", "data/x/db"), thread.Decline)
		assert.Contains(t, question.Reason, `overwrites "data/x/db", which undo can bring back for a week at most`)
		assert.Equal(t, "mine", w.Read(w.id+":data/x/db"))
		w.ask(w.fetch("f", "data/x/db"), thread.Accept)
		undo(w.Editor, "")
		assert.Equal(t, "mine", w.Read(w.id+":data/x/db"))
	})
}

func TestUndoTakesBackACopyThatTheIndexDoesNotCover(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "build/\ntarget/\n"}, func(t *testing.T, w workspace) {
		outside := testrig.Dir(t, map[string]string{"old": "mine"})
		w.user("mkdir -p build/deep out; echo old > build/deep/lib; echo small > out/grows; echo kept > out/notes; truncate -s 17M out/shrinks")
		w.other().user("mkdir -p out/build; echo new | tee lib out/shrinks out/notes out/build/o; truncate -s 18M out/grows out/large")
		w.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept} })
		state := func() string {
			listing, err := exec.Command("sh", "-c", `find "$@" -type f -exec cksum {} + -o -print | sort`, "sh", w.Dir(w.id), outside).Output()
			require.NoError(t, err)
			return string(listing)
		}
		before := state()
		w.Turn("go", editortest.Exec(w.id, "echo edited > out/grows"), w.fetch("lib", "build/deep/lib"), w.fetch("lib", "target/release/lib"), w.fetch("out", "out"),
			w.fetch("lib", outside+"/old"), w.fetch("out/build", outside+"/new/folder"), w.fetch("out/large", outside+"/old"), done)
		after := state()
		require.Equal(t, "new\n", w.Read(w.id+":out/build/o"))
		assert.Empty(t, w.review().Gaps)
		assert.Contains(t, w.review().Layout, thread.LayoutChange{
			EnvironmentID: w.id, URI: machine.Path(w.Path(w.id + ":build/deep/lib")), Path: "build/deep/lib", What: "a copy replaced it",
		})

		undone := undo(w.Editor, "")
		assert.Empty(t, undone.Conflicts)
		assert.Empty(t, undone.Gaps)
		assert.Equal(t, before, state())
		w.redo()
		assert.Equal(t, after, state())

		w.user("echo rebuilt > build/deep/lib; echo added > out/build/mine")
		assert.Contains(t, undo(w.Editor, "").Summary, "it has changed since")
		assert.Equal(t, "rebuilt\nadded\n", w.Read(w.id+":build/deep/lib")+w.Read(w.id+":out/build/mine"))
		assert.Equal(t, "mine", testrig.ReadFile(t, outside+"/old"))
	})
}

// fragile has a devbox whose first link breaks after a hundred pieces in one direction, and whose second waits for the file go.
func fragile(t *testing.T, toDevbox bool) stage.Files {
	const cut = "dd bs=32768 count=100 2>/dev/null"
	executor := testrig.Binary(t) + " exec-server --listen stdio"
	first := executor + " | " + cut
	if toDevbox {
		first = cut + " | " + executor
	}
	script := "cd {{dir:devbox}}/..; if mkdir began 2>/dev/null; then exec 3<&0; mkfifo out; { " + first + " >out; } <&3 & exec cat out; fi; " +
		"mkdir -p broke; until [ -e go ]; do sleep 0.6; done; exec " + executor
	return stage.Files{"environments.toml": "[[environments]]\nid = 'devbox'\nprogram = 'sh'\nargs = ['-c', '" + script + "']\nworkdir = '{{dir:devbox}}'\n"}
}

func TestACopyOutlivesItsLinkAndSparesWhatTheUserDoesMeanwhile(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"local", "devbox"} {
		t.Run(id, func(t *testing.T) {
			w := workspace{start(t, stage.Plan{Home: fragile(t, id == "devbox"), Remotes: []stage.Remote{{ID: "devbox", Down: true}}}), t, id}
			w.other().user("mkdir data; echo a > data/a; seq 1500000 > data/big")
			w.Model.Play(w.fetch("data", "data"), done)
			w.Prompt("go")
			testrig.Eventually(t, "the break", func() bool { _, err := os.Stat(w.Dir(id) + "/../broke"); return err == nil })
			assert.NoDirExists(t, w.Path(id+":data"))
			w.user("echo mine > notes; touch ../go")
			w.Await(editortest.Heard(func(e thread.ItemUpdated) bool {
				return e.Item.Tool != nil && strings.Contains(e.Item.Tool.Title, "% of 10.9 MB")
			}))
			w.End()
			require.Contains(t, w.LastRequest().LastResult(), "2 files, 10.9 MB")
			assert.Zero(t, strings.Compare(w.Read(w.other().id+":data/big"), w.Read(id+":data/big")))

			assert.Empty(t, undo(w.Editor, "").Conflicts)
			assert.Equal(t, []string{"notes"}, slices.Collect(maps.Keys(w.tree())))
		})
	}
}
