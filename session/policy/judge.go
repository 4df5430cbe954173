package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Verdict is what the rules and analysis say about a script. Each field is a
// phrase that names its cause, or is empty if it does not apply.
type Verdict struct {
	// Forbidden names a rule that refuses one of the commands.
	Forbidden string
	// Prompt names a rule that leaves one of them to the user.
	Prompt string
	// Doubt is why it cannot be told whether such rules apply.
	Doubt string
	// Destructive names a command that destroys data, and that no rule spells out.
	Destructive string
	// Allowed is why the script needs no approval inside the sandbox.
	Allowed string
	// AllowedOutside is why it needs none to leave the sandbox.
	AllowedOutside string
}

// Judge applies the rules to every command in a script.
func (r Rules) Judge(s *Script) Verdict {
	var v Verdict
	err := s.walk(func(c *command) {
		r.restrict(c, &v)
		if v.Destructive == "" && r.unapprovedDestruction(c) {
			v.Destructive = "`" + c.spell() + "` destroys data"
		}
	})
	if err != nil {
		v.Doubt = fmt.Sprintf("the script cannot be checked: %v", err)
	}
	if v != (Verdict{}) {
		return v
	}
	if inside := r.cover(s, false); inside.complete() {
		v.Allowed = cmp.Or(strings.Join(inside.rules, ", "), "it only reads")
	}
	if outside := r.cover(s, true); outside.complete() {
		v.AllowedOutside = strings.Join(outside.rules, ", ")
	}
	return v
}

// ReadOnly reports whether a script provably changes nothing.
func (s *Script) ReadOnly() bool { return Rules{}.cover(s, false).complete() }

func (c *command) spell() string {
	words, all := known(c.argv)
	if all {
		return spell(words)
	}
	return strings.TrimSpace(spell(words) + " …")
}

// restrict records the prompt and forbidden rules that a command meets under
// any of its spellings, or might meet once the shell has expanded it.
func (r Rules) restrict(c *command, v *Verdict) {
	for _, spelling := range [][]string{c.argv, withBareProgram(c.argv), plainSpelling(c.argv)} {
		words, all := known(spelling)
		for _, rule := range r.prefixes {
			switch {
			case rule.decision == Allow:
			case rule.matches(words) && rule.decision == Forbidden:
				v.Forbidden = cmp.Or(v.Forbidden, rule.describe(spell(words[:len(rule.pattern)])))
			case rule.matches(words):
				v.Prompt = cmp.Or(v.Prompt, rule.describe(spell(words[:len(rule.pattern)])))
			case !all && v.Doubt == "" && rule.agrees(words):
				v.Doubt = fmt.Sprintf("`%s` is known only when it runs, and may meet the %s rule at %s", c.spell(), rule.decision, rule.origin)
			}
		}
	}
}

// unapprovedDestruction is true unless an allow rule spells the destruction
// out: one for `git push` does not stand for `git push --force`.
func (r Rules) unapprovedDestruction(c *command) bool {
	return destructive(c.argv) && !slices.ContainsFunc(r.allowing(c), func(rule prefixRule) bool {
		return destructive(c.argv[:len(rule.pattern)])
	})
}

// allowing returns the allow rules that match a fully known command. A path
// stands for a name only if it is a system's, or listed by host_executable.
func (r Rules) allowing(c *command) (rules []prefixRule) {
	if !c.selfContained() {
		return nil
	}
	paths, listed := r.executables[path.Base(c.argv[0])]
	byName := slices.Contains(paths, c.argv[0]) || !listed && systemProgram(c.argv[0])
	bare := withBareProgram(c.argv)
	for _, rule := range r.prefixes {
		// The start of a wrapper says nothing about what it wraps.
		spansWrapped := c.inner == nil || len(rule.pattern) == len(c.argv)
		if rule.decision == Allow && spansWrapped && (rule.matches(c.argv) || byName && rule.matches(bare)) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// selfContained reports whether argv alone says what a command will run.
func (c *command) selfContained() bool {
	contained := !c.runsInput && !slices.Contains(c.argv, unknown)
	if c.inner == nil || !contained {
		return contained
	}
	err := c.inner.walk(func(inner *command) { contained = contained && !inner.runsInput && inner.argv[0] != unknown })
	return contained && err == nil
}

// coverage is how far allow rules and harmlessness account for a script.
type coverage struct {
	rules     []string   // those that were needed
	uncovered []*command // those that a further rule could cover
	hopeless  bool       // there is something that no rule covers
}

func (c coverage) complete() bool { return !c.hopeless && len(c.uncovered) == 0 }

func (r Rules) cover(s *Script, outside bool) (result coverage) {
	harmless := readOnly
	if outside {
		harmless = inert
	}
	used := map[string]bool{}
	var add func(*Script)
	add = func(s *Script) {
		result.hopeless = result.hopeless || s.unreadable != nil || s.effects || outside && s.readsFiles
		for _, c := range s.commands {
			rules := slices.DeleteFunc(r.allowing(c), func(rule prefixRule) bool { return outside && !rule.outside })
			switch {
			case len(rules) > 0 && !r.unapprovedDestruction(c):
				if text := rules[0].describe(spell(c.argv[:len(rules[0].pattern)])); !used[text] {
					used[text], result.rules = true, append(result.rules, text)
				}
			case c.inner != nil && c.transparent:
				add(c.inner)
			case c.inner == nil && harmless(c.argv):
			case !c.selfContained():
				result.hopeless = true
			default:
				result.uncovered = append(result.uncovered, c)
			}
		}
	}
	add(s)
	return result
}
