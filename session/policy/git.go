package policy

import (
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/sandbox"
)

// A GitUse is a git command that needs more than to read its repository.
// It is a forecast, which chooses what the user is asked. The sandbox enforces the answer.
type GitUse struct {
	// Verb is git's subcommand.
	Verb string
	// Dir is where it runs, as the script spells it after cd and -C.
	Dir string

	// Files means that it may change the working tree anywhere, and not only below Dir.
	Files bool
	// OnlyFiles means that it needs no git folder to be writable.
	OnlyFiles bool
	// Steps say which files those are.
	Steps []GitStep
	// Config says what it does to the repository's config.
	Config ConfigChange
	// Beyond names something else that it needs and no sandbox gives, such as the user's keys.
	Beyond string
	// Remote means that it talks to another repository, which may take a login.
	Remote bool
	// Worktree is the folder of the worktree that it adds, or moves there, and OldWorktree that of one that it moves or removes.
	Worktree, OldWorktree string
}

// A ConfigChange is what a git command does to the repository's config.
type ConfigChange int

// The kinds of ConfigChange.
const (
	KeepsConfig ConfigChange = iota
	// MayNoteBranch depends on the repository: git notes a new branch's upstream, and forgets a deleted one's.
	MayNoteBranch
	// SetsHarmless changes only keys that make git run nothing.
	SetsHarmless
	SetsAnything
)

func changeIf(condition bool, change ConfigChange) ConfigChange {
	if !condition {
		return KeepsConfig
	}
	return change
}

// Repeatable reports whether the script, having failed, can run again without git doing anything twice.
// That takes a single command that git carries out whole or not at all, with at most some staging before it.
func (s *Script) Repeatable() bool {
	uses := s.GitUses()
	if len(uses) == 0 {
		return true
	}
	last := len(uses) - 1
	return s.OnlyGit() && oneOf(uses[last].Verb, "add commit tag fetch push config remote submodule") &&
		!slices.ContainsFunc(uses[:last], func(use GitUse) bool { return use.Verb != "add" })
}

// GitUses finds the git commands that write. It leaves out those in a repository that the script itself makes.
func (s *Script) GitUses() []GitUse {
	var search gitSearch
	search.scan(s, ".")
	return search.uses
}

// OnlyGit reports whether a script runs git, and besides that only commands that read.
func (s *Script) OnlyGit() bool {
	git, other := false, false
	err := s.walk(func(c *command) {
		switch {
		case c.inner != nil:
			other = other || !c.transparent
		case path.Base(c.argv[0]) == "git":
			argv := plainSpelling(c.argv)
			_, writes := gitUse(argv)
			git, other = true, other || !writes && !readOnly(argv)
		default:
			other = other || !readOnly(c.argv)
		}
	})
	return git && !other && err == nil
}

type gitSearch struct {
	uses []GitUse
	made map[string]bool // the folders of new repositories
}

func (g *gitSearch) scan(s *Script, start string) {
	dirs := map[*subshell]string{nil: start}
	for _, c := range s.commands {
		shell := c.subshell
		for dirs[shell] == "" {
			shell = shell.parent
		}
		dir := dirs[shell]
		switch name := path.Base(c.argv[0]); {
		case c.inner != nil:
			g.scan(c.inner, dir)
		case name == "git":
			g.add(c.argv, dir)
		case name == "popd", name == "cd" && hasAny(c.argv, "-"):
			dirs[c.subshell] = start
		case oneOf(name, "cd pushd"):
			dirs[c.subshell] = enter(dir, append(fileOperands(c.argv[1:], ""), "~")[0])
		}
	}
}

func enter(dir, name string) string {
	if len(dir) >= maxPath {
		return dir
	}
	return within(dir, name)
}

func (g *gitSearch) add(argv []string, dir string) {
	plain := plainSpelling(argv)
	options := argv[1 : len(argv)-len(plain)+1]
	if len(plain) < 2 || hasOption(options, "", "--git-dir --work-tree") {
		return
	}
	for i, option := range options {
		if option == "-C" && i+1 < len(options) {
			dir = enter(dir, options[i+1])
		}
	}
	if made, ok := newRepository(plain[1], plain[2:]); ok {
		if g.made == nil {
			g.made = map[string]bool{}
		}
		g.made[enter(dir, made)] = true
	}
	use, writes := gitUse(plain)
	if !writes || use.Beyond == "" && g.made[dir] {
		return
	}
	// Where only the running shell knows the folder, the last known one is the best guess.
	known, _, _ := strings.Cut(dir, unknown)
	use.Dir, use.Steps = path.Clean(known), gitSteps(plain[1], plain[2:])
	g.uses = append(g.uses, use)
}

// newRepository returns the folder in which init or clone makes a repository.
func newRepository(verb string, args []string) (dir string, ok bool) {
	names := fileOperands(args, "-b -c -j -o --branch --config --depth --filter --initial-branch --origin --reference --template")
	switch {
	case verb == "init":
		return append(names, ".")[0], true
	case verb == "clone" && len(names) > 0:
		return append(names, strings.TrimSuffix(path.Base(names[0]), ".git"))[1], true
	default:
		return "", false
	}
}

// gitUse takes a plain spelling. A verb that it does not know, such as an alias, does not write.
func gitUse(argv []string) (use GitUse, writes bool) {
	if len(argv) < 2 || hasAny(argv[2:], "-h --help --dry-run") {
		return use, false
	}
	verb, args := argv[1], argv[2:]
	task := append(operands(args), "")[0]
	use = GitUse{Verb: verb}
	switch verb {
	case "clean":
		writes, use.OnlyFiles = !hasOption(args, "n", ""), true
	case "add", "stage", "rm", "mv", "restore", "commit", "commit-tree", "write-tree", "update-index", "update-ref",
		"gc", "prune", "repack", "pack-refs":
		writes = true
	case "merge", "rebase", "cherry-pick", "revert", "am", "read-tree", "filter-branch":
		writes, use.Files = true, true
	case "reset":
		writes, use.Files = true, hasOption(args, "", "--hard --merge --keep")
	case "stash":
		writes, use.Files = !oneOf(task, "list show"), !oneOf(task, "drop clear create store")
	case "bisect":
		writes, use.Files = !oneOf(task, "log view visualize terms"), true
	case "apply":
		writes = hasOption(args, "3", "--index --cached --3way") && !hasAny(args, "--check")
	case "notes", "reflog":
		writes = oneOf(task, "add append copy delete edit expire merge prune remove")
	case "tag":
		writes = task != "" && !hasOption(args, "lnv", "--list --verify "+branchFilters)
	case "branch":
		return branchUse(args)
	case "checkout", "switch":
		return switchUse(verb, args), true
	case "fetch", "pull", "push":
		writes, use.Remote, use.Files = true, true, verb == "pull"
		if use.Config = changeIf(verb == "push", MayNoteBranch); hasOption(args, "", "--set-upstream") || verb == "push" && hasOption(args, "u", "") {
			use.Config = SetsHarmless
		}
	case "remote":
		use.Remote = oneOf(task, "update prune") || task == "add" && hasOption(args, "f", "")
		use.Config = changeIf(oneOf(task, "add remove rm rename set-url set-branches"), SetsAnything)
		if names := fileOperands(args, "-t -m"); task == "add" && len(names) == 3 && harmlessKey("remote."+names[1]+".url", names[2]) {
			use.Config = SetsHarmless
		}
		writes = use.Config != KeepsConfig || use.Remote || task == "set-head"
	case "submodule":
		use.Config = max(changeIf(oneOf(task, "add init update"), SetsHarmless), changeIf(oneOf(task, "deinit sync set-url absorbgitdirs"), SetsAnything))
		writes, use.Files, use.Remote = use.Config != KeepsConfig, true, true
	case "sparse-checkout":
		writes, use.Config = task != "" && !oneOf(task, "list check-rules"), SetsAnything
	case "worktree":
		writes, use = task != "" && task != "list", worktreeUse(task, args)
	case "config":
		if writes, use.Config = setsConfig(args), SetsAnything; hasAny(args, "--global --system") {
			use.Beyond = "changes your own git config"
		} else if setsHarmlessKey(args) {
			use.Config = SetsHarmless
		}
	}
	if signs(verb, args) {
		use.Beyond = "signs with your key"
	}
	return use, writes
}

func worktreeUse(task string, args []string) GitUse {
	use, names := GitUse{Verb: "worktree"}, fileOperands(args, "-b -B --reason")
	switch known := len(names) > 1 && !slices.Contains(names, unknown); {
	case task == "add" && len(names) > 1 && names[1] != unknown:
		use.Config, use.Worktree = SetsHarmless, names[1]
	case task == "move" && known && len(names) == 3:
		use.OldWorktree, use.Worktree = names[1], names[2]
	case task == "remove" && known:
		use.OldWorktree = names[1]
	case oneOf(task, "add move remove repair"):
		use.Config = SetsAnything
	}
	return use
}

// branchFilters are the options that make branch and tag list.
const branchFilters = "--contains --no-contains --merged --no-merged --points-at"

func branchUse(args []string) (use GitUse, writes bool) {
	if hasOption(args, "", "--sort --format") {
		return use, false
	}
	changes := hasOption(args, "cCmMtu", "--copy --move --track --set-upstream-to --unset-upstream --edit-description")
	use = GitUse{Verb: "branch", Config: max(MayNoteBranch, changeIf(changes, SetsHarmless))}
	return use, changes || hasOption(args, "dD", "--delete") || len(operands(args)) > 0 && !hasOption(args, "alrv", "--list --all --remotes "+branchFilters)
}

// creatingBranch are the options of checkout and switch that take a new branch's name.
const creatingBranch = "-b -B -c -C --create --force-create --orphan"

func switchUse(verb string, args []string) GitUse {
	use := GitUse{Verb: verb, Files: !hasAny(args, creatingBranch) || len(fileOperands(args, creatingBranch)) > 0}
	use.Config = max(changeIf(!hasAny(args, "-- --detach --no-track"), MayNoteBranch), changeIf(hasOption(args, "t", "--track"), SetsHarmless))
	return use
}

// setsHarmlessKey leaves out a remote's address, which decides where the user's own pushes go.
func setsHarmlessKey(args []string) bool {
	names := fileOperands(args, "--type")
	if len(names) > 0 && oneOf(names[0], "set unset") {
		names = names[1:]
	}
	return len(names) > 0 && !hasOption(args, "e", "--edit --worktree --remove-section --rename-section") &&
		!strings.HasPrefix(strings.ToLower(names[0]), "remote.") && harmlessKey(names[0], append(names, "")[1])
}

func harmlessKey(key, value string) bool {
	parts := strings.Split(key, ".")
	last := len(parts) - 1
	return last > 0 && !slices.Contains([]string{key, value}, unknown) && sandbox.GitEntry{
		Section: strings.ToLower(parts[0]), Subsection: strings.Join(parts[1:last], "."), Name: strings.ToLower(parts[last]), Value: value,
	}.Harmless()
}

func setsConfig(args []string) bool {
	names := fileOperands(args, "--type --default")
	switch {
	case hasOption(args, "fl", "--file --blob --list --get-all --get-regexp --get-urlmatch --get-colorbool"):
		return false
	case len(names) > 0 && oneOf(names[0], "get list"):
		return false
	default:
		return len(names) > 1 || hasOption(args, "e", "--edit --unset-all --remove-section")
	}
}

func signs(verb string, args []string) bool {
	if verb == "tag" {
		return hasAny(args, "-s -u --sign --local-user")
	}
	return oneOf(verb, "am cherry-pick commit commit-tree merge pull rebase revert") && hasAny(args, "-S --gpg-sign")
}
