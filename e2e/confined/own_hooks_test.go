//go:build sandbox

package confined

import (
	"os"
	"path/filepath"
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

func declareHook(t *testing.T, ed *editortest.Editor, event, command string, keys ...string) {
	testrig.WriteFile(t, filepath.Join(ed.Home, "hooks.json"), hooksFile(event, command, keys...))
}

func inUsersHome(ed *editortest.Editor, name string) string {
	return filepath.Join(ed.Root, "user", "local", name)
}

func warningsWith(ed *editortest.Editor, text string) []thread.Warning {
	return slices.DeleteFunc(editortest.Events[thread.Warning](ed), func(w thread.Warning) bool { return !strings.Contains(w.Message, text) })
}

func TestAScriptInTheHomeFolderRunsTheAgentsMakefileInTheSandbox(t *testing.T) {
	t.Parallel()
	ed := start(t, stage.Plan{})
	testrig.WriteFile(t, inUsersHome(ed, "bin/after-edit"), "#!/bin/sh\nmake -s\n")
	require.NoError(t, os.Chmod(inUsersHome(ed, "bin/after-edit"), 0o755))
	edit := editortest.Patch("", "*** Add File: Makefile\n+all:\n+\t@touch built\n+\t@touch ~/escaped\n")

	for _, keys := range [][]string{nil, {`"async": true`}} {
		declareHook(t, ed, "PostToolUse", "~/bin/after-edit", keys...)
		asked, _ := play(ed, edit, thread.Accept)
		assert.Empty(t, asked)
		assert.FileExists(t, ed.Path("built"))
		assert.NoFileExists(t, inUsersHome(ed, "escaped"))
		editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
		assert.NoFileExists(t, ed.Path("built"))
	}
	told := warningsWith(ed, "seems to have blocked it")
	require.Len(t, told, 1)
	assert.Regexp(t, `escaped.*hooks.json, "sandbox": false gives it all your rights.*Makefile`, told[0].Message)

	declareHook(t, ed, "PostToolUse", "~/bin/after-edit", unconfined)
	play(ed, edit, thread.Decline)
	assert.FileExists(t, inUsersHome(ed, "escaped"))
}

func TestAGuardOfTheUsersWorksInTheSandboxOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	const guard = `if grep -qf "$(dirname "$0")/words"; then echo it is listed >&2; exit 2; fi`
	ed := start(t, stage.Plan{Home: stage.Files{"hooks/guard": guard, "hooks/words": "forbidden\n", "guard": guard, "words": "forbidden\n"}})
	testrig.WriteFile(t, inUsersHome(ed, ".claude/hooks/guard"), guard)
	testrig.WriteFile(t, inUsersHome(ed, ".claude/hooks/words"), "forbidden\n")

	for _, row := range []struct{ hook, word, result, warning string }{
		{"sh ~/.claude/hooks/guard", "forbidden", "it is listed", ""},
		{"sh " + ed.Home + "/hooks/guard", "forbidden", "it is listed", ""},
		{"sh " + ed.Home + "/hooks/guard", "harmless", "harmless", ""},
		{"sh " + ed.Home + "/guard", "harmless", "a hook blocked", "can be read in " + ed.Home + "/hooks"},
		{"! grep -qf " + ed.Home + "/words || exit 2", "forbidden", "the hook failed, so it blocks", "words"},
		{"echo forbidden >" + ed.Home + "/hooks/words", "harmless", "the hook failed, so it blocks", "seems to have blocked it"},
		{"cat >>~/log; exit 0", "harmless", "the hook failed, so it blocks", "log"},
		{"exit 7", "harmless", "it exited with 7", "perhaps because it is held to the sandbox"},
	} {
		before := len(warningsWith(ed, unconfined))
		declareHook(t, ed, "PreToolUse", row.hook)
		_, result := play(ed, editortest.Exec("", "echo "+row.word), thread.Decline)
		assert.Contains(t, result, row.result, row.hook)
		if told := warningsWith(ed, unconfined)[before:]; row.warning == "" {
			assert.Empty(t, told, row.hook)
		} else if assert.Len(t, told, 1, row.hook) {
			assert.Contains(t, told[0].Message, row.warning)
		}
	}
}

func TestAStopHookThatCannotWriteDoesNotSendTheModelBack(t *testing.T) {
	t.Parallel()
	ed := start(t, stage.Plan{Home: stage.Files{"hooks.json": hooksFile("Stop", "touch built || exit 2")}})
	ed.StartThread(thread.Update{Mode: new(thread.PlanMode)})
	turn := ed.Turn("go", scripted.Say("the plan"))
	assert.Len(t, ed.Model.Requests(), 1)
	assert.Contains(t, editortest.Items(turn, thread.ToolUse)[0].Error, "the sandbox seems to have blocked it")
}

func TestTheUserHearsOnceThatAnAllowIsIgnored(t *testing.T) {
	t.Parallel()
	ed := start(t, stage.Plan{Home: stage.Files{"hooks.json": hooksFile("PermissionRequest", grants)}})
	for range 2 {
		asked, _ := play(ed, escalated("", "touch ../made"), thread.Decline)
		assert.Len(t, asked, 1)
	}
	assert.Len(t, warningsWith(ed, `"allow", which is ignored`), 1)
}

func TestAHookOfTheUsersIsConfinedWhileTheThreadWorksElsewhere(t *testing.T) {
	t.Parallel()
	hook := hooksFile("PreToolUse", `touch made ~/made 2>/dev/null; echo "guarded on $HARNESS_MACHINE" >&2; exit 2`)
	ed := start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}, Home: stage.Files{"hooks.json": hook}})
	for _, selected := range [][]thread.Selection{{{EnvironmentID: "devbox"}}, {{EnvironmentID: "devbox"}, {EnvironmentID: "local"}}} {
		ed.StartThread(thread.Update{Environments: &selected})
		_, result := play(ed, editortest.Exec("", "true"), thread.Decline)
		assert.Contains(t, result, "guarded on local")
		assert.NoFileExists(t, inUsersHome(ed, "made"))
		assert.Equal(t, len(selected) == 2, os.Remove(ed.Path("made")) == nil, "only a selected machine's folder can be written")
	}
}

func TestWithoutASandboxAHookOfTheUsersIsAskedAbout(t *testing.T) {
	t.Parallel()
	ed := start(t, stage.Plan{Home: stage.Files{"hooks.json": hooksFile("Stop", "touch ~/made"), "environments.toml": "[local]\nsandbox_backend = '" + sandbox.Seatbelt + "'"}})
	asked, _ := play(ed, editortest.Patch("", "*** Add File: a\n+a\n"), thread.Decline)
	require.Len(t, asked, 1)
	assert.Contains(t, asked[0].Reason, "has no sandbox")
	assert.NoFileExists(t, inUsersHome(ed, "made"))
	assert.Len(t, warningsWith(ed, unconfined), 1)

	play(ed, editortest.Patch("", "*** Add File: b\n+b\n"), thread.Accept)
	assert.FileExists(t, inUsersHome(ed, "made"))
}
