package session

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/review"
)

const (
	// batchSize is about how much file content of a checkpoint is in memory at once.
	batchSize = 16 << 20
	// A command's item names at most maxShownFiles, and its result maxToldFiles.
	maxShownFiles = 100
	maxToldFiles  = 10
)

// record stores a checkpoint as edits of the turn. Whatever cannot be stored becomes a gap.
func (c *watchedCommand) record(checkpoint machine.Checkpoint) {
	var awaited bool
	c.machine.update(func() { awaited = c.awaited })
	c.recordChanges(c.withholdMirrored(checkpoint, awaited), awaited)
}

// recordChanges is told whether a call was waiting for the command when the checkpoint came, which may be a while ago.
func (c *watchedCommand) recordChanges(checkpoint machine.Checkpoint, awaited bool) {
	m, s := c.machine, c.machine.session
	var turnID string
	var unstopped bool
	m.update(func() { turnID, unstopped = m.turnID, m.unstopped })
	if unstopped || len(checkpoint.Changes)+len(checkpoint.Layout)+len(checkpoint.Gaps) == 0 {
		return
	}
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()

	author := c.likelyAuthor()
	origin, doubt := c.origin(checkpoint), ""
	if !awaited {
		doubt = doubtUnawaited
	}
	var uris []machine.Path
	checkpoint.Changes = slices.DeleteFunc(checkpoint.Changes, func(change machine.TreeChange) bool {
		uris = append(uris, origin.Known(change.Path))
		late := m.order.overtaken(turnID, change, c.since)
		if late {
			checkpoint.Gaps = append(checkpoint.Gaps, machine.Gap{Path: change.Path, Reason: gapLate})
		}
		return late
	})
	m.store(turnID, origin, checkpoint, doubt, func(edits []review.CommandEdit) {
		own := slices.DeleteFunc(edits, func(e review.CommandEdit) bool { return e.Doubt == doubtContested || e.Doubt == doubtUnawaited })
		named := review.Describe(origin, own[:min(len(own), maxShownFiles)])
		m.update(func() {
			author.shown.add(named, len(own))
			author.untold.add(named, len(own))
		})
	})
	if awaited {
		rearranged := review.DescribeLayout(origin, checkpoint)
		m.update(func() { author.untold.addLayout(rearranged) })
	}
	if len(uris) > 0 {
		s.events.Publish(thread.FilesChanged{ThreadID: s.id, EnvironmentID: origin.EnvironmentID, URIs: uris})
	}
}

// store puts a checkpoint on record, and calls stored with each batch of its edits. A doubt
// applies to all of it. The lock of edits must be held.
func (m *watchedMachine) store(turnID string, origin review.Origin, checkpoint machine.Checkpoint, doubt string, stored func([]review.CommandEdit)) {
	ledger, gaps := m.session.edits.ledger, checkpoint.Gaps
	doubtOf := func(contested bool) string {
		if contested {
			return doubtContested
		}
		return doubt
	}
	for i, change := range checkpoint.Changes {
		checkpoint.Changes[i].Doubt = cmp.Or(doubtOf(change.Contested), change.Doubt)
	}
	var part review.Checkpoint
	for _, change := range checkpoint.Layout {
		part.Layout = append(part.Layout, review.CommandLayout{LayoutChange: change, Doubt: doubtOf(change.Contested)})
	}
	batches, whole := inBatches(pairRenames(checkpoint.Changes)), true
	if len(batches) > 1 {
		part.PartOf = thread.NewID()
	}
	for _, batch := range batches {
		set, err := m.fetch(batch)
		if err == nil {
			part.Edits = make([]review.CommandEdit, len(batch))
			for i, edit := range batch {
				part.Edits[i] = review.CommandEdit{Edit: set[i], Doubt: cmp.Or(edit.to.Doubt, edit.from.Doubt), Outgrown: edit.to.Outgrown}
			}
			err, part.Layout = ledger.RecordCheckpoint(turnID, origin, part), nil
		}
		if err == nil {
			m.order.note(turnID, set)
			stored(part.Edits)
			continue
		}
		whole, part.PartOf = false, cmp.Or(part.PartOf, thread.NewID())
		m.session.warn(fmt.Sprintf("Undo does not cover all that a command changed on %s: %v", origin.EnvironmentID, err))
		for _, edit := range batch {
			gaps = append(gaps, machine.Gap{Path: cmp.Or(edit.to.Path, edit.from.Path), Reason: gapUnsaved})
		}
	}
	if part.Edits, part.Gaps = nil, namedGaps(origin, gaps); whole {
		part.Completes = part.PartOf
	}
	_ = ledger.RecordCheckpoint(turnID, origin, part) // on a full disk, the ledger writes it later
}

func namedGaps(origin review.Origin, gaps []machine.Gap) (named []thread.Gap) {
	for _, gap := range gaps {
		path := gap.Path
		if !origin.ResolvedCwd.Contains(path) && origin.Cwd.Contains(path) { // a root, as the user gave it
			path = origin.ResolvedCwd.Resolve(path.RelativeTo(origin.Cwd))
		}
		named = append(named, thread.Gap{EnvironmentID: origin.EnvironmentID, URI: origin.Known(path), Path: origin.Name(path), Reason: gap.Reason})
	}
	return named
}

// origin asks the machine to resolve the cwd only if the changes suggest that a link leads to it.
func (c *watchedCommand) origin(checkpoint machine.Checkpoint) review.Origin {
	m, cwd := c.machine, c.place.Cwd
	elsewhere := func(change machine.TreeChange) bool { return !cwd.Contains(change.Path) }
	folderElsewhere := func(change machine.LayoutChange) bool { return !cwd.Contains(change.Path) }
	if m.resolvedCwd[cwd] == "" && (slices.ContainsFunc(checkpoint.Changes, elsewhere) || slices.ContainsFunc(checkpoint.Layout, folderElsewhere)) {
		ctx, cancel := envs.UntilStall(context.Background(), m.env, checkpointWait, checkpointSlack)
		defer cancel()
		if files, err := m.env.Files().Read(ctx, []machine.Path{cwd}, 0, c.profile); err == nil && files[0].Err == nil {
			m.resolvedCwd[cwd] = files[0].Resolved
		}
	}
	return review.Origin{EnvironmentID: c.place.ID, Fingerprint: c.place.Fingerprint, Cwd: cwd, ResolvedCwd: cmp.Or(m.resolvedCwd[cwd], cwd)}
}

// A treeEdit is a patch.Edit whose content may still be on its machine. It has the
// Before of from and the After of to, which are one change unless the file was renamed.
type treeEdit struct{ from, to machine.TreeChange }

func (e treeEdit) versions() []*machine.Version {
	return slices.DeleteFunc([]*machine.Version{e.from.Before, e.to.After}, func(v *machine.Version) bool { return v == nil })
}

// pairRenames joins each new file with a removed one of the same content and mode, in the order of their paths.
func pairRenames(changes []machine.TreeChange) (edits []treeEdit) {
	type identity struct {
		sum  machine.Sum
		mode fs.FileMode
	}
	slices.SortStableFunc(changes, func(a, b machine.TreeChange) int { return cmp.Compare(a.Path, b.Path) })
	removed := map[identity][]machine.TreeChange{}
	for _, change := range changes {
		if old := change.Before; change.After == nil && old != nil && !change.Outgrown && old.Size > 0 && !old.Sum.IsLink() {
			id := identity{old.Sum, old.Mode}
			removed[id] = append(removed[id], change)
		}
	}
	renamed := map[machine.Path]bool{}
	for _, change := range changes {
		edit := treeEdit{change, change}
		if change.Before == nil && change.After != nil {
			if id := (identity{change.After.Sum, change.After.Mode}); len(removed[id]) > 0 {
				edit.from, removed[id] = removed[id][0], removed[id][1:]
				renamed[edit.from.Path] = true
			}
		}
		edits = append(edits, edit)
	}
	return slices.DeleteFunc(edits, func(e treeEdit) bool { return renamed[e.to.Path] && e.to.After == nil || len(e.versions()) == 0 })
}

func inBatches(edits []treeEdit) (batches [][]treeEdit) {
	start, size := 0, int64(0)
	for i, edit := range edits {
		for _, version := range edit.versions() {
			size += version.Size
		}
		if size >= batchSize || i == len(edits)-1 {
			batches, start, size = append(batches, edits[start:i+1]), i+1, 0
		}
	}
	return batches
}

// fetch returns the edits with their content, of which it asks the machine for what the checkpoint left out.
func (m *watchedMachine) fetch(edits []treeEdit) (set patch.Set, err error) {
	data := map[machine.Sum][]byte{}
	for _, edit := range edits {
		for _, version := range edit.versions() {
			if version.Size == 0 {
				data[version.Sum] = []byte{}
			} else if len(data[version.Sum]) == 0 {
				data[version.Sum] = version.Data
			}
		}
	}
	var missing []machine.Sum
	for sum, known := range data {
		if known == nil {
			missing = append(missing, sum)
		}
	}
	if len(missing) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), checkpointWait)
		defer cancel()
		fetched, err := m.env.Tree().Versions(ctx, m.session.id, missing)
		if err != nil {
			return nil, err
		}
		for i, sum := range missing {
			data[sum] = fetched[i]
		}
	}

	content := func(change machine.TreeChange, version *machine.Version) (machine.Path, *machine.Content) {
		if version == nil {
			return "", nil
		}
		content := &machine.Content{Data: data[version.Sum], Mode: version.Mode, Link: version.Sum.IsLink()}
		if content.Sum() != version.Sum {
			err = fmt.Errorf("the machine's copy of %s is damaged", change.Path)
		}
		return change.Path, content
	}
	for _, e := range edits {
		edit := patch.Edit{NewDirs: e.to.NewDirs}
		edit.OldPath, edit.Before = content(e.from, e.from.Before)
		edit.NewPath, edit.After = content(e.to, e.to.After)
		set = append(set, edit)
	}
	return set, err
}

// An editOrder notices a change that arrives after a later edit of the same file.
// A command's exit travels behind its output, so a patch or another exit can overtake it.
type editOrder struct {
	clock  atomic.Int64 // counts the sets that were recorded
	turnID string
	files  map[machine.Path]*editedFile
}

type editedFile struct {
	latest   machine.Sum
	replaced map[machine.Sum]int64 // when an edit last started from each version
}

func (o *editOrder) now() int64 { return o.clock.Load() }

func (o *editOrder) note(turnID string, set patch.Set) {
	if turnID != o.turnID {
		o.turnID, o.files = turnID, map[machine.Path]*editedFile{}
	}
	now := o.clock.Add(1)
	for _, change := range set.Changes() {
		file := o.files[change.Path]
		if file == nil {
			file = &editedFile{replaced: map[machine.Sum]int64{}}
			o.files[change.Path] = file
		}
		file.latest, file.replaced[change.Before] = change.After.Sum(), now
	}
}

// overtaken reports whether an edit that was recorded after since started from what change made.
func (o *editOrder) overtaken(turnID string, change machine.TreeChange, since int64) bool {
	file := o.files[change.Path]
	return turnID == o.turnID && file != nil && file.latest != machine.SumOf(change.Before) && file.replaced[machine.SumOf(change.After)] > since
}

// A fileList names the first files that a command has changed, without their text.
type fileList struct {
	files  []thread.FileChange
	layout []thread.LayoutChange
	more   int
}

// add takes the first of total changes.
func (l *fileList) add(changes []thread.FileChange, total int) {
	l.more += total - len(changes)
	for _, change := range changes {
		change.Before, change.After, change.Hunks = "", "", nil
		switch i := slices.IndexFunc(l.files, func(f thread.FileChange) bool { return f.URI == change.URI }); {
		case i >= 0 && change.Kind == thread.Updated:
			l.files[i].Added += change.Added
			l.files[i].Removed += change.Removed
		case i >= 0:
			l.files[i] = change
		case len(l.files) < maxShownFiles:
			l.files = append(l.files, change)
		default:
			l.more++
		}
	}
}

func (l *fileList) addLayout(changes []thread.LayoutChange) {
	kept := min(len(changes), maxToldFiles-len(l.layout))
	l.layout, l.more = append(l.layout, changes[:kept]...), l.more+len(changes)-kept
}

// describe returns one line for the model, or nothing.
func (l *fileList) describe() string {
	var names []string
	for _, file := range l.files[:min(len(l.files), maxToldFiles)] {
		switch name := strconv.Quote(file.Path); {
		case file.MovedFrom != "":
			names = append(names, fmt.Sprintf("moved %q to %s", file.MovedFrom, name))
		case file.Kind == thread.Added:
			names = append(names, "added "+name)
		case file.Kind == thread.Deleted:
			names = append(names, "deleted "+name)
		default:
			names = append(names, "updated "+name)
		}
	}
	for _, change := range l.layout[:min(len(l.layout), maxToldFiles-len(names))] {
		names = append(names, strconv.Quote(change.Path+": "+change.What))
	}
	if len(names) == 0 {
		return ""
	}
	if more := l.more + len(l.files) + len(l.layout) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return "Files changed: " + strings.Join(names, ", ") + "\n"
}
