package mirror

import (
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/patch"
)

func isIgnoreFile(name string) bool { return strings.EqualFold(path.Base(name), ".gitignore") }

// Concern says why edits from the other machine need approval although a local command could make them, if they do.
func Concern(set patch.Set) string {
	if slices.ContainsFunc(set, func(edit patch.Edit) bool { return isIgnoreFile(string(edit.Path())) && ignoresLess(edit) }) {
		return "it comes from a mirror and has git ignore less, so ignored files may then be sent to that machine"
	}
	return ""
}

// ignoresLess is false only for an edit that adds lines, none of which is an exception.
func ignoresLess(edit patch.Edit) bool {
	if edit.After != nil && edit.After.Link {
		return true
	}
	linesOf := func(data []byte) []string {
		return strings.FieldsFunc(strings.TrimPrefix(string(data), "\ufeff"), func(r rune) bool { return r == '\n' })
	}
	old := linesOf(patch.DataOf(edit.Before))
	for _, line := range linesOf(patch.DataOf(edit.After)) {
		if len(old) > 0 && line == old[0] {
			old = old[1:]
		} else if line[0] == '!' {
			return true
		}
	}
	return len(old) > 0
}
