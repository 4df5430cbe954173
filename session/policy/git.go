package policy

import (
	"path"
	"strings"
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
	// Config means that it changes the repository's config or hooks.
	Config bool
	// Beyond names something else that it needs and no sandbox gives, such as the user's keys.
	Beyond string
	// Remote means that it talks to another repository, which may take a login.
	Remote bool

	// Git notes a new branch's upstream in the config if StartPoint is a remote's
	// branch, or if only a remote has a branch of the name SwitchesTo.
	StartPoint, SwitchesTo string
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
	use.Dir = path.Clean(known)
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
		use.Config = hasOption(args, "", "--set-upstream") || verb == "push" && hasOption(args, "u", "")
	case "remote":
		use.Config, use.Remote = oneOf(task, "add remove rm rename set-url set-branches"), oneOf(task, "update prune")
		writes = use.Config || use.Remote || task == "set-head"
	case "submodule":
		use.Config = oneOf(task, "add init deinit sync set-url absorbgitdirs") || hasAny(args, "--init")
		writes, use.Files, use.Remote = use.Config || task == "update", true, true
	case "sparse-checkout":
		writes, use.Config = task != "" && !oneOf(task, "list check-rules"), true
	case "worktree":
		writes, use.Config = task != "" && task != "list", oneOf(task, "add move remove repair")
	case "config":
		if writes, use.Config = setsConfig(args), true; hasAny(args, "--global --system") {
			use.Beyond = "changes your own git config"
		}
	}
	if signs(verb, args) {
		use.Beyond = "signs with your key"
	}
	return use, writes
}

// branchFilters are the options that make branch and tag list.
const branchFilters = "--contains --no-contains --merged --no-merged --points-at"

func branchUse(args []string) (use GitUse, writes bool) {
	if hasOption(args, "", "--sort --format") {
		return use, false
	}
	names := fileOperands(args, "")
	use = GitUse{Verb: "branch", Config: hasOption(args, "cCmMtu", "--copy --move --track --set-upstream-to --unset-upstream --edit-description")}
	deletes := hasOption(args, "dD", "--delete")
	if len(names) == 2 && !deletes && !hasAny(args, "--no-track") {
		use.StartPoint = names[1]
	}
	return use, use.Config || deletes || len(names) > 0 && !hasOption(args, "alrv", "--list --all --remotes "+branchFilters)
}

func switchUse(verb string, args []string) GitUse {
	const creating = "-b -B -c -C --create --force-create --orphan"
	names, creates := fileOperands(args, creating), hasAny(args, creating)
	use := GitUse{Verb: verb, Files: !creates || len(names) > 0, Config: hasOption(args, "t", "--track")}
	switch {
	case len(names) != 1 || use.Config || hasAny(args, "-- -d --detach --no-track --no-guess --orphan"):
	case creates:
		use.StartPoint = names[0]
	default:
		use.SwitchesTo = names[0]
	}
	return use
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
