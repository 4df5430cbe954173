package patch

import (
	"cmp"
	"fmt"
	"strings"

	"agent-sidecar/internal/machine"
)

// An Edit is what becomes of one file. An added file has no OldPath or Before,
// and a deleted one no NewPath or After. Both paths are resolved.
type Edit struct {
	OldPath, NewPath machine.Path
	Before, After    *machine.Content
	// NewDirs counts the folders that are made for NewPath, and OldDirs those
	// that go with OldPath if it leaves them empty.
	NewDirs, OldDirs int
	// Notes tell the model where the result may not be what it expects.
	Notes []string
}

// Path is where the file is afterwards or, if it is deleted, where it was.
func (e Edit) Path() machine.Path { return cmp.Or(e.NewPath, e.OldPath) }

// Moved reports whether the file is there before and after, under two names.
func (e Edit) Moved() bool { return e.OldPath != "" && e.NewPath != "" && e.OldPath != e.NewPath }

// Inverse returns the edit that takes e back.
func (e Edit) Inverse() Edit {
	return Edit{OldPath: e.NewPath, NewPath: e.OldPath, Before: e.After, After: e.Before, NewDirs: e.OldDirs, OldDirs: e.NewDirs}
}

// A Set is edits that are made together, on one machine.
type Set []Edit

// Changes returns the commit that makes the edits.
func (s Set) Changes() (changes []machine.Change) {
	index := map[machine.Path]int{}
	at := func(path machine.Path) *machine.Change {
		if _, ok := index[path]; !ok {
			index[path] = len(changes)
			changes = append(changes, machine.Change{Path: path})
		}
		return &changes[index[path]]
	}
	for _, e := range s {
		if e.OldPath != "" {
			change := at(e.OldPath)
			change.Before, change.Prune = e.Before.Sum(), e.OldDirs
		}
		if e.NewPath != "" {
			change := at(e.NewPath)
			if change.After = e.After; e.Moved() {
				change.From = e.OldPath
			}
			if e.Before != nil && e.Before.Mode == e.After.Mode { // so a chmod since the read stands
				change.After = &machine.Content{Data: e.After.Data, Link: e.After.Link}
			}
		}
	}
	return changes
}

// Paths returns every path that the edits write or remove.
func (s Set) Paths() (paths []machine.Path) {
	for _, e := range s {
		if paths = append(paths, e.Path()); e.Moved() {
			paths = append(paths, e.OldPath)
		}
	}
	return paths
}

// Summary reports success in the words that models know.
func (s Set) Summary(cwd machine.Path) string {
	if len(s) == 0 {
		return "Success. No file needed to change.\n"
	}
	var out strings.Builder
	out.WriteString("Success. Updated the following files:\n")
	for _, e := range s {
		letter := 'M'
		if e.Before == nil {
			letter = 'A'
		} else if e.After == nil {
			letter = 'D'
		}
		fmt.Fprintf(&out, "%c %s\n", letter, e.Path().RelativeTo(cwd))
	}
	const shown = 10 // for each file
	for _, e := range s {
		for _, note := range e.Notes[:min(len(e.Notes), shown)] {
			fmt.Fprintf(&out, "Note: %s: %s.\n", e.Path().RelativeTo(cwd), note)
		}
		if len(e.Notes) > shown {
			fmt.Fprintf(&out, "Note: %s has %d more such notes; read it again.\n", e.Path().RelativeTo(cwd), len(e.Notes)-shown)
		}
	}
	return out.String()
}

// Diff compares the file before and after. No file counts as an empty one.
func (e Edit) Diff() Diff { return Compare(DataOf(e.Before), DataOf(e.After)) }

// DataOf returns the bytes of a Content that may be nil.
func DataOf(content *machine.Content) []byte {
	if content == nil {
		return nil
	}
	return content.Data
}

// Unified shows the edits to a person, in the form of diff -u.
func (s Set) Unified(cwd machine.Path) string {
	name := func(path machine.Path) string { return cmp.Or(path, "/dev/null").RelativeTo(cwd) }
	var out strings.Builder
	for _, e := range s {
		fmt.Fprintf(&out, "--- %s\n+++ %s\n", name(e.OldPath), name(e.NewPath))
		diff := e.Diff()
		for i := range diff.Hunks {
			out.WriteString(diff.Unified(i))
		}
	}
	return out.String()
}
