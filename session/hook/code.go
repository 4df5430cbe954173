package hook

import (
	"io"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
)

var (
	interpreter = lazy.Regexp(`^(sh|bash|dash|zsh|fish|source|\.|python[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|lua)$`)
	scriptName  = lazy.Regexp(`^[^\s-]\S*\.(sh|bash|py)$`)
	// A runner takes code, or settings that name code, from the folder that it starts in.
	runner = lazy.Regexp(`^(g?make|just|task|rake|cmake|ninja|bazel|npm|npx|pnpm|pnpx|yarn|bun|bunx|deno|eslint|prettier|jest|vitest|turbo|nx|` +
		`go|golangci-lint|cargo|uv|poetry|pdm|hatch|pipenv|pytest|tox|nox|mypy|pylint|pre-commit|lefthook|mise|bundle|rspec|rubocop|` +
		`mvn|gradle|sbt|dotnet|mix|composer|swift|zig)$`)
)

// Code is what a command plainly runs. It cannot tell what that goes on to run.
type Code struct {
	// Scripts are the programs and scripts that it names by a path.
	Scripts []machine.Path
	// Runner is a tool in it, such as make, that runs code from its folder.
	Runner string
	// InlinePython means that python would import from its folder, unless it is told not to.
	InlinePython bool
}

// CodeOf looks at a script that starts in dir.
func CodeOf(script string, dir, home machine.Path) (code Code) {
	project := string(dir)
	variables := expand.FuncEnviron(func(name string) string {
		switch name {
		case "CLAUDE_PROJECT_DIR", "PWD":
			return project
		case "HOME":
			return string(home)
		case "IFS":
			return ""
		default:
			return "/$" + name // some other folder
		}
	})
	commands, err := commandsIn(script, &expand.Config{Env: variables, CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
		_, err := io.WriteString(w, project) // as $(git rev-parse --show-toplevel) and $(pwd) do
		return err
	}})
	if err != nil {
		code.Runner = "a script that cannot be checked"
	}
	for _, words := range commands {
		code.Add(words, dir, home)
	}
	return code
}

// Add looks at one command.
func (c *Code) Add(words []string, dir, home machine.Path) {
	wantsScript := "" // the interpreter that has yet to get one
	for i, word := range words {
		name := path.Base(word)
		isProgram := i == 0 || isWrapper(words[0])
		switch {
		case strings.HasPrefix(wantsScript, "python") && word == "-m":
			c.Runner, wantsScript = wantsScript+" -m", ""
		case strings.HasSuffix(wantsScript, "sh") && strings.HasPrefix(word, "-") && strings.HasSuffix(word, "c") && i+1 < len(words):
			inner := CodeOf(words[i+1], dir, home)
			c.Scripts, c.InlinePython = append(c.Scripts, inner.Scripts...), c.InlinePython || inner.InlinePython
			if inner.Runner != "" {
				c.Runner = inner.Runner
			}
			return
		case wantsScript != "" && slices.Contains([]string{"-c", "-e", "-p", "-"}, word):
			c.InlinePython, wantsScript = c.InlinePython || strings.HasPrefix(wantsScript, "python"), ""
		case strings.HasPrefix(word, "-"), word == "run":
		case wantsScript != "", isProgram && scriptName().MatchString(word), i == 0 && strings.Contains(word, "/"), isProgram && strings.HasPrefix(word, "./"):
			c.Scripts, wantsScript = append(c.Scripts, dir.Resolve(word)), ""
		}
		if isProgram && runner().MatchString(name) {
			c.Runner = name
		}
		if isProgram && interpreter().MatchString(name) && (name != "." || i == 0) {
			wantsScript = name
		}
	}
	c.InlinePython = c.InlinePython || strings.HasPrefix(wantsScript, "python") // it reads a here-document
}

// isWrapper reports a program among whose arguments is another.
func isWrapper(word string) bool {
	return slices.Contains([]string{"env", "exec", "command", "time", "timeout", "nice", "nohup", "xargs", "uv", "npx", "bunx", "poetry"}, path.Base(word))
}

// commandsIn returns the words of each simple command of a script. Without a config, a word that takes an expansion is empty.
func commandsIn(script string, config *expand.Config) (commands [][]string, _ error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	if config == nil {
		config = &expand.Config{NoUnset: true}
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			words := make([]string, len(call.Args))
			for i, word := range call.Args {
				if !hasProcess(word) {
					words[i], _ = expand.Literal(config, word)
				}
			}
			commands = append(commands, words)
		}
	}
	return commands, nil
}

func hasProcess(word *syntax.Word) bool {
	for node := range syntax.Preorder(word) {
		if _, ok := node.(*syntax.ProcSubst); ok {
			return true
		}
	}
	return false
}
