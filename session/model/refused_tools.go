package model

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"agent-sidecar/internal/lazy"
)

// toolIndex finds the place of a tool in a path such as tools[3].parameters or tools.3.input_schema.
var toolIndex = lazy.Regexp(`(?i)(?:tools|declarations)[.\[](\d+)`)

// BlamedTool reports whether err may be a provider's objection to the tools of a request.
// It also returns the index among names of the one that err points to, or else -1.
func BlamedTool(err error, names []string) (index int, mayBeTools bool) {
	f, ok := errors.AsType[*fault](err)
	if !ok || !f.aboutContent() || f.status == 0 || f.status == http.StatusNotFound {
		return -1, false
	}
	said := f.param + " " + f.message
	if f.status == http.StatusInternalServerError && !mentions(said, "tool", "function", "schema", "grammar") {
		return -1, false // an outage that passed would be put down to the tools
	}
	if paths := toolIndex().FindAllStringSubmatch(said, -1); paths != nil {
		// Google's path has two numbers, and the second is the tool's.
		if i, err := strconv.Atoi(paths[min(1, len(paths)-1)][1]); err == nil && i < len(names) {
			return i, true
		}
	}
	words := strings.FieldsFunc(said, func(r rune) bool { return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.IndexFunc(names, func(name string) bool { return slices.Contains(words, name) }), true
}
