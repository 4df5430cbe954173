package sandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agent-sidecar/internal/machine"
)

const globSpecials = `\*?[]{}`

// ValidateDenyRead reports a pattern that is malformed, or would not hide what it seems to.
func ValidateDenyRead(patterns []string) error { return validateGlobs("deny_read", patterns) }

// ValidateAllowRead also reports a relative pattern, whose meaning a repository could choose.
func ValidateAllowRead(patterns []string) error {
	for _, pattern := range patterns {
		if !path.IsAbs(pattern) && !strings.HasPrefix(pattern, "~/") {
			return fmt.Errorf("allow_read entry %q must begin with / or ~/", pattern)
		}
	}
	return validateGlobs("allow_read", patterns)
}

// Allows reports whether one of the patterns of allow_read covers name.
func Allows(patterns []string, home, name machine.Path) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return globCovers(AnchorGlob(pattern, "/", home), name) })
}

func validateGlobs(key string, patterns []string) error {
	for _, pattern := range patterns {
		switch first, _, _ := strings.Cut(pattern, "/"); {
		case pattern == "" || !doublestar.ValidatePattern(pattern):
			return fmt.Errorf("%s entry %q is not a path or a glob such as **/.env", key, pattern)
		case pattern != strings.TrimSpace(pattern):
			return fmt.Errorf("%s entry %q starts or ends with a space", key, pattern)
		case strings.HasPrefix(first, "$"), strings.HasPrefix(first, "~") && first != "~":
			return fmt.Errorf("%s entry %q: %s is not expanded; start with ~/ or /, or with ./ if that is a file's name", key, pattern, first)
		}
	}
	return nil
}

// anchor splits a name as users write it into a folder and a path below that.
func anchor(name string, cwd, home machine.Path) (base machine.Path, rest string) {
	switch {
	case path.IsAbs(name):
		return "/", "." + name
	case home != "" && (name == "~" || strings.HasPrefix(name, "~/")):
		return home, "." + name[1:]
	default:
		return cwd, name
	}
}

// AnchorGlob makes absolute a pattern that is relative or begins with ~.
func AnchorGlob(pattern string, cwd, home machine.Path) string {
	return joinGlob(anchor(pattern, cwd, home))
}

// joinGlob undoes SplitGlob.
func joinGlob(fixed machine.Path, pattern string) string { return path.Join(QuoteGlob(fixed), pattern) }

// QuoteGlob returns the glob that matches only p.
func QuoteGlob(p machine.Path) string {
	var glob strings.Builder
	for _, c := range []byte(p) {
		if strings.IndexByte(globSpecials, c) >= 0 {
			glob.WriteByte('\\')
		}
		glob.WriteByte(c)
	}
	return glob.String()
}

// SplitGlob returns the part of an absolute glob that names one path, and the
// pattern below it, which is empty if the glob has no wildcards.
func SplitGlob(glob string) (fixed machine.Path, pattern string) {
	var name []byte
	slashInName, slashInGlob := 0, 0
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\' && i+1 < len(glob):
			i++
		case c == '/':
			slashInName, slashInGlob = len(name), i
		case strings.IndexByte(globSpecials, c) >= 0:
			return machine.Path(path.Clean("/" + string(name[:slashInName]))), glob[slashInGlob+1:]
		}
		name = append(name, glob[i])
	}
	return machine.Path(name), ""
}

// globHides is globCovers for any spelling of p. A malformed glob hides everything.
func globHides(glob string, p machine.Path) bool {
	// Folding alone would narrow a class such as [^a-z].
	return !doublestar.ValidatePattern(glob) || globCovers(glob, p) || globCovers(fold(glob), fold(p))
}

// globCovers reports whether glob matches p or a folder above it.
func globCovers(glob string, p machine.Path) bool {
	for ; ; p = p.Dir() {
		if matched, _ := doublestar.Match(glob, string(p)); matched {
			return true
		}
		if p == p.Dir() {
			return false
		}
	}
}
