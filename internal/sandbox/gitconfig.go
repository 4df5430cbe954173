package sandbox

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A GitEntry is one key of a git config file.
type GitEntry struct {
	Section, Subsection, Name string // the first and last are in lower case
	Value                     string
}

// Key returns the entry's name as `git config` spells it.
func (e GitEntry) Key() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Name
	}
	return e.Section + "." + e.Subsection + "." + e.Name
}

// Harmless reports whether the entry is known to make git run nothing.
func (e GitEntry) Harmless() bool {
	if matchesAny(gitAddressKeys, e.Key()) {
		helper, _, isHelper := strings.Cut(e.Value, "::")
		return !strings.HasPrefix(e.Value, "-") && (!isHelper || strings.Contains(helper, "[")) // as in ssh://[::1]/
	}
	if matches("submodule.*.update", e.Key()) { // with a "!" it names a program
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, e.Value)
	}
	return matchesAny(harmlessGitKeys, e.Key()) || e.Key() == "core.fsmonitor" && e.Value == "false"
}

var errGitConfig = errors.New("not a git config file")

// gitToken matches blank space or a comment, a section's header, or a key with its raw value.
// It is stricter than git, so that the two never read one text differently.
var gitToken = sync.OnceValue(func() *regexp.Regexp {
	const escape = `\\[\n\\"ntb]`
	return regexp.MustCompile(`^(?:[ \t\n]+|[#;].*` +
		`|\[([A-Za-z0-9.-]+)(?:[ \t]+"((?:[^"\\\n]|\\.)+)")?\]` +
		`|([A-Za-z][A-Za-z0-9-]*)[ \t]*(=(?:[^"\\\n#;]|` + escape + `|"(?:[^"\\\n]|` + escape + `)*")*)?(?:[#;].*)?(?:\n|$))`)
})

// ParseGitConfig returns the entries of a config file, or an error and those that come before it.
func ParseGitConfig(data []byte) (entries []GitEntry, err error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	var section, subsection string
	for text != "" {
		token := gitToken().FindStringSubmatch(text)
		switch {
		case token == nil || strings.Contains(token[0], "\x00"):
			return entries, errGitConfig
		case token[1] != "":
			section, subsection = strings.ToLower(token[1]), strings.NewReplacer(`\\`, `\`, `\`, "").Replace(token[2])
		case token[3] != "":
			entries = append(entries, GitEntry{section, subsection, strings.ToLower(token[3]), gitValue(token[4])})
		}
		text = text[len(token[0]):]
	}
	return entries, nil
}

var (
	gitUnquoter = strings.NewReplacer("\\\n", "", `\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t", `\b`, "\b", `"`, "")
	gitQuoter   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

func gitValue(assignment string) string {
	if assignment == "" {
		return "true"
	}
	return gitUnquoter.Replace(strings.Trim(assignment[1:], " \t"))
}

// FormatGitConfig returns a config file with these entries.
func FormatGitConfig(entries []GitEntry) []byte {
	var text strings.Builder
	current := ""
	for _, e := range entries {
		header := "[" + e.Section + "]\n"
		if e.Subsection != "" {
			header = "[" + e.Section + ` "` + gitQuoter.Replace(e.Subsection) + "\"]\n"
		}
		if header != current {
			text.WriteString(header)
		}
		current = header
		text.WriteString("\t" + e.Name + ` = "` + gitQuoter.Replace(e.Value) + "\"\n")
	}
	return []byte(text.String())
}
