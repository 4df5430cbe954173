package sandbox

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"agent-sidecar/internal/machine"
)

// dataVolume is where macOS shows /Users and the like a second time, without a link.
const dataVolume = "/system/volumes/data/"

// fold returns the same text for all the spellings that some disk takes for one
// name: .ENV for .env, .ßh for .ssh, or a letter and its accent written apart.
//
// Whatever hides or protects a path compares folded names, on every disk, since
// one machine can have disks of both kinds. Whatever grants compares exact names.
func fold[T ~string](name T) T {
	text := strings.ToLower(string(name))
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		text = norm.NFD.String(cases.Fold().String(norm.NFD.String(text)))
		text = strings.Join(strings.FieldsFunc(text, isIgnored), "")
	}
	if strings.HasPrefix(text, dataVolume) {
		text = text[len(dataVolume)-1:]
	}
	return T(text)
}

// isIgnored reports the invisible characters that HFS+ skips in a name.
func isIgnored(r rune) bool { return unicode.Is(unicode.Cf, r) }

// deepestFolded is deepest for any spelling of path.
func deepestFolded(dirs []machine.Path, path machine.Path) (found machine.Path) {
	path = fold(path)
	for _, dir := range dirs {
		if folded := fold(dir); folded.Contains(path) && len(folded) > len(fold(found)) {
			found = dir
		}
	}
	return found
}
