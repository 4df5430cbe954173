package guidance

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

type countingFiles struct {
	Files
	reads int
}

func (c *countingFiles) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	c.reads++
	return c.Files.Read(ctx, paths, limit, profile)
}

func find(t *testing.T, dir string, budget int) Found {
	t.Helper()
	found, err := Find(t.Context(), Query{Files: local.New().Files(), Dir: machine.Path(dir), Project: true, MaxBytes: budget, Skills: true})
	require.NoError(t, err)
	return found
}

func texts(found Found) (texts []string) {
	for _, document := range found.Documents {
		texts = append(texts, document.Text)
	}
	return texts
}

func TestDocumentsRunFromTheGitRootDownToTheCwd(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		"AGENTS.md": "above the root", "repo/.git": "gitdir: elsewhere", "repo/AGENTS.md": "root",
		"repo/a/AGENTS.md": "replaced", "repo/a/AGENTS.override.md": "override",
		"repo/a/b/AGENTS.md": "\uFEFFsaved on\r\nWindows\r\n", "repo/a/b/c/AGENTS.md": "below the cwd",
		"plain/sub/AGENTS.md": "no repository", "plain/AGENTS.md": "not read",
	})
	assert.Equal(t, []string{"root", "override", "saved on\nWindows"}, texts(find(t, root+"/repo/a/b", 1000)))
	assert.Equal(t, []string{"no repository"}, texts(find(t, root+"/plain/sub", 1000)))

	files := &countingFiles{Files: local.New().Files()}
	_, err := Find(t.Context(), Query{Files: files, Dir: machine.Path(root + "/repo/a/b"), Project: true, MaxBytes: 1000, Skills: true})
	require.NoError(t, err)
	assert.Equal(t, 1, files.reads)
}

func TestAHugeDocumentCrowdsOutNoOther(t *testing.T) {
	root := testrig.Dir(t, map[string]string{".git/HEAD": "", "AGENTS.md": strings.Repeat("x", 1000), "a/AGENTS.md": "deep"})
	found := find(t, root+"/a", 10)

	assert.Equal(t, []string{"xxxxxx\n[the rest of this file is left out]", "deep"}, texts(found))
	require.Len(t, found.Warnings, 1)
	assert.Contains(t, found.Warnings[0], "cut to 6 of its 1000 bytes")
}

func TestADocumentInUTF16IsNamedNotMisread(t *testing.T) {
	found := find(t, testrig.Dir(t, map[string]string{"AGENTS.md": "\xff\xfeh\x00i\x00", ".agents/skills/a/SKILL.md": "\xff\xfe-\x00"}), 1000)
	assert.Empty(t, found.Documents)
	assert.Equal(t, 2, strings.Count(strings.Join(found.Warnings, "\n"), "save it as UTF-8"), found.Warnings)
}

func TestSkillsAsPeopleSaveThem(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		".agents/skills/plain/SKILL.md":       "---\ndescription: Plain\n---\nbody",
		".agents/skills/mac/SKILL.md":         "---\rdescription: Old Mac\r---\rbody",
		".agents/skills/group/win/SKILL.md":   "\uFEFF--- \r\nname: Windows Style\r\ndescription: >\r\n  Folded\r\n  text\r\nlicense: x\r\n---\r\n\r\nline\r\n---\r\nmore\r\n",
		".agents/skills/pasted/SKILL.md":      "---\ndescription:\u00a0From\u00a0a page\n---\n",
		".agents/skills/bare/SKILL.md":        "# No front matter",
		".agents/skills/broken/SKILL.md":      "---\nname: a\ndescription: Use when: always\n---\n",
		".agents/skills/undescribed/SKILL.md": "---\nname: x\n---\n",
		"dotfiles/shared/SKILL.md":            "---\ndescription: Linked\n---\n",
	})
	require.NoError(t, os.Symlink(root+"/dotfiles/shared", root+"/.agents/skills/shared"))
	found := find(t, root, 1000)

	var listed []string
	for _, skill := range found.Skills {
		listed = append(listed, skill.Name+": "+skill.Description)
	}
	require.Equal(t, []string{"Windows-Style: Folded text", "mac: Old Mac", "pasted: From a page", "plain: Plain", "shared: Linked"}, listed)
	body, err := Query{Files: local.New().Files()}.Load(t.Context(), found.Skills[0])
	require.NoError(t, err)
	assert.Equal(t, "line\n---\nmore", body)

	require.Len(t, found.Warnings, 3)
	assert.Contains(t, found.Warnings[0], "bare/SKILL.md is left out: it must start with")
	assert.Contains(t, found.Warnings[1], "broken/SKILL.md is left out: yaml: line 3")
	assert.Contains(t, found.Warnings[1], "needs quotes")
	assert.Contains(t, found.Warnings[2], "has no description")
}
