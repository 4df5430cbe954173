package hooks

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
)

func TestSkillsAndCommandFilesAreSlashCommands(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{
		Config: unasked,
		Files: stage.Files{
			".agents/skills/release/SKILL.md": "---\ndescription: Cuts one\nargument-hint: [version] [note]\narguments: version note\n---\n" +
				"Tag $0 ($version) with $ARGUMENTS[1] of $ARGUMENTS; $2 and $HOME stay.",
			".agents/skills/quiet/SKILL.md": "---\ndescription: Background\nuser-invocable: false\n---\nQUIET",
			".claude/commands/release.md":   "SHADOWED",
		},
		Remotes: []stage.Remote{{ID: "devbox", Files: stage.Files{".claude/commands/git/fix-issue.md": "\ufeff# Fix an issue\r\nFix $ARGUMENTS after !`git status`\r\n"}}},
		Home:    stage.Files{"commands/mine.md": "---\ndescription: My own\n---\nMINE"},
	})
	send := func(text string) string {
		assert.Equal(t, text, editortest.Items(ed.Turn(text, done()), thread.UserMessage)[0].Text)
		said := ed.LastRequest().Texts(model.User)
		return said[len(said)-1]
	}
	fix := send("/git:fix-issue 42") // before devbox has connected
	assert.Contains(t, fix, "Fix 42 after !`git status`")
	assert.Contains(t, fix, "None has been run")
	assert.Contains(t, send(`/release 1.2 "for $1"`), `Tag 1.2 (1.2) with for $1 of 1.2 "for $1"; $2 and $HOME stay.`)
	assert.Contains(t, send("/mine"), "MINE")
	assert.NotContains(t, ed.LastRequest().Text(), "My own", "the model is not offered commands")
	assert.Empty(t, warnings(ed))

	for _, text := range []string{" /mine", "/etc/hosts is wrong", "/tmp is full", "/quiet", "/relase 1.2"} {
		assert.Equal(t, text, send(text))
	}
	assert.Equal(t, "There is no command /quiet, so the message was sent as it is.\nThere is no command /relase, so the message was sent as it is.\n", warnings(ed))
	assert.Equal(t, []thread.SlashCommand{
		{Name: "release", Description: "Cuts one", ArgumentHint: "[version] [note]"},
		{Name: "git:fix-issue", Description: "Fix an issue"},
		{Name: "mine", Description: "My own"},
	}, editortest.Call(ed, wire.SkillList, ed.Thread()).Commands[1:])
}
