package guidance

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/local"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

const privateSkill = "---\ndescription: private\n---\nprivate"

// linked returns a query for dir, in a home folder that has the given links.
func linked(t *testing.T, dir string, links map[string]string) Query {
	root := testrig.Dir(t, map[string]string{
		"me/.git/HEAD": "", "me/diary": "private", "me/notes.md": "notes", "me/skills/a/SKILL.md": privateSkill, "me/unpacked/f": "", "shared": "shared",
		"me/repo/.git/HEAD": "", "me/repo/.git/config": "private", "me/repo/GUIDE.md": "inside", "me/repo/sub/f": "", "me/repo/.agents/f": "",
		"me/repo/.codex/skills/b/f": "", "me/repo/docs/c/SKILL.md": "---\ndescription: inside\n---\n",
	})
	testrig.Symlink(t, "me", root+"/home")
	for link, target := range links {
		testrig.Symlink(t, target, root+"/me/"+link)
	}
	home := machine.Path(root + "/home")
	return Query{Files: local.New().Files(), Dir: home.Resolve(dir), Project: true, Home: home, MaxBytes: 1000, Skills: true}
}

func TestLinksMustStayInTheProject(t *testing.T) {
	for _, c := range []struct{ dir, link, target, want string }{
		{"repo", "repo/AGENTS.md", "GUIDE.md", "inside"},
		{"repo/sub", "repo/sub/AGENTS.md", "../GUIDE.md", "inside"},
		{"repo", "repo/.agents/skills", "../docs", "inside"},
		{"repo", "repo/.codex/skills/c", "../../docs/c", "inside"},
		{".", "AGENTS.md", "../shared", "shared"},

		{"repo", "repo/AGENTS.md", "../diary", ""},
		{"repo/sub", "repo/AGENTS.override.md", "../diary", ""},
		{"repo", "repo/AGENTS.md", "../notes.md", ""},
		{"repo", "repo/AGENTS.md", ".git/config", ""},
		{"unpacked", "unpacked/AGENTS.md", "../diary", ""},
		{"repo", "repo/.agents/skills", "../../skills", ""},
		{"repo", "repo/.codex/skills/a", "../../../skills/a", ""},
		{"repo", "repo/.codex/skills/b/SKILL.md", "../../../../skills/a/SKILL.md", ""},
	} {
		found, err := Find(t.Context(), linked(t, c.dir, map[string]string{c.link: c.target}))
		require.NoError(t, err)
		got := texts(found)
		for _, skill := range found.Skills {
			got = append(got, skill.Description)
		}
		assert.Equal(t, c.want, strings.Join(got, " "), c)
		assert.Equal(t, c.want == "", strings.Contains(strings.Join(found.Warnings, "\n"), "leads out of the project"), c)
	}
}

func TestTheUserCanVouchForWhereALinkLeads(t *testing.T) {
	q := linked(t, "repo", map[string]string{"repo/AGENTS.override.md": "../diary", "repo/AGENTS.md": "../notes.md", "mine": "skills"})
	q.AllowRead, q.SkillRoots = []string{"~/diary", "~/notes.md"}, []machine.Path{q.Home.Resolve("mine")}
	found, err := Find(t.Context(), q)
	require.NoError(t, err)
	assert.Equal(t, []string{"notes"}, texts(found), "only Markdown")
	assert.Len(t, found.Skills, 1)
}

func TestASkillThatBecomesALinkOutIsNotLoaded(t *testing.T) {
	q := linked(t, "repo", map[string]string{"repo/.agents/skills": "../docs"})
	found, err := Find(t.Context(), q)
	require.NoError(t, err)
	require.Len(t, found.Skills, 1)

	file := string(found.Skills[0].Path)
	require.NoError(t, os.Remove(file))
	testrig.Symlink(t, "../../../skills/a/SKILL.md", file)
	_, err = q.Load(t.Context(), found.Skills[0])
	assert.ErrorContains(t, err, "leads out of the project")
}
