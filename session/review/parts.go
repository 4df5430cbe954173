// Package review lets the user see, choose among and take back the agent's
// edits. It keeps what each turn changed, so that all this outlasts a restart.
package review

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

const (
	// MaxText is the size up to which a file's whole text is shown beside its hunks.
	MaxText = 8 << 20
	// maxBriefHunk is how much of a hunk a transcript keeps, and maxBrief how much of all.
	maxBriefHunk = 64 << 10
	maxBrief     = 1 << 20
)

// An Origin is where edits were asked for.
type Origin struct {
	EnvironmentID string `json:"environmentId"`
	// Fingerprint tells apart the machines that the id has named. Older records have none.
	Fingerprint string       `json:"fingerprint,omitzero"`
	Cwd         machine.Path `json:"cwd"`
	ResolvedCwd machine.Path `json:"resolvedCwd"`
	// Worktree, if set, is the folder that the edits were brought back from.
	Worktree machine.Path `json:"worktree,omitzero"`
}

// Known returns a resolved path as the user knows it, which may be through a link to the cwd.
func (o Origin) Known(path machine.Path) machine.Path {
	return o.Cwd.Resolve(o.Name(path))
}

// Name returns a resolved path as the user would write it.
func (o Origin) Name(path machine.Path) string { return path.RelativeTo(o.ResolvedCwd) }

func (o Origin) gap(path machine.Path, reason string) thread.Gap {
	return thread.Gap{EnvironmentID: o.EnvironmentID, URI: o.Known(path), Path: o.Name(path), Reason: reason}
}

// A file is an edit in parts that can be chosen one by one: its move and new mode, if it
// has either, and then its hunks. Adding or deleting a file, or any change to a link or a binary file, is one part.
type file struct {
	Origin
	patch.Edit
	diff    patch.Diff
	firstID int  // of its parts
	binary  bool // never in a Proposal, which must hide nothing
	// outgrown means that it is still there, although there is no After.
	outgrown bool
}

// A Proposal is a change set in parts.
type Proposal struct{ files []*file }

// Propose numbers the parts of set from 1.
func Propose(origin Origin, set patch.Set) Proposal {
	files := make([]*file, len(set))
	next := 1
	for i, edit := range set {
		files[i] = inParts(origin, edit, next)
		next += files[i].parts()
	}
	return Proposal{files}
}

// inParts cuts an edit into the parts that can be chosen. A binary file is one.
func inParts(origin Origin, edit patch.Edit, firstID int) *file {
	f := &file{Origin: origin, Edit: edit, firstID: firstID}
	if f.binary = patch.Binary(patch.DataOf(edit.Before), patch.DataOf(edit.After)); !f.binary {
		f.diff = edit.Diff()
	}
	return f
}

func (f *file) changesMode() bool {
	return f.Before != nil && f.After != nil && f.Before.Mode != 0 && f.After.Mode != 0 && f.Before.Mode != f.After.Mode
}

func (f *file) indivisible() bool {
	return f.Before == nil || f.After == nil || f.Before.Link || f.After.Link || f.binary
}

// firstHunk is the number of parts that come before the hunks.
func (f *file) firstHunk() int {
	if f.Moved() || f.changesMode() || len(f.diff.Hunks) == 0 {
		return 1
	}
	return 0
}

func (f *file) parts() int {
	if f.indivisible() {
		return 1
	}
	return f.firstHunk() + len(f.diff.Hunks)
}

func (f *file) ids() []int {
	ids := make([]int, f.parts())
	for i := range ids {
		ids[i] = f.firstID + i
	}
	return ids
}

// with returns the edit that has only the parts with the chosen ids.
func (f *file) with(chosen func(id int) bool) patch.Edit {
	edit := f.Edit
	if !chosen(f.firstID) && (f.indivisible() || f.Moved()) {
		edit.NewPath, edit.NewDirs = edit.OldPath, 0
	}
	switch {
	case !slices.ContainsFunc(f.ids(), chosen):
		edit.After = edit.Before
	case !f.indivisible():
		data := f.diff.Apply(func(hunk int) bool { return chosen(f.firstID + f.firstHunk() + hunk) })
		edit.After = &machine.Content{Data: data, Mode: edit.After.Mode}
		if f.changesMode() && !chosen(f.firstID) {
			edit.After.Mode = f.Before.Mode
		}
	}
	return edit
}

// Select returns the edits with only the given hunks, and names those left out.
func (p Proposal) Select(ids []int) (set patch.Set, declined []string, err error) {
	accepted, taken := setOf(ids), map[machine.Path]bool{}
	for _, f := range p.files {
		edit := f.with(accepted.has)
		if taken[edit.NewPath] {
			return nil, nil, fmt.Errorf("the user declined to move or delete %s, but accepted another file under that name", f.Name(edit.NewPath))
		}
		if taken[edit.NewPath] = edit.NewPath != ""; slices.ContainsFunc(f.ids(), accepted.has) {
			set = append(set, edit)
		}
		change := f.describe()
		for _, hunk := range change.Hunks {
			if !accepted.has(hunk.ID) {
				declined = append(declined, change.Path+"\n"+maskable(hunk.Diff))
			}
		}
	}
	return set, declined, nil
}

type idSet map[int]bool

func setOf(ids []int) idSet {
	set := idSet{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func (s idSet) has(id int) bool { return s[id] }

// Changes describes the edits in full, for an approval.
func (p Proposal) Changes() []thread.FileChange {
	changes := make([]thread.FileChange, len(p.files))
	for i, f := range p.files {
		changes[i] = f.describe()
		changes[i].Before, changes[i].After = texts(f.Before, f.After)
	}
	return changes
}

// Describe returns edits that have been made, without their whole texts.
func Describe(origin Origin, edits []CommandEdit) []thread.FileChange {
	changes, next := make([]thread.FileChange, len(edits)), 1
	for i, edit := range edits {
		f := inParts(origin, edit.Edit, next)
		f.outgrown = edit.Outgrown
		changes[i], next = f.describe(), next+f.parts()
	}
	return changes
}

// Brief returns changes as a transcript keeps them: without whole files, and
// with no more of their hunks than will surely fit into a message.
func Brief(changes []thread.FileChange) []thread.FileChange {
	changes = slices.Clone(changes)
	room := maxBrief
	for i := range changes {
		changes[i] = abridge(changes[i], &room)
	}
	return changes
}

// abridge takes what it keeps of a change's hunks from room.
func abridge(change thread.FileChange, room *int) thread.FileChange {
	hunks := change.Hunks
	change.Before, change.After, change.Hunks = "", "", nil
	for i, hunk := range hunks {
		hunk.Diff = termtext.Shorten(maskable(hunk.Diff), maxBriefHunk)
		if *room -= len(hunk.Diff); *room < 0 {
			hunk.Diff = fmt.Sprintf("@@ -0,0 +0,0 @@ hunks not shown: %d\n", len(hunks)-i)
			change.Hunks = append(change.Hunks, hunk)
			break
		}
		change.Hunks = append(change.Hunks, hunk)
	}
	return change
}

// maskable drops the NULs that would hide a secret from masking, as in UTF-16 that could not be decoded.
func maskable(diff string) string { return strings.ReplaceAll(diff, "\x00", "") }

func texts(before, after *machine.Content) (string, string) {
	if max(len(patch.DataOf(before)), len(patch.DataOf(after))) > MaxText {
		return "", ""
	}
	return Text(patch.DataOf(before)), Text(patch.DataOf(after))
}

// Text returns a file's bytes as an editor is shown them.
func Text(data []byte) string {
	data, _ = patch.Decode(data)
	return strings.ToValidUTF8(strings.TrimPrefix(string(data), "\ufeff"), "\ufffd")
}

func (f *file) describe() thread.FileChange {
	change := thread.FileChange{EnvironmentID: f.EnvironmentID, URI: f.Known(f.Path()), Path: f.Name(f.Path()), Kind: thread.Updated}
	if f.outgrown {
		change.Binary = true // there is no text to show
		change.Hunks = []thread.Hunk{{ID: f.firstID, OldStart: 1, NewStart: 1, Diff: "@@ -0,0 +0,0 @@ changed; the new version was not kept\n"}}
		return change
	}
	what := "same text"
	switch {
	case f.Before == nil:
		change.Kind, what = thread.Added, "empty file"
	case f.After == nil:
		change.Kind, what = thread.Deleted, "empty file"
	case f.Moved():
		change.MovedFrom, what = f.Name(f.OldPath), "move"
	}
	if change.Binary = f.binary; f.binary && !f.Moved() {
		what = "binary file"
	}
	if f.changesMode() {
		change.OldMode, change.NewMode = octal(f.Before.Mode), octal(f.After.Mode)
		what = strings.TrimPrefix(what+", mode "+change.OldMode+" to "+change.NewMode, "same text, ")
	}
	if f.firstHunk() == 1 {
		change.Hunks = []thread.Hunk{{OldStart: 1, NewStart: 1, Diff: fmt.Sprintf("@@ -0,0 +0,0 @@ %s\n", what)}}
	}
	for i, h := range f.diff.Hunks {
		hunk := thread.Hunk{
			OldStart: h.OldStart + 1, OldLines: h.OldEnd - h.OldStart,
			NewStart: h.NewStart + 1, NewLines: h.NewEnd - h.NewStart, Diff: f.diff.Unified(i),
		}
		change.Removed, change.Added = change.Removed+hunk.OldLines, change.Added+hunk.NewLines
		if f.After == nil { // what is deleted may be huge, and hides nothing
			hunk.Diff = termtext.Shorten(hunk.Diff, maxBriefHunk)
		}
		if len(change.Hunks) < f.parts() {
			change.Hunks = append(change.Hunks, hunk)
		} else {
			change.Hunks[0].Diff += hunk.Diff
		}
	}
	for i := range change.Hunks {
		change.Hunks[i].ID = f.firstID + i
	}
	return change
}

// octal spells a mode as chmod takes it.
func octal(mode fs.FileMode) string {
	bits := mode.Perm()
	for flag, bit := range map[fs.FileMode]fs.FileMode{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("%03o", uint32(bits))
}
