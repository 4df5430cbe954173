package sandbox

import (
	"slices"
	"strings"
)

// A setting is a file or folder of a project from which a tool takes programs to run, without asking its user.
type setting struct {
	tool string
	// names are in lower case, and relative to any folder. Each part may have one star.
	names []string
	// plain are the entries of such a folder that run nothing by themselves.
	plain []string
	// inherited means that it applies to any file below it, whichever folder the user has opened.
	inherited bool
}

// instructions are what agents only show to their model, or run when the user says so.
var instructions = []string{"*.md", "*.txt", ".gitignore", "skills", "skill", "commands", "command", "prompts", "plans", "worktrees"}

func instructionsAnd(more ...string) []string { return slices.Concat(instructions, more) }

// settings is all that runs unasked, beside gitControls. Left out are files such as .envrc, whose tool
// asks again after each change, and those such as a Makefile, which run when the user builds.
var settings = []setting{
	{tool: "git", names: []string{".husky", ".githooks"}},

	{tool: "VS Code", names: []string{".vscode"}, plain: []string{"extensions.json", "launch.json", "*.code-snippets", "*.md", ".gitignore"}},
	{tool: "VS Code", names: []string{"*.code-workspace"}},
	{tool: "Dev Containers", names: []string{".devcontainer", ".devcontainer.json"}},
	{tool: "Vim or Neovim", names: []string{".nvim.lua", ".nvimrc", ".exrc", ".vimrc", ".lvimrc", ".lazy.lua", ".neoconf.json", ".vim/coc-settings.json"}},
	{tool: "a JetBrains IDE", names: []string{".idea"}},
	{tool: "Zed", names: []string{".zed"}, inherited: true},
	{tool: "Helix", names: []string{".helix"}},
	{tool: "Sublime Text", names: []string{"*.sublime-project"}},
	{tool: "Emacs", names: []string{".dir-locals.el", ".dir-locals-2.el"}, inherited: true},

	// direnv asks about .envrc, but not about what that goes on to read. mise trusts a path, whatever it comes to hold.
	{tool: "direnv", names: []string{".envrc.local", ".envrc.private", ".direnv/*.rc"}},
	{tool: "mise", names: []string{
		"mise.toml", "mise.*.toml", ".mise.toml", ".mise.*.toml", "mise/config*.toml", "mise/conf.d", ".mise/config*.toml", ".mise/conf.d",
		".config/mise*.toml", ".config/mise/config*.toml", ".config/mise/conf.d",
	}},

	{tool: "a coding agent", names: []string{".mcp.json"}},
	{tool: "Claude Code", names: []string{".claude"}, plain: instructionsAnd("rules", "output-styles", "agent-memory")},
	{tool: "Codex", names: []string{".codex"}, plain: instructions},
	{tool: "Cursor", names: []string{".cursor"}, plain: instructionsAnd("rules")},
	{tool: "Gemini CLI", names: []string{".gemini"}, plain: instructions},
	{tool: "Qwen Code", names: []string{".qwen"}, plain: instructions},
	{tool: "OpenCode", names: []string{".opencode"}, plain: instructions},
	{tool: "OpenCode", names: []string{"opencode.json", "opencode.jsonc"}},
	{tool: "Copilot", names: []string{".github/hooks", ".github/mcp.json"}},
	{tool: "Windsurf", names: []string{".windsurf/hooks.json"}},
	{tool: "Cline", names: []string{".clinerules/hooks"}},
	{tool: "Roo Code", names: []string{".roo/mcp.json"}},
	{tool: "Kiro", names: []string{".kiro/hooks", ".kiro/settings", ".kiro/agents"}},
	{tool: "Continue", names: []string{".continue/mcpservers"}},
	{tool: "Crush", names: []string{"crush.json", ".crush.json"}},
	{tool: "Aider", names: []string{".aider.conf.yml"}},
}

// holdsPackages reports a folder of dependencies. They ship their authors' settings, and nobody opens them as projects.
func holdsPackages(name string) bool {
	return name == "node_modules" || name == "site-packages" || name == "vendor"
}

// gitControls are the entries of a git folder that make git run programs.
var gitControls = []struct {
	name string
	kind TriggerKind
}{{"commondir", GitCommonDir}, {"config", GitConfig}, {"config.worktree", GitConfig}, {"hooks", GitHooks}}

// hookManagers take their commands from files in the work tree. Those count once a hook names the manager.
var hookManagers = map[string][]string{
	"pre-commit-config": {".pre-commit-config.yaml"},
	"lefthook":          {"lefthook.*ml", ".lefthook.*ml", "lefthook-local.*", ".lefthook-local.*", "lefthook.json*", ".lefthook.json*", ".lefthook", ".lefthook-local"},
}

// harmlessGitKeys are the keys of git's config that name no program, and no file to take one from.
// A star stands for a subsection, or for any key of a section.
var harmlessGitKeys = strings.Fields(`
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.precomposeunicode
	core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath core.longpaths core.untrackedcache core.abbrev
	core.sparsecheckout core.sparsecheckoutcone core.compression core.commitgraph index.sparse index.version
	extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.partialclone extensions.relativeworktrees
	user.name user.email init.defaultbranch commit.gpgsign tag.gpgsign gc.auto gc.autodetach maintenance.auto
	remote.*.fetch remote.*.push remote.*.mirror remote.*.tagopt remote.*.prune remote.*.promisor remote.*.partialclonefilter
	remote.*.gh-resolved branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base
	submodule.active submodule.*.active submodule.*.branch lfs.repositoryformatversion
	pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.ff merge.conflictstyle rebase.autostash
	user.useconfigonly author.name author.email committer.name committer.email status.showuntrackedfiles core.whitespace
	diff.algorithm diff.colormoved log.date log.decorate push.followtags rebase.autosquash rebase.updaterefs rerere.autoupdate
	rerere.enabled diff.renames receive.denycurrentbranch receive.denynonfastforwards color.* advice.*`)

// gitAddressKeys are harmless unless the address names a helper program, as ext::sh does.
var gitAddressKeys = strings.Fields(`remote.*.url remote.*.pushurl remote.pushdefault branch.*.remote branch.*.pushremote submodule.*.url`)

// matches reports whether name fits a pattern with at most one star.
func matches(pattern, name string) bool {
	prefix, suffix, wild := strings.Cut(pattern, "*")
	if !wild {
		return name == pattern
	}
	return len(name) >= len(prefix)+len(suffix) && strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

// toolThatRuns returns the tool whose settings a relative path leads to or through, going by its names alone.
func toolThatRuns(relative string) (tool string, found bool) {
	parts, folded := strings.Split(relative, "/"), strings.Split(fold(relative), "/")
	if folded[len(folded)-1] == "head" { // with it, git takes any folder for a repository
		return "git", true
	}
	for _, s := range settings {
		for _, name := range s.names {
			pattern := strings.Split(name, "/")
			for end := len(pattern); end <= len(parts); end++ {
				if slices.EqualFunc(pattern, folded[end-len(pattern):end], matches) && s.covers(parts[end:]) {
					return s.tool, true
				}
			}
		}
	}
	return "", false
}

// covers reports whether the setting extends to a path below it, given as its parts.
func (s setting) covers(below []string) bool {
	return len(below) == 0 || !matchesAny(s.plain, below[0])
}
