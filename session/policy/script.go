package policy

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The limits on what is analysed. Past them, a script is unreadable.
const (
	maxScriptSize  = 1 << 20
	maxWrappers    = 16   // such as env inside bash -c inside sudo
	maxParserStack = 4000 // frames; some hundreds of levels of nesting
)

// A Script is all that some shell text, or one argv, may run.
type Script struct {
	commands []*command
	// effects means that it does more than run its commands: it sets variables,
	// writes through a redirect, or uses syntax that is not understood here.
	effects bool
	// readsFiles means that it takes input through a redirect.
	readsFiles bool
	// unreadable says why its commands are not known.
	unreadable error
	// redirects are those that write a file.
	redirects []redirect
	// latest is the subshell that the parse has entered last.
	latest *subshell
}

// A subshell is a part of a script whose cd does not outlast it.
type subshell struct {
	parent *subshell
	end    syntax.Pos
}

// subshellAt must be called in the order of the text. It returns nil for the script's own shell.
func (s *Script) subshellAt(node syntax.Node) *subshell {
	for s.latest != nil && !s.latest.end.After(node.Pos()) {
		s.latest = s.latest.parent
	}
	return s.latest
}

type redirect struct {
	Write
	afterCommands int // how many commands precede it
}

// A command is one program and its arguments, some of which may be unknown.
type command struct {
	argv []string
	// patterns is argv with its wildcards spelled out. It is nil inside a wrapper.
	patterns []string
	// inner is what the command runs in turn, if it is a wrapper.
	inner *Script
	// transparent means that the wrapper itself adds nothing worth asking about.
	transparent bool
	// runsInput means that it is a shell that reads its script from standard input.
	runsInput bool
	subshell  *subshell
}

// Analyze finds every command in argv, which is usually a shell, -c and a script.
// The shell is the machine's own, and is believed to be one wherever it lives.
func Analyze(argv []string, shell string) *Script {
	c := newCommand(argv, unknown, 0)
	if len(argv) > 0 && argv[0] == shell {
		c = newCommand(withBareProgram(argv), unknown, 0)
		c.argv = argv
	}
	return &Script{commands: []*command{c}}
}

// parse analyses shell text, which may itself be unknown.
func parse(text string, depth int) *Script {
	switch {
	case text == unknown:
		return &Script{commands: []*command{{argv: []string{unknown}}}}
	case len(text) > maxScriptSize:
		return &Script{unreadable: errors.New("it is larger than the limit of 1 MiB")}
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(text)}, "")
	if err != nil {
		return &Script{unreadable: err}
	}
	// The parser takes CR for a space, and a shell does not.
	s := &Script{effects: strings.ContainsAny(text, "\r\x00")}
	if strings.Contains(text, "\\\r") {
		s.unreadable = errors.New("it has a backslash before a carriage return")
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		s.visit(node, depth)
		return true
	})
	return s
}

func (s *Script) visit(node syntax.Node, depth int) {
	switch node := node.(type) {
	case *syntax.Stmt:
		if call, ok := node.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			argv, patterns := make([]string, len(call.Args)), make([]string, len(call.Args))
			for i, word := range call.Args {
				argv[i], patterns[i] = resolveWord(word), resolvePattern(word)
			}
			c := newCommand(argv, standardInput(node), depth)
			c.patterns, c.subshell = patterns, s.subshellAt(node)
			s.commands = append(s.commands, c)
		}
	case *syntax.Subshell, *syntax.CmdSubst, *syntax.ProcSubst:
		s.latest = &subshell{parent: s.subshellAt(node), end: node.End()}
	case *syntax.DeclClause:
		s.effects = true
		s.commands = append(s.commands, &command{argv: []string{node.Variant.Value, unknown}})
	case *syntax.Redirect:
		s.visitRedirect(node)
	case *syntax.ParamExp:
		// Anything fancier than $name can assign, or evaluate text as code.
		s.effects = s.effects || !node.Short && (node.Param == nil || node.End().Offset()-node.Pos().Offset() != uint(len("${}")+len(node.Param.Value)))
	case *syntax.WordIter:
		// A loop sets its variable, and programs heed PATH, http_proxy and, in zsh, path.
		name := node.Name.Value
		s.effects = s.effects || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz") != "" || strings.HasSuffix(name, "path")
	case nil, *syntax.File, *syntax.Comment, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Block,
		*syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause, *syntax.CaseItem, *syntax.TimeClause,
		*syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
	default:
		s.effects = true
	}
}

func (s *Script) visitRedirect(r *syntax.Redirect) {
	target := resolveWord(r.Word)
	if appends := r.Op == syntax.AppOut || r.Op == syntax.AppAll; appends || r.Op == syntax.RdrOut || r.Op == syntax.RdrClob || r.Op == syntax.RdrAll {
		s.redirects = append(s.redirects, redirect{Write{Name: target, Appends: appends}, len(s.commands)})
	}
	duplicates := (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && strings.Trim(target, "0123456789-") == ""
	switch {
	case r.N != nil && strings.HasPrefix(r.N.Value, "{"): // sets a variable
		s.effects = true
	case duplicates, target == "/dev/null", r.Op == syntax.Hdoc, r.Op == syntax.DashHdoc, r.Op == syntax.WordHdoc:
	case r.Op == syntax.RdrIn && target != unknown && !strings.HasPrefix(target, "/dev/"): // not bash's /dev/tcp
		s.readsFiles = true
	default:
		s.effects = true
	}
}

// standardInput returns the text that a statement's here-document feeds it, or unknown.
func standardInput(stmt *syntax.Stmt) string {
	input := unknown
	for _, r := range stmt.Redirs {
		switch {
		case r.N != nil && r.N.Value != "0":
		case r.Op == syntax.WordHdoc:
			input = resolveWord(r.Word)
		case r.Hdoc != nil:
			input = heredoc(r)
		case r.Op == syntax.RdrIn, r.Op == syntax.DplIn, r.Op == syntax.RdrInOut, r.N != nil:
			input = unknown
		}
	}
	return input
}

func heredoc(r *syntax.Redirect) string {
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return r.Hdoc.Lit() // a quoted delimiter turns expansion off
	}
	if text, ok := unquote(r.Hdoc.Parts, escapableInHeredoc); ok {
		return text
	}
	return unknown
}

// shallowReader stops the parser, which is recursive and has no limit of its
// own, before deep nesting exhausts the stack.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	if runtime.Callers(maxParserStack, make([]uintptr, 1)) > 0 {
		return 0, errors.New("it is nested too deeply")
	}
	return r.Reader.Read(p)
}

// walk visits every command, wrappers and what they wrap alike, and returns the
// first reason why some could not be read.
func (s *Script) walk(visit func(*command)) error {
	err := s.unreadable
	for _, c := range s.commands {
		visit(c)
		if c.inner == nil {
			continue
		}
		if inner := c.inner.walk(visit); err == nil {
			err = inner
		}
	}
	return err
}

func tooManyWrappers() *Script {
	return &Script{unreadable: fmt.Errorf("a command in it is inside more than %d wrappers", maxWrappers)}
}
