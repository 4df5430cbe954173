package policy

import (
	"path"
	"slices"
	"strings"
)

// A GitStep is one thing that git does on the way to writing its working tree: a name, such as
// "switch" or "dirty", and its arguments. The gate's probe has a function for each name.
type GitStep []string

const (
	// anyRevision stands in a GitStep for a revision that only the running shell knows.
	anyRevision = "?"
	wholeTree   = ":/"
	// gitValued are the options of merge, rebase, pull, fetch and cherry-pick whose value is the next word.
	gitValued = "-m -F -s -X -x --message --file --strategy --strategy-option --exec --onto --mainline --depth --deepen"
)

// Fetches reports whether the step talks to another repository.
func (s GitStep) Fetches() bool { return oneOf(s[0], "fetch pull") }

// Prepares reports whether the step writes no file, and matters only to those after it.
func (s GitStep) Prepares() bool { return oneOf(s[0], "fetch stage commit") }

func step(name string, args ...string) GitStep { return append(GitStep{name}, args...) }

func when[T any](condition bool, values ...T) []T {
	if !condition {
		return nil
	}
	return values
}

// gitSteps takes a plain spelling's verb and arguments.
func gitSteps(verb string, args []string) []GitStep {
	switch verb {
	case "stash":
		return stashSteps(args)
	case "checkout", "switch":
		return switchSteps(verb, args)
	case "merge", "rebase", "pull", "cherry-pick", "revert", "am":
		return historySteps(verb, args)
	case "reset":
		target := append(revisions(operands(args)), "HEAD")[0]
		return when(hasOption(args, "", "--hard --merge --keep"), step("move", target), step("restore", target, wholeTree))
	case "restore":
		source := revisions([]string{valueOf(args, "-s --source")})[0]
		if staged := hasOption(args, "S", "--staged"); staged && !hasOption(args, "W", "--worktree") {
			return nil
		} else if staged && source == "" {
			source = "HEAD"
		}
		return []GitStep{step("restore", append([]string{source}, pathspecs(fileOperands(args, "-s --source"))...)...)}
	case "rm":
		return when(!hasOption(args, "n", "--cached"), step("tracked", knownOnly(fileOperands(args, ""))...))
	case "mv":
		return []GitStep{step("rename", knownOnly(fileOperands(args, ""))...)}
	case "clean":
		return when(!hasOption(args, "n", ""), untrackedStep(hasOption(args, "xX", ""), pathspecs(fileOperands(args, "-e"))))
	case "apply":
		return when(!hasAny(args, "--cached"), step("patch", knownOnly(operands(args))...))
	case "worktree":
		names := revisions(fileOperands(args, "-b -B --reason"))
		if len(names) < 2 || names[0] != "add" {
			return nil
		} else if len(names) == 2 && hasAny(args, "-b -B -d --detach") {
			return nil // it starts at HEAD
		}
		return []GitStep{step("worktree", append(names, path.Base(names[1]))[2])}
	case "bisect":
		return []GitStep{step("bisect", revisions(operands(args))...)}
	case "fetch":
		return []GitStep{step("fetch", knownOnly(fileOperands(args, gitValued))...)}
	case "add", "stage":
		return []GitStep{step("stage", pathspecs(append(fileOperands(args, ""), when(hasOption(args, "Au", "--all --update"), wholeTree)...))...)}
	case "commit":
		return append(when(hasOption(args, "a", "--all"), step("stage", wholeTree)), step("commit"))
	default:
		return nil
	}
}

func stashSteps(args []string) []GitStep {
	names, task := fileOperands(args, "-m --message"), "push"
	if len(args) > 0 && len(names) > 0 && args[0] == names[0] {
		task, names = names[0], names[1:]
	}
	switch task {
	case "push", "save":
		if task == "save" || len(names) == 0 { // the words after save are its message
			names = []string{wholeTree}
		}
		all := hasOption(args, "a", "--all")
		return append(when(all || hasOption(args, "u", "--include-untracked"), untrackedStep(all, pathspecs(names))), step("dirty", pathspecs(names)...))
	case "pop", "apply":
		return []GitStep{step("unstash", append(revisions(names), "0")[0])}
	case "branch":
		stash := append(revisions(names), "0", "0")[1]
		return []GitStep{step("unstash", stash, "on-its-base")}
	default:
		return nil
	}
}

func untrackedStep(ignoredToo bool, paths []string) GitStep {
	return step("untracked", slices.Concat(when(!ignoredToo, "--exclude-standard"), []string{"--"}, paths)...)
}

func switchSteps(verb string, args []string) []GitStep {
	before, paths := args, []string(nil)
	if i := slices.Index(args, "--"); i >= 0 {
		before, paths = args[:i], pathspecs(args[i+1:])
	}
	names := revisions(fileOperands(previousSpelled(before), creatingBranch))
	steps := when(hasOption(before, "fm", "--force --discard-changes --merge") && len(paths) == 0, step("restore", "HEAD", wholeTree))
	switch {
	case verb == "switch" && hasAny(before, "--orphan"):
		return []GitStep{step("tracked", wholeTree)}
	case len(paths) > 0:
		return []GitStep{step("restore", append([]string{append(names, "")[0]}, paths...)...)}
	case len(names) == 0:
		return steps
	case verb == "checkout":
		return append(steps, step("checkout", names...))
	default:
		return append(steps, step("switch", names[0]))
	}
}

func historySteps(verb string, args []string) []GitStep {
	valued := gitValued
	if verb == "cherry-pick" || verb == "revert" { // there, -s and -x take no value
		valued = "-m -X --mainline --strategy --strategy-option"
	}
	names := revisions(fileOperands(previousSpelled(args), valued))
	steps := when(hasAny(args, "--autostash"), step("dirty", wholeTree))
	switch {
	case hasAny(args, "--quit --edit-todo --show-current-patch"):
		return nil
	case hasAny(args, "--abort"):
		return []GitStep{step("abort")}
	case hasAny(args, "--continue"):
		return []GitStep{step("resume")}
	case hasAny(args, "--skip"):
		return []GitStep{step("restore", "HEAD", wholeTree), step("resume")}
	case verb == "am":
		return []GitStep{step("patch", knownOnly(operands(args))...)}
	case verb == "merge":
		return append(steps, step("merge", names...))
	case verb == "pull":
		how := "configured"
		if hasOption(args, "r", "--rebase") && !hasAny(args, "--rebase=false") {
			how = "rebase"
		}
		return append(steps, step("pull", append([]string{how}, names...)...))
	case verb == "rebase":
		if len(names) > 1 {
			steps = append(steps, step("switch", names[1]))
		}
		upstream, onto := append(names, "@{upstream}")[0], revisions([]string{valueOf(args, "--onto")})[0]
		if onto == "" && hasOption(args, "fix", "--interactive --force-rebase --no-ff --exec --autosquash --signoff") {
			onto = upstream // it replays commits that are in place already
		}
		return append(steps, step("rebase", upstream, onto))
	default:
		return []GitStep{step("pick", names...)}
	}
}

// valueOf returns the value of one of the options, given as the next word or after an equals sign.
func valueOf(args []string, options string) string {
	for i, arg := range args {
		if name, value, joined := strings.Cut(arg, "="); joined && oneOf(name, options) {
			return value
		} else if oneOf(arg, options) && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

func previousSpelled(args []string) []string { return replacing(args, "-", "@{-1}") }
func revisions(names []string) []string      { return replacing(names, unknown, anyRevision) }
func pathspecs(names []string) []string      { return replacing(names, unknown, wholeTree) }

func knownOnly(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == unknown })
}

func replacing(words []string, old, replacement string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if word == old {
			words[i] = replacement
		}
	}
	return words
}
