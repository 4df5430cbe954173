package git

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are the patterns of one ignore file. Nil has none.
type Rules struct {
	dir      string
	patterns []pattern
}

type pattern struct {
	glob                          string
	negated, foldersOnly, hasPath bool
}

// ReadRules returns the rules of the .gitignore in dir.
func ReadRules(dir string) *Rules { return ParseRules(dir, readText(dir+"/.gitignore")) }

// ParseRules returns the rules in text, for what is below dir.
func ParseRules(dir, text string) *Rules {
	var patterns []pattern
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		var p pattern
		glob, p.negated = strings.CutPrefix(glob, "!")
		glob, p.foldersOnly = strings.CutSuffix(glob, "/")
		p.hasPath = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // to git, that is what the folder holds and not the folder
		}
		p.glob = quoteBraces(strings.TrimPrefix(glob, "/"))
		patterns = append(patterns, p)
	}
	if patterns == nil {
		return nil
	}
	return &Rules{dir: dir, patterns: patterns}
}

// quoteBraces is needed because git has no {a,b}.
func quoteBraces(glob string) string {
	if !strings.ContainsAny(glob, "{}") {
		return glob
	}
	return strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(glob)
}

// Equal reports whether two versions of an ignore file say the same.
func (r *Rules) Equal(other *Rules) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.dir == other.dir && slices.Equal(r.patterns, other.patterns)
}

// Ignores reports whether the last pattern that matches a path ignores it.
// The files are those of the folders above it, outermost first.
func Ignores(files []*Rules, name string, isFolder bool) bool {
	base := path.Base(name)
	for _, rules := range slices.Backward(files) {
		if rules == nil {
			continue
		}
		for _, p := range slices.Backward(rules.patterns) {
			subject := base
			if p.hasPath {
				subject = relative(rules.dir, name)
			}
			if (isFolder || !p.foldersOnly) && doublestar.MatchUnvalidated(p.glob, subject) {
				return !p.negated
			}
		}
	}
	return false
}
