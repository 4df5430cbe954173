package policy

import (
	"path"
	"slices"
	"strings"
)

// hasAny reports whether one of args is in a space-separated list.
func hasAny(args []string, list string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return oneOf(arg, list) })
}

// hasOption reports whether args use one of the letters or long options. A long
// option may be abbreviated, or carry a value.
func hasOption(args []string, letters, long string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return hasShortFlag(arg, letters) || len(name) > len("--") && strings.Contains(" "+long, " "+name)
	})
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return len(arg) > 1 && arg[0] == '-' })
}

// readOnly reports whether a command provably changes nothing and runs nothing else.
func readOnly(argv []string) bool {
	name, args := path.Base(argv[0]), argv[1:]
	switch {
	case !systemProgram(argv[0]):
		return false
	case oneOf(name, `: basename cat cd cmp column comm cut df diff dirname du echo egrep expr false fgrep fold grep head id
		jq ls md5sum nl nproc od paste pwd readlink realpath rev seq sha1sum sha256sum sleep stat tac tail tr true type uname wc which whoami`):
		return true // whatever the arguments
	case slices.Contains(args, unknown):
		return false
	}
	switch name {
	case "test", "[":
		return !hasOption(args, "vR", "") // these evaluate a subscript
	case "printf":
		return len(args) > 0 && !strings.HasPrefix(args[0], "-") && onlyStrings(args[0])
	case "command":
		return len(args) > 0 && oneOf(args[0], "-v -V")
	case "date":
		return !slices.ContainsFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "+") && arg != "-u" })
	case "find":
		return !hasAny(args, "-delete -exec -execdir -ok -okdir -fls -fprint -fprint0 -fprintf")
	case "rg":
		return !hasOption(args, "z", "--pre --hostname-bin --search-zip")
	case "sort":
		return !hasOption(args, "oT", "--output --compress-program --temporary-directory")
	case "uniq":
		return len(operands(args)) <= 1 && !slices.Contains(args, "--")
	case "sed":
		return len(args) >= 2 && args[0] == "-n" && printsLines(args[1]) && len(operands(args[2:])) == len(args[2:])
	case "git":
		return gitReadOnly(args)
	default:
		return false
	}
}

// onlyStrings reports whether a printf format has no directive but %s. Others
// can set a variable or, in zsh, evaluate their argument.
func onlyStrings(format string) bool {
	for _, directive := range strings.Split(format, "%")[1:] {
		if !strings.HasPrefix(strings.TrimLeft(directive, "-0123456789."), "s") {
			return false
		}
	}
	return true
}

// printsLines reports whether a sed script is like 1,20p;40p.
func printsLines(script string) bool {
	for part := range strings.SplitSeq(script, ";") {
		if strings.TrimLeft(part, "0123456789,$ ") != "p" {
			return false
		}
	}
	return true
}

func gitReadOnly(args []string) bool {
	for len(args) > 0 && args[0] == "--no-pager" {
		args = args[1:]
	}
	if len(args) == 0 || hasOption(args, "O", "--output --ext-diff --textconv --filters --open-files-in-pager --help") {
		return false
	}
	if oneOf(args[0], "branch remote tag") {
		return !slices.ContainsFunc(args[1:], func(arg string) bool { return !oneOf(arg, "-a -r -v -vv --all --list --show-current") })
	}
	return oneOf(args[0], "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status")
}

// inert reports whether a command is read-only and opens no file either, so
// that it gains nothing from running outside the sandbox.
func inert(argv []string) bool {
	name, args := path.Base(argv[0]), argv[1:]
	if !readOnly(argv) || slices.Contains(args, unknown) {
		return false
	}
	switch name {
	case ":", "cd", "echo", "false", "printf", "pwd", "sleep", "true":
		return true
	case "head", "tail":
		if len(args) == 2 && oneOf(args[0], "-n -c") {
			return true
		}
		return len(args) == 0 || len(args) == 1 && strings.HasPrefix(args[0], "-") && strings.Trim(args[0][1:], "n0123456789") == ""
	case "cat", "sort", "uniq", "wc", "grep":
		patterns := 0
		if name == "grep" {
			patterns = 1
		}
		unusual := func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.Trim(arg[1:], "cEFilnqvw") != "" }
		return len(operands(args)) == patterns && !slices.ContainsFunc(args, unusual)
	default:
		return false
	}
}

// destructive reports whether a command is made to destroy data or history.
func destructive(argv []string) bool {
	argv = plainSpelling(argv)
	switch name, args := argv[0], argv[1:]; {
	case name == "rm":
		return hasOption(args, "frR", "--force --recursive")
	case name == "find":
		return hasAny(args, "-delete")
	case name == "dd":
		return slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "of=") && arg != "of=/dev/null" })
	case name == "git" && len(args) > 0:
		return gitDestructive(args[0], args[1:])
	default:
		return oneOf(name, "shred wipefs mkfs") || strings.HasPrefix(name, "mkfs.")
	}
}

func gitDestructive(verb string, args []string) bool {
	switch verb {
	case "reset":
		return hasOption(args, "", "--hard")
	case "clean":
		return !hasOption(args, "n", "--dry-run")
	case "checkout", "switch":
		return hasOption(args, "f", "--force-create --discard-changes") || hasAny(args, "-B -C") || hasAny(args, "-- .")
	case "restore":
		return !hasOption(args, "S", "--staged") || hasOption(args, "W", "--worktree")
	case "branch":
		return hasOption(args, "DfM", "--force")
	case "stash":
		return hasAny(args, "drop clear")
	case "tag", "update-ref":
		return hasAny(args, "-d -f --delete --force")
	case "reflog":
		return hasAny(args, "expire delete")
	case "gc":
		return hasOption(args, "", "--prune")
	case "rm", "submodule", "worktree":
		return hasOption(args, "f", "--force") && !hasAny(args, "--cached foreach")
	case "prune", "filter-branch", "filter-repo":
		return !hasOption(args, "n", "--dry-run")
	case "push":
		rewrites := func(arg string) bool { return strings.HasPrefix(arg, "+") || strings.HasPrefix(arg, ":") }
		return hasOption(args, "fd", "--force-with-lease --delete --mirror") || slices.ContainsFunc(args, rewrites)
	default:
		return false
	}
}

// plainSpelling drops a program's folder, and the options that git takes before its verb.
func plainSpelling(argv []string) []string {
	argv = withBareProgram(argv)
	verb := 1
	for argv[0] == "git" && verb < len(argv) && strings.HasPrefix(argv[verb], "-") {
		if oneOf(argv[verb], "-C -c --git-dir --work-tree --namespace --config-env") {
			verb++
		}
		verb++
	}
	return slices.Delete(argv, 1, min(verb, len(argv)))
}
