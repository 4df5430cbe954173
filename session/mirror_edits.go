package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/mirror"
	"agent-sidecar/session/review"
	"agent-sidecar/session/tool"
)

const (
	doubtElsewhere = "it may not be the agent's change: it came from the mirror, where no command of this thread was seen to make it"
	gapTaken       = "another thread that uses the mirror has brought the change back, so it is in that thread's review and undo"
)

// arrivals are what commands have done in a mirror since its changes last came back.
type arrivals struct {
	count int
	// survey came with the last of them.
	survey *machine.Survey
	// withheld are the changes that are expected to come back, and so are not yet on record.
	withheld []withheldChanges
}

type withheldChanges struct {
	command *watchedCommand
	changes []machine.TreeChange
	awaited bool
}

// expect has the next bringBack ask what has changed.
func (l *mirrorLink) expect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrived.count, l.arrived.survey = l.arrived.count+1, nil
}

func (l *mirrorLink) takeArrivals() (arrived arrivals) {
	l.mu.Lock()
	defer l.mu.Unlock()
	arrived, l.arrived = l.arrived, arrivals{}
	return arrived
}

// withholdMirrored returns a checkpoint without the changes that travel, which are recorded once, as local edits.
func (c *watchedCommand) withholdMirrored(checkpoint machine.Checkpoint, awaited bool) machine.Checkpoint {
	p := mirrorOf(c.place)
	if p == nil || checkpoint.Mirror == nil && len(checkpoint.Changes)+len(checkpoint.Layout)+len(checkpoint.Gaps) == 0 {
		return checkpoint
	}
	ends, _ := p.ends() // or the command would not have started
	excluded := func(names []machine.Name) ([]bool, error) { return ends.Excluded(p.session.ctx, names) }
	var travelling []machine.TreeChange
	checkpoint.Changes, travelling = splitMirrored(p.link, checkpoint.Changes, func(c machine.TreeChange) machine.Path { return c.Path }, excluded)
	// Folders come and go with their files.
	checkpoint.Layout, _ = splitMirrored(p.link, checkpoint.Layout, func(c machine.LayoutChange) machine.Path {
		if c.From != "" {
			return ""
		}
		return c.Path.Resolve("file")
	}, excluded)

	for i, change := range travelling {
		if change.Contested {
			travelling[i].Doubt = doubtContested
		} else if !awaited {
			travelling[i].Doubt = doubtUnawaited
		}
	}
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	arrived := &p.link.arrived
	arrived.count, arrived.survey, arrived.withheld = arrived.count+1, checkpoint.Mirror, append(arrived.withheld, withheldChanges{c, travelling, awaited})
	return checkpoint
}

// splitMirrored sorts changes into those that stay on their machine and those that travel. If that cannot be told, all stay.
func splitMirrored[T any](link *mirrorLink, changes []T, pathOf func(T) machine.Path, stays func([]machine.Name) ([]bool, error)) (staying, travelling []T) {
	var inside []T
	var names []machine.Name
	for _, change := range changes {
		if name, ok := link.NameOf(pathOf(change)); ok {
			inside, names = append(inside, change), append(names, name)
		} else {
			staying = append(staying, change)
		}
	}
	stay, err := stays(names)
	if err != nil {
		return changes, nil
	}
	for i, change := range inside {
		if stay[i] {
			staying = append(staying, change)
		} else {
			travelling = append(travelling, change)
		}
	}
	return staying, travelling
}

// bringBack makes what commands have changed in mirrors an edit of this turn. What
// does not come back goes on record as a change of its own machine, so undo covers it there.
func (t *turnContext) bringBack(ctx context.Context) {
	t = t.owner
	for _, link := range t.session.mirrors.all() {
		link.pulling.Lock()
		if arrived := link.takeArrivals(); arrived.count > 0 {
			stays := t.pull(ctx, link, arrived)
			for _, w := range arrived.withheld {
				left, travelled := splitMirrored(link, w.changes, func(c machine.TreeChange) machine.Path { return c.Path }, stays)
				rest := machine.Checkpoint{Changes: left}
				for _, change := range link.TakenByOthers(ctx, travelled) {
					rest.Gaps = append(rest.Gaps, machine.Gap{Path: change.Path, Reason: gapTaken})
				}
				w.command.recordChanges(rest, w.awaited)
			}
		}
		link.pulling.Unlock()
	}
}

// pull returns what tells the names whose changes have stayed there.
func (t *turnContext) pull(ctx context.Context, link *mirrorLink, arrived arrivals) (stays func([]machine.Name) ([]bool, error)) {
	s := t.session
	ends, err := t.endsOf(link)
	if err == nil && !t.takesChanges(ends) {
		if err = errors.ErrUnsupported; slices.ContainsFunc(arrived.withheld, func(w withheldChanges) bool { return len(w.changes) > 0 }) {
			s.tellOfMirror(readOnlyNews(ends))
		}
	} else if err == nil {
		if arrived.count > 1 { // they may have overtaken each other
			arrived.survey = nil
		}
		err = link.Pull(ctx, ends, arrived.survey, t.witness(ctx, link, ends, arrived), func(root machine.Path, set patch.Set, take mirror.Take) error {
			return t.offer(ctx, ends, root, set, t.doubts(link, ends, arrived, root), take)
		})
		if err != nil && ctx.Err() == nil {
			s.tellOfMirror(fmt.Sprintf("What changed in %s on %s has not come back yet: %v", ends.There.Cwd, ends.There.ID, err))
		}
	}
	return func(names []machine.Name) ([]bool, error) {
		if err != nil {
			return nil, err
		}
		return link.Stays(s.ctx, ends, names)
	}
}

// endsOf fails for a mirror that only an earlier turn had selected.
func (t *turnContext) endsOf(link *mirrorLink) (*mirror.Ends, error) {
	for _, id := range t.SelectedIDs() {
		if place, known := t.Environments.KnownPlace(id); known && mirrorOf(place) != nil && mirrorOf(place).link == link {
			return mirrorOf(place).ends()
		}
	}
	return nil, errors.ErrUnsupported
}

// takesChanges is false in read-only and plan mode.
func (t *turnContext) takesChanges(ends *mirror.Ends) bool {
	return !t.Planning() && ends.Here.Profile.Writes()
}

func readOnlyNews(ends *mirror.Ends) string {
	return fmt.Sprintf("What changed in %s on %s stays there for now, because local is read-only.", ends.There.Cwd, ends.There.ID)
}

// seen returns what commands have done to each file, among those arrivals and any that have come since.
func (l *mirrorLink) seen(arrived arrivals) map[machine.Name][]machine.TreeChange {
	l.mu.Lock()
	withheld := slices.Concat(arrived.withheld, l.arrived.withheld)
	l.mu.Unlock()
	seen := map[machine.Name][]machine.TreeChange{}
	for _, w := range withheld {
		for _, change := range w.changes {
			name, _ := l.NameOf(change.Path)
			seen[name] = append(seen[name], change)
		}
	}
	return seen
}

func (t *turnContext) witness(ctx context.Context, link *mirrorLink, ends *mirror.Ends, arrived arrivals) mirror.Witness {
	seen := sync.OnceValue(func() map[machine.Name][]machine.TreeChange { return link.seen(arrived) })
	return mirror.Witness{
		Saw: func(file machine.SurveyedFile) bool {
			changes := seen()[file.Name]
			if len(changes) == 0 {
				return false
			}
			last := changes[len(changes)-1]
			return machine.SumOf(last.After) == file.Sum && last.Doubt == ""
		},
		Ask: func(q *mirror.Question) error {
			return t.declinedIfRefused(t.askForMirror(ctx, ends.Here, "Follow the loss of files on "+ends.There.ID, q))
		},
	}
}

// declinedIfRefused passes the reason of a refusal on to the model.
func (t *turnContext) declinedIfRefused(err error) error {
	if refusal, refused := errors.AsType[*tool.Refusal](err); refused {
		t.session.mirrors.tellModel(refusal.Reason)
		return mirror.ErrDeclined
	}
	return err
}

// doubts returns why undo should not take an edit from the mirror back unasked, if that is so.
func (t *turnContext) doubts(link *mirrorLink, ends *mirror.Ends, arrived arrivals, root machine.Path) func(patch.Edit) string {
	seen := link.seen(arrived)
	running := t.session.watchedMachine(ends.Remote).awaited() != nil // its checkpoint is still to come
	return func(edit patch.Edit) (doubt string) {
		reached, changes := edit.Before.Sum(), seen[machine.Name(edit.Path().RelativeTo(root))]
		for _, change := range changes {
			if machine.SumOf(change.Before) != reached {
				return doubtElsewhere
			}
			reached, doubt = machine.SumOf(change.After), cmp.Or(doubt, change.Doubt)
		}
		if !running && (reached != edit.After.Sum() || len(changes) == 0) {
			return doubtElsewhere
		}
		return doubt
	}
}

// offer is the mirror.Offer of a turn.
func (t *turnContext) offer(ctx context.Context, ends *mirror.Ends, root machine.Path, set patch.Set, doubt func(patch.Edit) string, take mirror.Take) error {
	origin := localOrigin(ends, root)
	item := t.show(thread.Item{Type: thread.FileChanges, EnvironmentID: thread.LocalID, Changes: review.Brief(describeEdits(origin, set))})
	made, err := t.editHere(ctx, ends, item.ID(), root, set, doubt, take)
	if err == nil {
		described := describeEdits(origin, made)
		item.Update(func(it *thread.Item) { it.Changes = review.Brief(described) })
		var files fileList
		files.add(described, len(described))
		t.session.mirrors.tellModel(fmt.Sprintf("From %s to local. %s", ends.There.ID, strings.TrimSpace(files.describe())))
	}
	finishItem(item, err)
	return t.declinedIfRefused(err)
}

func describeEdits(origin review.Origin, set patch.Set) []thread.FileChange {
	edits := make([]review.CommandEdit, len(set))
	for i, edit := range set {
		edits[i].Edit = edit
	}
	return review.Describe(origin, edits)
}

func localOrigin(ends *mirror.Ends, root machine.Path) review.Origin {
	return review.Origin{EnvironmentID: thread.LocalID, Cwd: ends.Here.Cwd, ResolvedCwd: root}
}

// editHere takes edits from a mirror through the gate, and returns those that were made.
// Like a command it writes the disk, from which editors merge it into unsaved text.
func (t *turnContext) editHere(ctx context.Context, ends *mirror.Ends, itemID string, root machine.Path, set patch.Set, doubt func(patch.Edit) string, take mirror.Take) (patch.Set, error) {
	s, turnID, origin := t.owner.session, t.owner.Ref.TurnID, localOrigin(ends, root)
	proposal := review.Propose(origin, set)
	action := tool.EditFiles{Place: ends.Local, Changes: proposal.Changes(), Paths: set.Paths(), Concern: mirror.Concern(set)}
	err := t.session.orchestrator.Pass(ctx, &t.Turn, itemID, action, func(grant tool.Grant) (err error) {
		doubts := map[machine.Path]string{}
		for _, edit := range set {
			if doubt != nil {
				doubts[edit.Path()] = doubt(edit)
			}
		}
		if grant.Hunks != nil {
			var declined []string
			if set, declined, err = proposal.Select(grant.Hunks); err != nil {
				return err
			} else if len(set) == 0 {
				return &tool.Refusal{Reason: "The user declined every hunk of this edit."}
			} else if len(declined) > 0 {
				s.mirrors.tellModel(termtext.Shorten("The user declined these hunks for the local folder:\n"+strings.Join(declined, ""), tool.MaxOutput))
			}
		}
		watched := s.watchedMachine(grant.Env)
		watched.catchUp(ctx)
		s.edits.mu.Lock()
		defer s.edits.mu.Unlock()
		return take(set, func() error {
			removed, err := ends.MakeWay(ctx, root, set, grant.Env.Files(), grant.Profile)
			if err = errors.Join(err, s.edits.ledger.RecordCheckpoint(turnID, origin, madeWay(removed, doubts))); err != nil {
				return err
			}
			err = s.edits.ledger.RecordInDoubt(turnID, origin, set, doubts, func() error {
				return grant.Env.Files().Commit(ctx, set.Changes(), grant.Profile)
			})
			if err == nil || errors.Is(err, machine.ErrUncertain) {
				watched.order.note(turnID, set)
				changed := thread.FilesChanged{ThreadID: s.id, EnvironmentID: thread.LocalID}
				for _, path := range set.Paths() {
					changed.URIs = append(changed.URIs, origin.Known(path))
				}
				s.events.Publish(changed)
			}
			return err
		})
	})
	return set, err
}

// madeWay gives each removed folder the doubt of the file that has taken its place.
func madeWay(removed []machine.LayoutChange, doubts map[machine.Path]string) (checkpoint review.Checkpoint) {
	for _, removal := range removed {
		change := review.CommandLayout{LayoutChange: removal}
		for path := removal.Path; change.Doubt == "" && path != "/"; path = path.Dir() {
			change.Doubt = doubts[path]
		}
		checkpoint.Layout = append(checkpoint.Layout, change)
	}
	return checkpoint
}
