package sandbox

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestSettingsAreKnownByNameAndInstructionsStayEditable(t *testing.T) {
	p := New(Options{Mode: WorkspaceWrite, Cwd: "/src/.claude/ws"}, laptop)
	for name := range strings.FieldsSeq(`.vscode/tasks.json .VSCode/Settings.json a/b/.vscode/mcp.json x.code-workspace .nvim.lua .idea/a/b.xml
		.claude/settings.local.json .claude/hooks/a.sh .claude/agents/a.md .claude/worktrees/w/.mcp.json .codex/rules/a.rules .cursor/hooks.json
		.github/hooks/a.json opencode.json mise.local.toml .config/mise/config.toml .husky/pre-commit bare/HEAD`) {
		assert.ErrorIs(t, p.CheckWrite(p.Cwd.Resolve(name)), ErrTrigger, name)
		assert.NoError(t, p.Granting(p.Cwd.Resolve(name)).CheckWrite(p.Cwd.Resolve(name)), name)
	}
	for name := range strings.FieldsSeq(`.vscode/extensions.json .vscode/launch.json AGENTS.md .claude/CLAUDE.md .claude/skills/a/run.sh
		.claude/worktrees/w/main.go .cursor/rules/a.mdc .github/workflows/ci.yml .envrc promise.toml src/hooks/a.ts config`) {
		assert.NoError(t, p.CheckWrite(p.Cwd.Resolve(name)), name)
	}
	everything := New(Options{Mode: FullAccess, Restricted: true, Cwd: "/ws"}, laptop)
	assert.NoError(t, everything.CheckWrite("/ws/.vscode/tasks.json"))
}

func TestWhatGitAndLinksNameIsATriggerToo(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{
		"home/.gitconfig": "[core]\r\n\thooksPath = everywhere\r\n",
		".git/HEAD":       "", ".git/config": "[core] hooksPath = ws/above\n",
		"ws/.git/HEAD": "", "ws/.git/config": "\ufeff[includeIf \"onbranch:x\"]\npath = \"../my config\" ; shared\n",
		"ws/my config":             "[Core]\nHooksPath = tools/_\n",
		"ws/.git/hooks/pre-commit": "pre-commit hook-impl --config=.pre-commit-config.yaml", "ws/.pre-commit-config.yaml": "", "ws/lefthook.yml": "",
		"ws/sub/.git": "gitdir: ../store\n", "ws/store/HEAD": "ref: refs/heads/main", "ws/store/config": "[core]\nhooksPath = mine\n",
		"ws/bare/HEAD": "ref: refs/heads/main", "ws/bare/objects/x": "", "ws/half/HEAD": "ref: refs/heads/main", "ws/shared/tasks.json": "",
		"ws/store/objects/x": "", "ws/src/HEAD": "", "ws/src/objects/a.ts": "",
		"ws/clone/.git/HEAD": "", "ws/clone/.git/config": "[core]\nhooksPath = ../beside\n",
	})
	testrig.Symlink(t, "shared", dir+"/ws/.vscode")
	testrig.Symlink(t, "../../scripts/push", dir+"/ws/.git/hooks/pre-push")
	p := New(Options{Mode: WorkspaceWrite, Cwd: at(dir, "ws")[0]}, machine.Info{Home: at(dir, "home")[0]}).Resolve()
	for name, want := range map[string]string{
		"my config": "r", "tools/_/h": "r", "tools/pre-commit": "r", "above/pre-push": "r", "everywhere/pre-push": "r", "scripts/push": "r",
		".pre-commit-config.yaml": "r", "shared/tasks.json": "r", "shared/settings.json": "r", "sub/mine/pre-push": "r", "store/config": "r",
		"bare/config": "r", "bare/hooks/update": "r", "half/objects/x": "r", "beside/pre-push": "r",
		"lefthook.yml": "rw", "scripts/other": "rw", "shared/extensions.json": "rw", "sub/f": "rw", "bare/description": "rw", "src/hooks/a.ts": "rw",
	} {
		assert.Equal(t, want, accessTo(p, p.Cwd.Resolve(name)), name)
	}
}

func TestALayoutShieldsTheUppermostTriggersFirst(t *testing.T) {
	files := map[string]string{".git/HEAD": "", ".git/config": "", ".git/hooks/a.sample": "", ".vscode/tasks.json": "", ".vscode/launch.json": ""}
	var packages []string
	for i := range 300 {
		packages = append(packages, fmt.Sprint("packages/", i))
		files[packages[i]+"/.mcp.json"] = ""
	}
	dir := testrig.Dir(t, files)
	p := New(Options{Mode: WorkspaceWrite, Cwd: machine.Path(dir)}, machine.Info{}).Granting(at(dir, ".git")...)
	layout, err := p.Guarding(at(dir, packages...), nil).Resolve().Layout(nil)
	require.NoError(t, err)
	assert.Less(t, len(layout), 150)
	for name, want := range map[string]Access{
		".git/config": CanRead, ".git/hooks/new": CanRead, ".vscode/tasks.json": CanRead, "packages/0/.mcp.json": CanRead,
		".git/index": CanWrite, ".vscode/launch.json": CanWrite,
	} {
		assert.Equal(t, want, layout.RuleFor(at(dir, name)[0]).Access, name)
	}
}

func TestAConfigIsReadAsGitReadsIt(t *testing.T) {
	list := func(text string) string {
		git := exec.CommandContext(t.Context(), "git", "config", "--file", "-", "--list", "-z")
		git.Stdin = strings.NewReader(text)
		output, err := git.Output()
		require.NoError(t, err, text)
		return string(output)
	}
	for _, text := range []string{
		"[core] Pager = less # no\n[user]name=\"a;b \" c\n",
		"\ufeff[a \"B \\\" ]\\x\"]\r\n\tk = one\\\r\ntwo\\n\\t\\\\\r\n",
		"[user]\nname = a # \\\n[core]\nfsmonitor = x",
		"[user]\nname = a\\\\\n[core.X]\n; c\nfsmonitor = \"\"\n",
	} {
		entries, err := ParseGitConfig([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, list(text), list(string(FormatGitConfig(entries))), text)
	}
	for _, text := range []string{"[user\nname = a", "[user]\nname = \"a\n[core]\npager = x\"", "[user]\nname = a\x00\n", "[user]\n\rname = a"} {
		_, err := ParseGitConfig([]byte(text))
		assert.Error(t, err, text)
	}
}

func TestOnlyListedKeysAreHarmless(t *testing.T) {
	for text, want := range map[string]bool{
		"[user]\nname = a": true, "[remote \"o\"]\nurl = ssh://[::1]/r": true, "[branch \"a.b\"]\nmerge = x": true, "[core]\nfsmonitor = false": true,
		"[core]\nfsmonitor = x": false, "[remote \"o\"]\nurl = ext::sh": false, "[remote \"o\"]\nuploadpack = x": false,
		"[include]\npath = x": false, "[submodule \"s\"]\nupdate = !x": false, "[future]\nkey": false,
	} {
		entries, err := ParseGitConfig([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, entries[0].Harmless(), text)
	}
}

func TestAnExecutorThatCannotSurveyIsToldOfGitsControls(t *testing.T) {
	plain := New(Options{Mode: WorkspaceWrite, Cwd: "/ws"}, laptop).Granting("/ws/.git").Plain(nil)
	assert.Subset(t, plain.ReadOnly, []machine.Path{"/ws/.git/config", "/ws/.git/hooks", "/ws/.git/commondir", "/ws/.git/modules"})
}
