package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
)

func TestSkillsAreListedFromEveryMachineThatAnswers(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{
		NoModel: true,
		Files: stage.Files{
			".agents/skills/lint/SKILL.md":  "---\ndescription: \"Lint\\e[2J it\"\n---\n",
			".agents/skills/draft/SKILL.md": "---\nname: draft\n---\n",
		},
		Remotes: []stage.Remote{
			{ID: "devbox", Files: stage.Files{".agents/skills/deploy/SKILL.md": "---\ndescription: |\n  Ship\n  it\n---\n"}},
			{ID: "gone", Down: true},
		},
	})
	listed := finish(t, program(t, set, "skills"))
	assert.Equal(t, finished{"$lint    local   Lint\\u001b[2J it\n$deploy  devbox  Ship it\n", listed.stderr, 0}, listed)
	assert.Contains(t, listed.stderr, "gone is left out: ")
	assert.Contains(t, listed.stderr, "draft/SKILL.md is left out: its front matter has no description")
	assert.Contains(t, finish(t, program(t, set, "skills", "--json")).stdout, `"name":"deploy"`)
	assert.Empty(t, finish(t, program(t, set, "threads")).stdout, "a listing is no thread")
}
