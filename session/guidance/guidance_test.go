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

func TestDocumentsInOtherEncodings(t *testing.T) {
	for data, want := range map[string]struct{ text, warning string }{
		"\xff\xfeh\x00\xe9\x00":     {"hé", ""},
		"h\x00e\x00l\x00l\x00o\x00": {"", "is not UTF-8 text"},
		"caf\xe9 au lait":           {"caf\uFFFD au lait", "cannot read all of its characters"},
	} {
		found := find(t, testrig.Dir(t, map[string]string{"AGENTS.md": data}), 1000)
		assert.Equal(t, want.text, strings.Join(texts(found), ""))
		assert.Equal(t, want.warning == "", len(found.Warnings) == 0, found.Warnings)
		assert.Contains(t, strings.Join(found.Warnings, ""), want.warning)
	}
}

func TestClaudesFilesStandInWhereOursAreMissing(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		".git/HEAD": "", ".claude/CLAUDE.md": "root", "a/CLAUDE.md": "a", "a/b/AGENTS.md": "b", "a/b/CLAUDE.md": "@AGENTS.md",
		".claude/skills/ship/SKILL.md": "---\ndescription: Ship\n---\n",
	})
	found := find(t, root+"/a/b", 1000)
	assert.Equal(t, []string{"root", "a", "b"}, texts(found))
	require.Len(t, found.Skills, 1)
	assert.Equal(t, "ship", found.Skills[0].Name)
}

func TestWhereAProjectStarts(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		".git/HEAD": "", "AGENTS.md": "top", ".env": "private",
		".gitmodules":  "[submodule \"x\"]\r\n\tpath = lib/sub\r\n[submodule \"old\"]\n\tpath=old\n",
		"lib/sub/.git": "gitdir: ../../.git/modules/x", "lib/sub/AGENTS.md": "sub", "lib/sub/.gitmodules": "path = deep",
		"lib/sub/deep/.git": "gitdir: elsewhere", "old/.git/HEAD": "", "stray/f": "", "blank/.git": "",
		"clone/.git/HEAD": "", "clone/AGENTS.md": "clone", "worktree/.git": "gitdir: ../.git/worktrees/w",
	})
	require.NoError(t, os.Mkdir(root+"/stray/.git", 0o755))
	testrig.Symlink(t, "../.env", root+"/old/AGENTS.md")
	for dir, want := range map[string]string{
		"lib/sub": "top sub", "lib/sub/deep": "top sub", "old": "top", "stray": "top", "blank": "top", "clone": "clone", "worktree": "",
	} {
		assert.Equal(t, want, strings.Join(texts(find(t, root+"/"+dir, 1000)), " "), dir)
	}
}

func TestLooseFrontMatter(t *testing.T) {
	for front, want := range map[string]string{
		"description: Use when: always":                       "Use when: always",
		"description: \"Go\" or \"stop\"":                     `"Go" or "stop"`,
		"description: First: this\n  and then: that\nx: y":    "First: this and then: that",
		"description: One line\nand another, not indented":    "One line and another, not indented",
		"argument-hint: [a] [b]\ndescription: 'Quoted: fine'": "Quoted: fine",
		"description: >\n  Folded\n  text\ntools: `a`":        "Folded text",
		"description: old\ndescription: new":                  "new",
		"description:\n  Use when: asked":                     "Use when: asked",
	} {
		found := find(t, testrig.Dir(t, map[string]string{".agents/skills/a/SKILL.md": "---\nname: b\n" + front + "\n---\n"}), 1000)
		require.Len(t, found.Skills, 1, found.Warnings)
		assert.Equal(t, "b: "+want, found.Skills[0].Name+": "+found.Skills[0].Description)
	}
}

func TestSkillsForTheUserOnly(t *testing.T) {
	for _, c := range []struct {
		front, metadata string
		want            bool
	}{
		{"", "", false},
		{"disable-model-invocation: False", "policy:\n  allow_implicit_invocation: true", false},
		{"disable-model-invocation: true", "", true},
		{"hint: [a] [b]\ndisable-model-invocation: \"yes\" # by hand", "", true},
		{"", "interface:\n  about: a: b\npolicy:\n  allow_implicit_invocation: false", true},
		{"", "policy:\n\tallow_implicit_invocation: false", true},
	} {
		found := find(t, testrig.Dir(t, map[string]string{
			".agents/skills/a/SKILL.md": "---\ndescription: d\n" + c.front + "\n---\n", ".agents/skills/a/agents/openai.yaml": c.metadata,
		}), 1000)
		require.Len(t, found.Skills, 1)
		assert.Equal(t, c.want, found.Skills[0].UserOnly, c)
	}
}

func TestSkillsAsPeopleSaveThem(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		".agents/skills/plain/SKILL.md":       "---\ndescription: Plain\n---\nbody",
		".agents/skills/mac/SKILL.md":         "---\rdescription: Old Mac\r---\rbody",
		".agents/skills/group/win/SKILL.md":   "\uFEFF--- \r\nname: Windows Style\r\ndescription: >\r\n  Folded\r\n  text\r\nlicense: x\r\n---\r\n\r\nline\r\n---\r\nmore\r\n",
		".agents/skills/pasted/SKILL.md":      "---\ndescription:\u00a0From\u00a0a page\n---\n",
		".agents/skills/bare/SKILL.md":        "# No front matter",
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

	require.Len(t, found.Warnings, 2)
	assert.Contains(t, found.Warnings[0], "bare/SKILL.md is left out: it must start with")
	assert.Contains(t, found.Warnings[1], "has no description")
}

func TestOnlyABlankOverrideHidesTheNextDocument(t *testing.T) {
	root := testrig.Dir(t, map[string]string{
		".git/HEAD": "", "AGENTS.md": "\uFEFF\r\n", "CLAUDE.md": "root", "a/AGENTS.override.md": "", "a/AGENTS.md": "turned off",
	})
	assert.Equal(t, []string{"root"}, texts(find(t, root+"/a", 1000)))
}

func TestASkillThatCannotBeReadIsNamed(t *testing.T) {
	root := testrig.Dir(t, map[string]string{".claude/skills/a/notes.md": ""})
	testrig.Symlink(t, "SKILL.md", root+"/.claude/skills/a/SKILL.md")
	found := find(t, root, 1000)
	require.Len(t, found.Warnings, 1)
	assert.Contains(t, found.Warnings[0], "a/SKILL.md is left out")
}

func TestASkillsFileMayBeInLowerCase(t *testing.T) {
	found := find(t, testrig.Dir(t, map[string]string{".claude/skills/a/skill.md": "---\ndescription: A.\n---\n"}), 1000)
	require.Len(t, found.Skills, 1)
	assert.Equal(t, "a", found.Skills[0].Name)
}
