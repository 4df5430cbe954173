package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxOffered is the most rules that one answer saves. More would not be read.
const maxOffered = 3

// A Grant is an allow rule that the user saved by answering "always".
// It names a Command, a Host or a Sandbox.
type Grant struct {
	Command []string `json:"command,omitempty"`
	// Exact means that Command does not stand for longer ones.
	Exact          bool   `json:"exact,omitzero"`
	OutsideSandbox bool   `json:"outsideSandbox,omitzero"`
	Host           string `json:"host,omitzero"`
	// Sandbox is a back end whose gap the user accepts.
	Sandbox string `json:"sandbox,omitzero"`
}

// String says what the Grant allows.
func (g Grant) String() string {
	if g.Host != "" {
		return "connections to " + g.Host
	} else if g.Sandbox != "" {
		return "commands in its weaker sandbox (" + g.Sandbox + ")"
	}
	text := fmt.Sprintf("commands that start with `%s`", spell(g.Command))
	if g.Exact {
		text = fmt.Sprintf("exactly `%s`", spell(g.Command))
	}
	if g.OutsideSandbox {
		text += " outside the sandbox"
	}
	return text
}

// With returns r and an allow rule for each grant.
func (r Rules) With(grants []Grant) Rules {
	if len(grants) == 0 {
		return r
	}
	var granted Rules
	saved := ruling{decision: Allow, origin: "saved"}
	for _, g := range grants {
		if g.Host != "" {
			granted.hosts = append(granted.hosts, hostRule{ruling: saved, host: g.Host})
			continue
		} else if g.Sandbox != "" {
			granted.sandboxes = append(granted.sandboxes, g.Sandbox)
			continue
		}
		rule := prefixRule{ruling: saved, exact: g.Exact, outside: g.OutsideSandbox}
		for _, word := range g.Command {
			rule.pattern = append(rule.pattern, []string{word})
		}
		granted.prefixes = append(granted.prefixes, rule)
	}
	return r.Merge(granted)
}

// A Need is what a script is asking for.
type Need int

// The needs, from least to most.
const (
	ToDestroy Need = iota // to run its destructive commands
	ToRun                 // to run at all, in the sandbox
	ToLeave               // to run outside the sandbox
)

// Offer returns the narrowest grants that would settle the same question next
// time, or none if no rule can. The model may suggest a prefix.
func (r Rules) Offer(s *Script, need Need, suggested []string) (grants []Grant) {
	found := r.cover(s, need == ToLeave)
	if need == ToDestroy {
		found = coverage{}
	}
	_ = s.walk(func(c *command) {
		if r.unapprovedDestruction(c) {
			found.hopeless = found.hopeless || !c.selfContained()
			found.uncovered = append(found.uncovered, c)
		}
	})
	if verdict := r.Judge(s); found.hopeless || verdict.Prompt != "" || verdict.Doubt != "" {
		return nil
	}
	for _, c := range found.uncovered {
		g := Grant{Command: c.argv, Exact: true, OutsideSandbox: need == ToLeave}
		if n := c.reusablePrefix(suggested); n > 0 {
			g.Command, g.Exact = c.argv[:n], false
		}
		if !slices.ContainsFunc(grants, func(other Grant) bool { return other.Exact == g.Exact && slices.Equal(other.Command, g.Command) }) {
			grants = append(grants, g)
		}
		if len(grants) > maxOffered {
			return nil
		}
	}
	return grants
}

// reusablePrefix returns how many words name the command's task, as in
// `go test` or `npm run build`, or zero if no prefix is narrow enough.
func (c *command) reusablePrefix(suggested []string) int {
	name := path.Base(c.argv[0])
	if c.inner != nil || destructive(c.argv) ||
		!oneOf(name, "bazel bun cargo deno docker dotnet gh git go gradle gradlew helm just kubectl make mix mvn npm pip pnpm poetry swift terraform uv yarn") {
		return 0
	}
	task := 2
	if oneOf(name, "gh kubectl") || len(c.argv) > 1 && oneOf(c.argv[1], "run run-script compose mod tool") {
		task = 3
	}
	// These run whatever they are given.
	openEnded := name == "docker" && hasAny(c.argv, "run exec") || len(c.argv) > 1 && oneOf(c.argv[1], "exec x dlx eval config")
	isWord := func(word string) bool {
		return word != "" && word[0] != '-' && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789-_:") == ""
	}
	if openEnded || len(c.argv) < task || !isWord(c.argv[1]) || !isWord(c.argv[task-1]) || oneOf(name, "uv poetry") && c.argv[1] == "run" {
		return 0
	}
	if len(suggested) > task && len(suggested) <= len(c.argv) && slices.Equal(suggested, c.argv[:len(suggested)]) {
		return len(suggested)
	}
	return task
}
