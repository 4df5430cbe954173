package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/sandbox"
)

// One edit holds about this much of what comes back.
const (
	offeredFiles = 1000
	offeredBytes = 16 << 20
)

// Why a change stays on the other machine.
const (
	heldLarge    = "it is larger than 16 MiB, which undo does not cover; copy_files can fetch it"
	heldLink     = "it is a link that leads out of the folder, or into .git"
	heldInTheWay = "something else has that name here: a folder, a file that is not mirrored, or a name that differs only in case"
	heldDeclined = "it was not allowed here"
)

// An Offer puts edits of local files to the gate, and calls take with those that are allowed.
// It returns ErrDeclined if none is.
type Offer func(root machine.Path, set patch.Set, take Take) error

// A Take calls write, unless the edits are out of date, and puts on record that they were made.
type Take func(allowed patch.Set, write func() error) error

// ErrDeclined is how an Offer says that the edits may not be made.
var ErrDeclined = errors.New(heldDeclined)

// A pull is one attempt to bring back what has changed there.
type pull struct {
	*Mirror
	ends  *Ends
	offer Offer

	root, remoteRoot machine.Path
	survey           machine.Survey
	changes          []machine.SurveyedFile
	shared           revisions // of changes, when they were found
	held             map[string][]machine.SurveyedFile
	// unsettled means that some file is to be looked at again next time.
	unsettled bool
	// rulesChanged means that other files may be ignored now.
	rulesChanged bool
}

// Pull offers what has changed there as edits here. carried, if there is one,
// answers the Query of a Lead, and spares a round trip unless it is out of date.
func (m *Mirror) Pull(ctx context.Context, e *Ends, carried *machine.Survey, witness Witness, offer Offer) (err error) {
	agreed := map[machine.Name]bool{}
	for range attempts {
		p := &pull{Mirror: m, ends: e, offer: offer, held: map[string][]machine.SurveyedFile{}}
		if err = p.findAgreed(ctx, carried, witness, agreed); err == nil {
			err = p.run(ctx)
		}
		carried = nil
		if !errors.Is(err, machine.ErrConflict) && (err != nil || !p.rulesChanged) {
			break
		}
	}
	return err
}

// find leaves no change that the other side has made too: a push settles those first.
func (p *pull) find(ctx context.Context, carried *machine.Survey) (err error) {
	for pushed := false; ; pushed, carried = true, nil {
		if carried != nil && !carried.Withheld && carried.Tag == p.generation {
			p.survey = *carried
		} else if p.survey, err = p.Mirror.survey(ctx, p.ends); err != nil {
			return err
		}
		if !p.state.describes(p.survey) {
			return errStale
		}
		if p.changes, err = p.remoteChanges(ctx, p.ends, p.survey); err != nil {
			return err
		}
		if pushed || len(p.changes) == 0 || !collide(p.localChanges(p.ends), p.changes) {
			break
		}
		if err := p.sync(ctx, p.ends, nil); err != nil {
			return err
		}
	}
	p.root, p.remoteRoot, p.shared = p.local.root, p.survey.Root, revisions{}
	for _, file := range p.changes {
		p.shared[file.Name] = p.state.shared[file.Name]
	}
	if len(p.changes) == 0 {
		return nil
	}
	// With a new serial there, a copy from before these changes cannot pass for the mirror, and take them back here.
	return p.push(ctx, p.ends, pushOptions{numbered: true}, nil)
}

// collide reports whether two lists have a name in common, if only as a folder.
func collide(ours, theirs []machine.SurveyedFile) bool {
	within := func(files, others []machine.SurveyedFile) bool {
		names := map[string]bool{}
		for _, file := range others {
			names[string(file.Name)] = true
		}
		return slices.ContainsFunc(files, func(file machine.SurveyedFile) bool {
			name := string(file.Name)
			for name != "." && !names[name] {
				name = path.Dir(name)
			}
			return names[name]
		})
	}
	return len(ours) > 0 && (within(ours, theirs) || within(theirs, ours))
}

func (p *pull) run(ctx context.Context) error {
	// What is in the way of a file may be about to go, so that file gets a second chance.
	blocked, err := p.offerAll(ctx, p.changes)
	if err == nil {
		p.held[heldInTheWay], err = p.offerAll(ctx, blocked)
	}
	unlock, lockErr := p.lock(ctx)
	if lockErr != nil {
		return errors.Join(err, lockErr)
	}
	defer unlock()
	held := revisions{}
	for _, why := range slices.Sorted(maps.Keys(p.held)) {
		var names []machine.Name
		for _, file := range p.held[why] {
			names, held[file.Name] = append(names, file.Name), file.Revision
		}
		if len(names) > 0 {
			p.ends.Tell(fmt.Sprintf("The change to %s stays on %s, because %s.", sample(names), p.ends.There.ID, why))
		}
	}
	if err = errors.Join(err, p.state.add(record{Held: held})); p.rulesChanged {
		p.cursor = ""
	} else if err == nil && !p.unsettled && p.survey.MirrorID == p.state.id {
		p.cursor = p.survey.Cursor
	}
	return err
}

// offerAll returns the files that have something else in their place here.
func (p *pull) offerAll(ctx context.Context, files []machine.SurveyedFile) (blocked []machine.SurveyedFile, _ error) {
	// An edit is allowed or refused whole, so what needs no approval goes by itself.
	var free, protected []machine.SurveyedFile
	for _, file := range files {
		switch {
		case file.Size > machine.MaxCheckpointFile:
			p.held[heldLarge] = append(p.held[heldLarge], file)
		case !isIgnoreFile(string(file.Name)) && p.ends.Here.Profile.CheckWrite(file.Name.In(p.ends.Here.Cwd)) == nil:
			free = append(free, file)
		default:
			protected = append(protected, file)
		}
	}
	for _, batch := range slices.Concat(batches(free, offeredFiles, offeredBytes), batches(protected, offeredFiles, offeredBytes)) {
		set, offered, waiting, err := p.plan(ctx, batch)
		if blocked = append(blocked, waiting...); err == nil && len(set) > 0 {
			err = p.offer(p.root, set, func(allowed patch.Set, write func() error) error { return p.take(ctx, offered, allowed, write) })
		}
		if errors.Is(err, ErrDeclined) {
			p.held[heldDeclined] = append(p.held[heldDeclined], offered...)
		} else if err != nil {
			return nil, err
		}
	}
	return blocked, nil
}

// plan reads both versions of some files, and returns the edits for those that are offered.
func (p *pull) plan(ctx context.Context, batch []machine.SurveyedFile) (set patch.Set, offered, blocked []machine.SurveyedFile, _ error) {
	theirs, err := p.fetch(ctx, batch)
	if err != nil {
		return nil, nil, nil, err
	}
	paths := make([]machine.Path, len(batch))
	for i, file := range batch {
		paths[i] = file.Name.In(p.root)
	}
	ours, err := p.ends.Disk.Read(ctx, paths, machine.MaxCheckpointFile, p.ends.Here.Profile)
	if err != nil {
		return nil, nil, nil, err
	}
	noFolders, err := p.filesAbove(ctx, ours)
	if err != nil {
		return nil, nil, nil, err
	}
	made := map[machine.Path]bool{}
	for i, file := range batch {
		before, err := ours[i].Content()
		if ours[i].Kind == machine.Directory && p.ends.Source.EmptyFolders(p.root, []machine.Name{file.Name}) != nil {
			before, err = nil, nil // see MakeWay
		}
		after := theirs[i]
		switch {
		case after.Sum() != file.Sum: // it has changed again
			p.unsettled = true
		case errors.Is(err, machine.ErrTooLarge):
			p.held[heldLarge] = append(p.held[heldLarge], file)
		case after != nil && after.Link && !staysInside(file.Name, string(after.Data)):
			p.held[heldLink] = append(p.held[heldLink], file)
		case err != nil, before.Revision() != p.shared[file.Name], ours[i].AliasOf != "",
			before == nil && (made[paths[i].FoldName()] || slices.ContainsFunc(noFolders, func(above machine.Path) bool { return above.Contains(paths[i]) })):
			blocked = append(blocked, file)
		default:
			made[paths[i].FoldName()] = true
			set, offered = append(set, editOf(file, ours[i], before, after)), append(offered, file)
		}
	}
	return set, offered, blocked, nil
}

// filesAbove returns the files that are where a missing one needs a folder.
func (p *pull) filesAbove(ctx context.Context, files []machine.File) (found []machine.Path, _ error) {
	folders := map[machine.Path]bool{}
	for _, file := range files {
		for dir := file.Path.Dir(); file.Kind == machine.Missing && dir != p.root && !folders[dir]; dir = dir.Dir() {
			folders[dir] = true
		}
	}
	above, err := p.ends.Disk.Read(ctx, slices.Collect(maps.Keys(folders)), 0, p.ends.Here.Profile)
	for _, file := range above {
		if file.Kind == machine.Regular || file.Kind == machine.Special {
			found = append(found, file.Path)
		}
	}
	return found, err
}

// fetch returns what is there now, or nil, for each file.
func (p *pull) fetch(ctx context.Context, files []machine.SurveyedFile) ([]*machine.Content, error) {
	contents := make([]*machine.Content, len(files))
	var paths []machine.Path
	var wanted []int
	for i, file := range files {
		if file.Exists() && int64(len(file.Data)) == file.Size {
			contents[i] = &machine.Content{Data: file.Data, Link: file.Sum.IsLink(), Mode: file.Mode}
		} else if file.Exists() {
			paths, wanted = append(paths, file.Name.In(p.remoteRoot)), append(wanted, i)
		}
	}
	if len(paths) == 0 {
		return contents, nil
	}
	found, err := p.ends.Remote.Files().Read(ctx, paths, machine.MaxCheckpointFile, p.ends.There.Profile)
	for i, file := range found {
		contents[wanted[i]], _ = file.Content() // the caller finds that it is not the revision it expects
	}
	return contents, err
}

// staysInside reports whether a link leads to a name below the root. A ".." after
// another part is refused, since that part may be a link.
func staysInside(link machine.Name, target string) bool {
	depth, rest := strings.Count(string(link), "/"), strings.TrimPrefix(target, "./")+"/"
	for strings.HasPrefix(rest, "../") {
		depth, rest = depth-1, rest[len("../"):]
	}
	return depth >= 0 && !path.IsAbs(target) && !slices.Contains(strings.Split(rest, "/"), "..") && !sandbox.InsideGit(rest)
}

// editOf takes only the right to execute from the other side's mode. No file becomes setuid, or writable for others.
func editOf(theirs machine.SurveyedFile, file machine.File, before, after *machine.Content) patch.Edit {
	edit := patch.Edit{Before: before, After: after, NewDirs: file.MissingDirs}
	if before != nil {
		edit.OldPath = file.Path
	}
	if after == nil {
		edit.OldDirs = strings.Count(string(theirs.Name), "/")
		return edit
	}
	edit.NewPath = file.Path
	switch executable := theirs.Executable; {
	case after.Link:
		after.Mode = 0
	case before == nil || before.Link:
		if after.Mode = theirs.Mode&0o644 | 0o600; executable {
			after.Mode = theirs.Mode&0o755 | 0o700
		}
	case executable == machine.IsExecutable(before.Mode):
		after.Mode = before.Mode
	case executable:
		after.Mode = before.Mode.Perm() | before.Mode&0o044>>2 | 0o100
	default:
		after.Mode = before.Mode &^ 0o111
	}
	return edit
}

// take counts a file as shared even if only some of its hunks are allowed. The next push then drops the others there.
func (p *pull) take(ctx context.Context, offered []machine.SurveyedFile, allowed patch.Set, write func() error) error {
	unlock, err := p.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	written := map[machine.Path]bool{}
	for _, path := range allowed.Paths() {
		written[path] = true
	}
	shared := revisions{}
	var declined []machine.SurveyedFile
	for _, file := range offered {
		switch {
		case p.state.shared[file.Name] != p.shared[file.Name] || p.state.id != p.survey.MirrorID:
			return fmt.Errorf("another thread was quicker with %s: %w", file.Name, machine.ErrConflict)
		case written[file.Name.In(p.root)]:
			shared[file.Name] = file.Revision
		default:
			declined = append(declined, file)
		}
	}
	if err := write(); err != nil {
		return err
	}
	p.held[heldDeclined] = append(p.held[heldDeclined], declined...)
	for name := range shared {
		p.rulesChanged = p.rulesChanged || isIgnoreFile(string(name))
	}
	p.generation++
	return p.state.add(record{Shared: shared, Taken: true})
}

// Stays reports, for each name, whether a change to it there has not come back, and will not.
func (m *Mirror) Stays(ctx context.Context, e *Ends, names []machine.Name) ([]bool, error) {
	stays, err := e.Excluded(ctx, names)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	unlock, err := m.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for i, name := range names {
		_, held := m.state.held[name]
		stays[i] = stays[i] || held
	}
	return stays, nil
}

// TakenByOthers returns those of the changes there that have come back as edits of other threads.
func (m *Mirror) TakenByOthers(ctx context.Context, changes []machine.TreeChange) (taken []machine.TreeChange) {
	if len(changes) == 0 {
		return nil
	}
	unlock, err := m.lock(ctx)
	if err != nil {
		return nil
	}
	defer unlock()
	for _, change := range changes {
		name, _ := m.NameOf(change.Path)
		if revision, is := m.state.takenByOthers[name]; is && revision.Sum == machine.SumOf(change.After) {
			taken = append(taken, change)
		}
	}
	return taken
}
