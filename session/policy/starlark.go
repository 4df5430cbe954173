package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"agent-sidecar/internal/sandbox"
)

// maxSteps bounds the computation in one rules file.
const maxSteps = 1_000_000

// A call is one use of a rule function in a file.
type call struct {
	origin string
	args   starlark.Tuple
	kwargs []starlark.Tuple
	name   string
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.kwargs, pairs...)
}

// run adds the rules that a Starlark program declares.
func (r *Rules) run(name string, source []byte) error {
	if err := trial(name, source); err != nil {
		return err
	}
	return r.evaluate(name, source)
}

func dialect() *syntax.FileOptions {
	return &syntax.FileOptions{TopLevelControl: true, GlobalReassign: true}
}

// evaluate is run, with no limit but that of steps.
func (r *Rules) evaluate(name string, source []byte) error {
	functions := starlark.StringDict{}
	for function, declare := range map[string]func(call) error{
		"prefix_rule":     r.declarePrefix,
		"network_rule":    r.declareHost,
		"host_executable": r.declareExecutable,
	} {
		functions[function] = starlark.NewBuiltin(function, func(t *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			origin := fmt.Sprintf("%s:%d", path.Base(name), t.CallFrame(1).Pos.Line)
			return starlark.None, declare(call{origin, args, kwargs, function})
		})
	}

	thread := &starlark.Thread{
		Print: func(*starlark.Thread, string) {},
		Load: func(*starlark.Thread, string) (starlark.StringDict, error) {
			return nil, errors.New("a rules file cannot load another")
		},
		OnMaxSteps: func(t *starlark.Thread) { t.Cancel(fmt.Sprintf("past the limit of %d steps", maxSteps)) },
	}
	thread.SetMaxExecutionSteps(maxSteps + 1) // the first that is not taken
	_, err := starlark.ExecFileOptions(dialect(), thread, name, source, functions)
	if failure, ok := errors.AsType[*starlark.EvalError](err); ok {
		for _, frame := range slices.Backward(failure.CallStack) {
			if frame.Pos.Filename() == name {
				return fmt.Errorf("%s: %w", frame.Pos, err)
			}
		}
	}
	return err
}

func (r *Rules) declarePrefix(c call) (err error) {
	var (
		pattern, match, notMatch *starlark.List
		decision                 = "allow"
		justification            starlark.Value
		rule                     prefixRule
	)
	if err := c.unpack("pattern", &pattern, "decision?", &decision, "match??", &match, "not_match??", &notMatch,
		"justification??", &justification, "outside_sandbox?", &rule.outside); err != nil {
		return err
	}
	if rule.ruling, err = c.ruling(decision, justification); err != nil {
		return err
	}
	if rule.outside && rule.decision != Allow {
		return errors.New(`outside_sandbox needs decision="allow"`)
	}
	if pattern.Len() == 0 {
		return errors.New("pattern is empty")
	}
	for element := range pattern.Elements() {
		alternatives, ok := texts(element)
		if word, isText := starlark.AsString(element); isText {
			alternatives = []string{word}
		} else if !ok || len(alternatives) == 0 {
			return fmt.Errorf("pattern holds %s, which is neither a string nor a list of alternatives", element)
		}
		rule.pattern = append(rule.pattern, alternatives)
	}
	if err := errors.Join(rule.try(match, true), rule.try(notMatch, false)); err != nil {
		return err
	}
	r.prefixes = append(r.prefixes, rule)
	return nil
}

// try checks a rule against the examples that come with it.
func (r prefixRule) try(examples *starlark.List, want bool) error {
	if examples == nil {
		return nil
	}
	for example := range examples.Elements() {
		argv, ok := texts(example)
		if line, isText := starlark.AsString(example); isText {
			argv, ok = splitWords(line)
		}
		switch {
		case !ok || len(argv) == 0:
			return fmt.Errorf("the example %s is not a command", example)
		case want && !r.matches(argv) && !r.matches(withBareProgram(argv)):
			return fmt.Errorf("the rule does not match its example %s", example)
		case !want && r.matches(argv):
			return fmt.Errorf("the rule matches %s, which is in not_match", example)
		}
	}
	return nil
}

func (r *Rules) declareHost(c call) (err error) {
	var (
		rule          hostRule
		decision      string
		justification starlark.Value
	)
	if err := c.unpack("host", &rule.host, "protocol", &rule.protocol, "decision", &decision, "justification??", &justification); err != nil {
		return err
	}
	if decision == "deny" {
		decision = Forbidden.String()
	}
	if rule.ruling, err = c.ruling(decision, justification); err != nil {
		return err
	}
	if rule.host = sandbox.CanonicalHost(rule.host); !sandbox.ValidHost(rule.host) {
		return fmt.Errorf("host %q is not one exact name or address", rule.host)
	}
	if !slices.Contains([]string{"http", "https", "socks5_tcp", "socks5_udp"}, rule.protocol) {
		return fmt.Errorf("protocol %q is not http, https, socks5_tcp or socks5_udp", rule.protocol)
	}
	r.hosts = append(r.hosts, rule)
	return nil
}

func (r *Rules) declareExecutable(c call) error {
	var (
		name string
		list starlark.Value
	)
	if err := c.unpack("name", &name, "paths", &list); err != nil {
		return err
	}
	paths, ok := texts(list)
	if !ok || name == "" || strings.Contains(name, "/") {
		return errors.New("host_executable takes a program's bare name and a list of its paths")
	}
	for _, program := range paths {
		if !path.IsAbs(program) || path.Base(program) != name {
			return fmt.Errorf("%q is not an absolute path that ends in %s", program, name)
		}
	}
	r.addExecutable(name, paths)
	return nil
}

func (c call) ruling(decision string, justification starlark.Value) (ruling, error) {
	r := ruling{origin: c.origin}
	for _, known := range []Decision{Allow, Prompt, Forbidden} {
		if decision == known.String() {
			r.decision = known
		}
	}
	if r.decision == Undecided {
		return r, fmt.Errorf("decision %q is not allow, prompt or forbidden", decision)
	}
	if justification != nil {
		if r.justification, _ = starlark.AsString(justification); strings.TrimSpace(r.justification) == "" {
			return r, errors.New("justification must be some text")
		}
	}
	return r, nil
}

// texts returns the elements of a list of strings.
func texts(value starlark.Value) (elements []string, ok bool) {
	list, ok := value.(*starlark.List)
	if !ok {
		return nil, false
	}
	for element := range list.Elements() {
		text, ok := starlark.AsString(element)
		if !ok {
			return nil, false
		}
		elements = append(elements, text)
	}
	return elements, true
}
