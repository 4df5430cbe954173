package policy

import (
	"path"
	"slices"
	"strings"
)

// oneOf reports whether word is in a space-separated list.
func oneOf(word, list string) bool {
	for candidate := range strings.FieldsSeq(list) {
		if candidate == word {
			return true
		}
	}
	return false
}

// systemProgram reports whether a program is found through PATH or in a system
// folder, so that its name says what it is.
func systemProgram(program string) bool {
	return !strings.Contains(program, "/") ||
		program == path.Clean(program) && oneOf(path.Dir(program), "/bin /usr/bin /usr/local/bin /opt/homebrew/bin /run/current-system/sw/bin")
}

// newCommand looks inside argv, whose standard input is the given text.
func newCommand(argv []string, input string, depth int) *command {
	c := &command{argv: argv}
	if len(argv) == 0 {
		c.argv = []string{unknown}
		return c
	}
	if depth > 1+maxWrappers { // the shell that runs the script is not one
		c.inner = tooManyWrappers()
		return c
	}
	depth++
	switch name, args := path.Base(argv[0]), argv[1:]; {
	case oneOf(name, "sh bash dash ash ksh zsh fish csh tcsh"):
		c.openShell(name, args, input, depth)
	case name == "eval" && len(args) > 0:
		c.inner, c.transparent = parse(joinWords(args), depth), true
	case name == "trap", name == "alias":
		c.openDeferred(name, args, depth)
	case name == "su", name == "script", name == "flock":
		if i := slices.IndexFunc(args, func(arg string) bool { return arg == "--command" || hasShortFlag(arg, "c") }); i >= 0 && i+1 < len(args) {
			c.inner = parse(args[i+1], depth)
		} else if name == "flock" {
			c.openWrapper(name, args, input, depth)
		}
	case name == "find":
		c.openFind(args, depth)
	default:
		c.openWrapper(name, args, input, depth)
	}
	c.transparent = c.transparent && systemProgram(argv[0])
	return c
}

func joinWords(words []string) string {
	if slices.Contains(words, unknown) {
		return unknown
	}
	return strings.Join(words, " ")
}

// hasShortFlag reports whether arg is a group of one-letter flags with one of the given letters.
func hasShortFlag(arg, letters string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, letters)
}

func (c *command) openShell(name string, args []string, input string, depth int) {
	// Other shells quote differently, so what is found in their scripts proves nothing.
	c.transparent = !oneOf(name, "fish csh tcsh")
	inline, fromInput := false, false
	for len(args) > 0 && (strings.HasPrefix(args[0], "-") || strings.HasPrefix(args[0], "+")) {
		option := args[0]
		args = args[1:]
		inline = inline || hasShortFlag(option, "c")
		fromInput = fromInput || hasShortFlag(option, "s")
		takesValue := oneOf(option, "--rcfile --init-file +o +O") || hasShortFlag(option, "oO")
		if takesValue && len(args) > 0 {
			c.transparent = c.transparent && args[0] == "pipefail"
			args = args[1:]
		}
		c.transparent = c.transparent && (strings.Trim(option, "-celuxo") == "" || oneOf(option, "--login --noprofile --norc"))
	}
	switch {
	case len(args) > 0 && (inline || args[0] == unknown):
		c.inner = parse(args[0], depth)
	case len(args) == 0 && !hasAny(c.argv, "--version --help"), fromInput:
		// One of its commands can swallow part of the script, and so change the rest.
		c.inner, c.runsInput, c.transparent = parse(input, depth), true, false
	}
}

// openDeferred finds the scripts that trap and alias keep for later.
func (c *command) openDeferred(name string, args []string, depth int) {
	var scripts []string
	for _, arg := range args {
		if _, value, assigns := strings.Cut(arg, "="); name == "alias" && assigns {
			arg = value + ` "$@"`
		}
		if !strings.HasPrefix(arg, "-") {
			scripts = append(scripts, arg, "\n")
		}
	}
	c.inner = parse(joinWords(scripts), depth)
}

func (c *command) openFind(args []string, depth int) {
	inner, rest := &Script{}, []string{"find"}
	for i := 0; i < len(args); i++ {
		if !oneOf(args[i], "-exec -execdir -ok -okdir") {
			rest = append(rest, args[i])
			continue
		}
		var argv []string
		for i++; i < len(args) && args[i] != ";" && (args[i] != "+" || args[i-1] != "{}"); i++ {
			if argv = append(argv, args[i]); strings.Contains(args[i], "{}") {
				argv[len(argv)-1] = unknown
			}
		}
		inner.commands = append(inner.commands, newCommand(argv, unknown, depth))
	}
	if len(inner.commands) > 0 {
		inner.readsFiles = true
		c.inner, c.transparent = inner, readOnly(rest) && !slices.Contains(args, unknown)
	}
}

// A wrapper is a program that runs the rest of its arguments.
type wrapper struct {
	flags, valued string // its options without and with a value
	operands      int    // the words between those and the command
	transparent   bool
}

func findWrapper(name string) (wrapper, bool) {
	switch name {
	case "builtin", "nohup", "noglob", "nocorrect", "and", "or", "not":
		return wrapper{transparent: name == "builtin"}, true
	case "command":
		return wrapper{flags: "-p", transparent: true}, true
	case "exec":
		return wrapper{flags: "-c -l", valued: "-a"}, true
	case "env":
		return wrapper{flags: "- -i -0 -v --ignore-environment", valued: "-u -C --unset --chdir", transparent: true}, true
	case "nice":
		return wrapper{valued: "-n --adjustment", transparent: true}, true
	case "time":
		return wrapper{flags: "-p -v -l", valued: "-f --format", transparent: true}, true
	case "timeout":
		return wrapper{flags: "-v --foreground --preserve-status", valued: "-k -s --kill-after --signal", operands: 1, transparent: true}, true
	case "stdbuf":
		return wrapper{valued: "-i -o -e --input --output --error", transparent: true}, true
	case "xargs":
		return wrapper{flags: "-0 -r -t -x --null --no-run-if-empty", valued: "-I -L -n -P -d -s --max-args --max-procs --delimiter", transparent: true}, true
	case "sudo", "doas":
		return wrapper{flags: "-A -b -E -H -k -n -S --preserve-env --non-interactive", valued: "-u -g -D -p --user --group"}, true
	case "setsid", "busybox":
		return wrapper{flags: "-c -f -w --fork --wait"}, true
	case "ionice":
		return wrapper{flags: "-t", valued: "-c -n"}, true
	case "flock", "chroot", "taskset":
		return wrapper{flags: "-c -n -s -x -o", valued: "-w -E", operands: 1}, true
	case "watch":
		return wrapper{flags: "-d -t -g -e -c", valued: "-n --interval"}, true
	default:
		return wrapper{}, false
	}
}

// skipOptions returns what follows a wrapper's own words. After an option that
// it does not know, that could be anything.
func (w wrapper) skipOptions(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		name, _, _ := strings.Cut(option, "=")
		switch args = args[1:]; {
		case option == "--":
			return w.skipOperands(args)
		case oneOf(option, w.valued) && len(args) > 0 && args[0] != unknown:
			args = args[1:]
		case oneOf(option, w.valued):
			return []string{unknown}
		case oneOf(option, w.flags), oneOf(name, w.valued), len(option) > 2 && oneOf(option[:2], w.valued):
		default:
			return []string{unknown}
		}
	}
	return w.skipOperands(args)
}

func (w wrapper) skipOperands(args []string) []string {
	n := min(w.operands, len(args))
	if slices.Contains(args[:n], unknown) {
		return []string{unknown}
	}
	return args[n:]
}

func (c *command) openWrapper(name string, args []string, input string, depth int) {
	w, ok := findWrapper(name)
	if !ok || name == "command" && len(args) > 0 && oneOf(args[0], "-v -V") {
		return
	}
	argv := w.skipOptions(args)
	own := args[:max(0, len(args)-len(argv))]
	for oneOf(name, "env sudo") && len(argv) > 0 && strings.Contains(argv[0], "=") {
		argv, w.transparent = argv[1:], false
	}
	if len(argv) == 0 {
		return
	}
	c.transparent, c.inner = w.transparent, &Script{}
	switch name {
	case "watch":
		c.inner = parse(joinWords(argv), depth)
		return
	case "xargs":
		argv, input = withArgumentsFromInput(own, argv), unknown
	}
	c.inner.commands = []*command{newCommand(argv, input, depth)}
}

// withArgumentsFromInput returns the argv that xargs runs, given its options.
func withArgumentsFromInput(options, argv []string) []string {
	placeholder := ""
	for i, option := range options { // the last one counts
		if option == "-I" && i+1 < len(options) {
			placeholder = options[i+1]
		} else if attached, ok := strings.CutPrefix(option, "-I"); ok {
			placeholder = attached
		}
	}
	argv = slices.Clone(argv)
	for i, word := range argv {
		if placeholder != "" && strings.Contains(word, placeholder) {
			argv[i] = unknown
		}
	}
	return append(argv, unknown)
}
