package policy

import (
	"path"
	"slices"
	"strings"
)

// maxPath is the length past which no system enters a folder.
const maxPath = 4096

// A Write is a file that a script plainly changes or removes.
type Write struct {
	// Name is as the script spells it, behind the folder that cd has led to. It may have wildcards.
	Name string
	// UnlessFolder means that a folder of that name would only receive files.
	UnlessFolder bool
	// Appends means that its content stays.
	Appends bool
}

// Writes finds what rm, mv, cp, sed -i, truncate, tee and redirects would change.
// It leaves out names that only the running shell knows.
func (s *Script) Writes() []Write { return s.writesFrom([]string{"."}) }

// writesFrom takes the folders that the script may be in. A cd may fail or be
// in a subshell, so the first folder stays one of them.
func (s *Script) writesFrom(dirs []string) (found []Write) {
	add := func(writes ...Write) {
		for _, o := range writes {
			for _, dir := range dirs {
				if o.Name != "" && !strings.Contains(o.Name, unknown) {
					found = append(found, Write{within(dir, o.Name), o.UnlessFolder, o.Appends})
				}
			}
		}
	}
	redirects := s.redirects
	for i := 0; ; i++ {
		for ; len(redirects) > 0 && redirects[0].afterCommands <= i; redirects = redirects[1:] {
			add(redirects[0].Write)
		}
		if i == len(s.commands) {
			return found
		}
		c := s.commands[i]
		argv := c.argv
		if c.patterns != nil {
			argv = c.patterns
		}
		switch name, args := path.Base(argv[0]), argv[1:]; {
		case c.inner != nil:
			found = append(found, c.inner.writesFrom(dirs)...)
		case oneOf(name, "cd pushd"):
			if names := fileOperands(args, ""); len(names) == 1 && names[0] != unknown && len(dirs[len(dirs)-1]) < maxPath {
				dirs = []string{dirs[0], within(dirs[len(dirs)-1], names[0])}
			}
		default:
			add(writtenBy(name, args)...)
		}
	}
}

func within(dir, name string) string {
	if path.IsAbs(name) || strings.HasPrefix(name+"/", "~/") {
		return name
	}
	return path.Join(dir, name)
}

func writtenBy(program string, args []string) (found []Write) {
	var names []string
	var appends bool
	switch program {
	case "rm", "unlink":
		names = fileOperands(args, "")
	case "truncate":
		names = fileOperands(args, "-s -r --size --reference")
	case "tee":
		names, appends = fileOperands(args, ""), hasOption(args, "a", "--append")
	case "sed":
		if hasOption(args, "i", "--in-place") {
			names = fileOperands(args, "-e -f --expression --file") // the script, if it is among them, names no file
		}
	case "mv", "cp":
		return writtenByCopy(args, program == "mv")
	}
	for _, name := range names {
		found = append(found, Write{Name: name, Appends: appends})
	}
	return found
}

// writtenByCopy counts the sources of a move too, since undo could not put them back.
func writtenByCopy(args []string, moves bool) (found []Write) {
	sources, destination := fileOperands(args, "-t -S --target-directory --suffix"), ""
	if i := slices.IndexFunc(args, func(arg string) bool { return oneOf(arg, "-t --target-directory") }); i >= 0 && i+1 < len(args) {
		destination = args[i+1]
	} else if len(sources) > 1 {
		sources, destination = sources[:len(sources)-1], sources[len(sources)-1]
	} else {
		return nil
	}
	replaces := !hasOption(args, "n", "--no-clobber")
	if replaces {
		found = append(found, Write{Name: destination, UnlessFolder: true})
	}
	for _, source := range sources {
		if moves {
			found = append(found, Write{Name: source})
		}
		if replaces && source != unknown && destination != unknown {
			found = append(found, Write{Name: path.Join(destination, path.Base(source)), UnlessFolder: true})
		}
	}
	return found
}

// fileOperands returns the arguments that are neither options nor the values of those in valued.
func fileOperands(args []string, valued string) (names []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return append(names, args[i+1:]...)
		case oneOf(arg, valued):
			i++
		case !strings.HasPrefix(arg, "-"):
			names = append(names, arg)
		}
	}
	return names
}
