// Package policy judges commands and hosts: by the user's .rules files, by the
// grants that they have saved, and by what a script can be proved to do.
// It only reads text. Asking and confining are for its caller.
package policy

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"agent-sidecar/internal/sandbox"
)

// A Decision is what a rule says. A greater one is stricter.
type Decision int

// Undecided means that no rule matched.
const (
	Undecided Decision = iota
	Allow
	Prompt
	Forbidden
)

func (d Decision) String() string { return [...]string{"undecided", "allow", "prompt", "forbidden"}[d] }

// MarshalText spells d as .rules files do.
func (d Decision) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Rules is an exec policy. It never changes, and its zero value has no rules.
type Rules struct {
	files       []string
	prefixes    []prefixRule
	hosts       []hostRule
	sandboxes   []string            // those whose gap is accepted
	executables map[string][]string // the paths that may stand for a program's name
}

// Files names the files that the rules were loaded from.
func (r Rules) Files() []string { return r.files }

// A ruling is what all kinds of rule have in common.
type ruling struct {
	decision      Decision
	justification string
	origin        string // such as FILE:LINE
}

// describe names the rule for a person, given what it matched.
func (r ruling) describe(subject string) string {
	text := fmt.Sprintf("the %s rule for `%s` (%s)", r.decision, subject, r.origin)
	if r.justification != "" {
		text += ": " + r.justification
	}
	return text
}

type prefixRule struct {
	ruling
	pattern [][]string // the alternatives for each word
	exact   bool       // further words do not match
	outside bool       // it also answers a request to leave the sandbox
}

func (r prefixRule) matches(argv []string) bool {
	return len(argv) >= len(r.pattern) && (!r.exact || len(argv) == len(r.pattern)) && r.agrees(argv)
}

// agrees compares as many words as both the rule and argv have.
func (r prefixRule) agrees(argv []string) bool {
	for i := range min(len(argv), len(r.pattern)) {
		if !slices.Contains(r.pattern[i], argv[i]) {
			return false
		}
	}
	return true
}

type hostRule struct {
	ruling
	host     string
	protocol string // empty for any
}

// Merge returns the rules of both. The strictest match still wins.
func (r Rules) Merge(other Rules) Rules {
	merged := Rules{
		files: slices.Concat(r.files, other.files), prefixes: slices.Concat(r.prefixes, other.prefixes),
		hosts: slices.Concat(r.hosts, other.hosts), sandboxes: slices.Concat(r.sandboxes, other.sandboxes),
	}
	for _, executables := range []map[string][]string{r.executables, other.executables} {
		for name, paths := range executables {
			merged.addExecutable(name, paths)
		}
	}
	return merged
}

func (r *Rules) addExecutable(name string, paths []string) {
	if r.executables == nil {
		r.executables = map[string][]string{}
	}
	r.executables[name] = slices.Concat(r.executables[name], paths)
}

// A Match is a prefix rule that applies to a command.
type Match struct {
	Prefix          []string `json:"matchedPrefix"`
	Decision        Decision `json:"decision"`
	ResolvedProgram string   `json:"resolvedProgram,omitzero"`
	Justification   string   `json:"justification,omitzero"`
}

// Match compares argv with each prefix rule, word for word. With byName, a
// program's absolute path that no rule names falls back to the rules for its name.
func (r Rules) Match(argv []string, byName bool) (matches []Match) {
	for _, rule := range r.prefixes {
		if rule.matches(argv) {
			matches = append(matches, Match{Prefix: argv[:len(rule.pattern)], Decision: rule.decision, Justification: rule.justification})
		}
	}
	if len(matches) > 0 || !byName || len(argv) == 0 || !path.IsAbs(argv[0]) {
		return matches
	}
	if paths, limited := r.executables[path.Base(argv[0])]; limited && !slices.Contains(paths, argv[0]) {
		return nil
	}
	matches = r.Match(withBareProgram(argv), false)
	for i := range matches {
		matches[i].ResolvedProgram = argv[0]
	}
	return matches
}

// Host returns the strictest rule's decision on a connection, and names the rule.
func (r Rules) Host(host, protocol string) (decision Decision, basis string) {
	host = sandbox.CanonicalHost(host)
	for _, rule := range r.hosts {
		if rule.host == host && (rule.protocol == "" || rule.protocol == protocol) && rule.decision > decision {
			decision, basis = rule.decision, rule.describe(host)
		}
	}
	return decision, basis
}

// Hosts lists those that a rule names.
func (r Rules) Hosts() (hosts []string) {
	for _, rule := range r.hosts {
		hosts = append(hosts, rule.host)
	}
	return hosts
}

// AcceptsSandbox reports whether the user has saved their yes to the gap of this back end.
func (r Rules) AcceptsSandbox(backend string) bool { return slices.Contains(r.sandboxes, backend) }

func withBareProgram(argv []string) []string {
	return append([]string{path.Base(argv[0])}, argv[1:]...)
}

// spell writes argv for a person, quoting the words that need it.
func spell(argv []string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		if quoted := strconv.Quote(word); word == "" || quoted != `"`+word+`"` || strings.ContainsAny(word, " '`$&|;<>()*?") {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}
