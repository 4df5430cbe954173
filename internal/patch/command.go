package patch

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Command is a patch that was typed into a shell.
type Command struct {
	Dir  string // what cd was given, if anything
	Text string // for Parse
}

// InCommand recognises `[cd DIR &&] apply_patch <<TAG`, and a bare patch. No
// shell sees the patch, so nothing in it is expanded, however TAG is quoted.
func InCommand(script string) (Command, bool) {
	command := Command{Text: strings.TrimSpace(script)}
	if strings.HasPrefix(command.Text, beginMarker) {
		return command, true
	}
	if operand, isCd := strings.CutPrefix(command.Text, "cd "); isCd {
		operand, rest, _ := strings.Cut(operand, "&&")
		dir, ok := literal(operand)
		if !ok {
			return Command{}, false
		}
		command = Command{Dir: dir, Text: strings.TrimSpace(rest)}
	}
	end := strings.IndexAny(command.Text, " \t<")
	return command, end > 0 && isCommandName(command.Text[:end])
}

// literal returns what one shell word means, if that depends on nothing else.
func literal(source string) (value string, ok bool) {
	if strings.ContainsAny(source, "$`\\*?\n") {
		return "", false
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(source)) {
		if err != nil || ok {
			return "", false
		}
		ok = true
		syntax.Walk(word, func(node syntax.Node) bool {
			switch part := node.(type) {
			case *syntax.Lit:
				value += part.Value
			case *syntax.SglQuoted:
				value += part.Value
			case *syntax.ProcSubst, *syntax.ExtGlob:
				ok = false
			}
			return true
		})
	}
	return value, ok
}
