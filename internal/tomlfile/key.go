package tomlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A Key is a place in a document: a table, a list, an item of one, or a value.
// The document need not have it.
type Key struct {
	file   string
	line   int
	parent *Key
	depth  int
	name   string        // empty for the root and for a list's items
	kind   unstable.Kind // Invalid if the document lacks the key
	text   string        // of a string, number or boolean

	children []*Key // in the document's order
	byName   map[string]*Key
	accepted []string // the names that a table may have
}

// At returns the key below k that the names lead to.
func (k *Key) At(names ...string) *Key {
	for _, name := range names {
		child, ok := k.byName[name]
		if !ok {
			child = &Key{file: k.file, line: k.line, parent: k, name: name}
		}
		k = child
	}
	return k
}

// Item returns a list's item.
func (k *Key) Item(index int) *Key {
	if index < len(k.children) {
		return k.children[index]
	}
	return k
}

// Children returns the keys of a table or the items of a list.
func (k *Key) Children() []*Key { return k.children }

// Present reports whether the document has the key.
func (k *Key) Present() bool { return k.kind != unstable.Invalid }

// IsTable reports whether the key holds a table, in any spelling.
func (k *Key) IsTable() bool { return k.kind == unstable.Table }

// Text returns a string's value, or a number or boolean as it is written.
func (k *Key) Text() string { return k.text }

// File returns the name of the document.
func (k *Key) File() string { return k.file }

// Name returns the last part of the key.
func (k *Key) Name() string { return k.name }

// Path returns the parts of the key, from the root.
func (k *Key) Path() []string {
	var names []string
	for ; k != nil; k = k.parent {
		if k.name != "" {
			names = append(names, k.name)
		}
	}
	slices.Reverse(names)
	return names
}

// String returns the dotted key.
func (k *Key) String() string { return strings.Join(k.Path(), ".") }

// Errorf returns an error that begins with the file, the line and the key.
// For a key that the document lacks, the line is that of its table.
func (k *Key) Errorf(format string, args ...any) error {
	place := k.file
	if k.line > 0 {
		place += fmt.Sprintf(":%d", k.line)
	}
	if name := k.String(); name != "" {
		place += ": " + name
	}
	return fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

// Wrap is Errorf for the result of a check: nil stays nil.
func (k *Key) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return k.Errorf("%w", err)
}

// OneOf returns an error if the key is present with another value than those allowed.
func (k *Key) OneOf(allowed ...string) error {
	if !k.Present() || slices.Contains(allowed, k.text) {
		return nil
	}
	return k.Errorf("%q is not one of %s", k.text, strings.Join(allowed, ", "))
}

// UnknownError explains one of a File's unknown keys.
func (k *Key) UnknownError() error {
	if k.belongsAtTop() {
		return k.Errorf("unknown key here; it belongs at the top of the file, before the first [table]")
	}
	if likely := closest(k.name, k.parent.accepted); likely != "" {
		return k.Errorf("unknown key; did you mean %q?", likely)
	}
	return k.Errorf("unknown key; the keys here are %s", strings.Join(k.parent.accepted, ", "))
}

// LikelySlip reports whether one of a File's unknown keys looks like a known one, mistyped or misplaced.
func (k *Key) LikelySlip() bool { return k.belongsAtTop() || closest(k.name, k.parent.accepted) != "" }

func (k *Key) belongsAtTop() bool { return slices.Contains(k.root().accepted, k.name) }

func (k *Key) root() *Key {
	for k.parent != nil {
		k = k.parent
	}
	return k
}

// closest returns the candidate that name is most likely a slip for, or "".
func closest(name string, candidates []string) (best string) {
	name = strings.ToLower(name)
	limit := 1 + len(name)/4
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) > limit {
			continue
		}
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d <= limit {
			best, limit = candidate, d-1
		}
	}
	return best
}
