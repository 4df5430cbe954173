package tree

import (
	"context"
	"slices"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// ownerLifetime is how long the versions of an owner without commands can still be fetched.
const ownerLifetime = time.Hour

// An owner is the commands of one thread.
type owner struct {
	name     string
	turn     string
	commands map[*Command]bool // true for those that are watched
	roots    []*root
	profile  sandbox.Profile
	hidden   machine.Hidden
	named    namedFiles // by the commands that are watched
	notice   *notice
	used     time.Time

	backlog                 // since the last checkpoint
	exceeded []machine.Path // the roots of the steps that it had no room for
	leftOut  []leftOut
	// replaced keeps the copies that its mark in the journals needs.
	replaced []*blob
}

func (o *owner) watched() bool {
	for _, watched := range o.commands {
		if watched {
			return true
		}
	}
	return false
}

// A Command is one that runs under a machine.Watch.
type Command struct {
	index *Index
	owner *owner
	// endedWatched, under the Index's lock, says that its exit is due a checkpoint.
	endedWatched bool
}

// Begin returns once the content of the roots is safe. All that changes from then on is the command's.
func (x *Index) Begin(ctx context.Context, watch machine.Watch, profile sandbox.Profile) (*Command, error) {
	c := &Command{index: x}
	return c, x.withRoots(ctx, watch.Roots, watch.Hidden, func(roots []*root) {
		c.owner = x.admitLocked(watch, roots, profile)
		c.owner.commands[c] = true
		x.announceLocked(c.owner)
	})
}

// Watch watches an owner's running commands again, until the next stop.
func (x *Index) Watch(ctx context.Context, watch machine.Watch, profile sandbox.Profile) error {
	return x.withRoots(ctx, watch.Roots, watch.Hidden, func(roots []*root) {
		o := x.admitLocked(watch, roots, profile)
		for c := range o.commands {
			o.commands[c] = true
		}
		x.announceLocked(o)
	})
}

// admitLocked settles what has changed so far, and returns the owner with its new roots.
func (x *Index) admitLocked(watch machine.Watch, roots []*root, profile sandbox.Profile) *owner {
	for _, o := range x.owners {
		if len(o.commands) == 0 && time.Since(o.used) > ownerLifetime {
			delete(x.owners, o.name)
		}
	}
	o := x.ownerLocked(watch.Owner)
	if o.turn != watch.Turn { // the end of the last one was not heard, if anything is left
		o.turn, o.backlog, o.exceeded = watch.Turn, backlog{}, nil
		o.unwatch()
		clear(o.named)
	}
	if o.watched() {
		for _, r := range o.roots {
			if !slices.Contains(roots, r) {
				roots = append(roots, r)
			}
		}
	}
	for _, r := range roots {
		r.hiding.set(x.hiddenInLocked(r, watch.Hidden))
	}
	x.refreshLocked(roots)
	for path, now := range stampNamed(watch.Named) {
		if _, known := o.named[path]; !known {
			o.named[path] = now
		}
	}
	newRoots := slices.ContainsFunc(roots, func(r *root) bool { return !slices.Contains(o.roots, r) })
	o.roots, o.profile, o.hidden, o.used = roots, profile, watch.Hidden, time.Now()
	if newRoots || !o.watched() {
		x.markLocked(o)
	}
	x.store.purge()
	return o
}

func (x *Index) ownerLocked(name string) *owner {
	if x.owners[name] == nil {
		x.owners[name] = &owner{name: name, commands: map[*Command]bool{}, named: namedFiles{}}
	}
	return x.owners[name]
}

func (o *owner) unwatch() {
	for c := range o.commands {
		o.commands[c] = false
	}
}

// settleLocked gives up recovery once no command has been watched for a while, so that a kill leaves nothing behind.
func (x *Index) settleLocked() {
	if x.settling != nil {
		x.settling.Reset(settleTime)
		return
	}
	x.settling = time.AfterFunc(settleTime, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.holding.setNeeded(len(x.watchedLocked()) > 0)
	})
}

// End stops watching the command. It may be repeated.
func (c *Command) End() {
	x, o := c.index, c.owner
	x.mu.Lock()
	defer x.mu.Unlock()
	if o.commands[c] {
		x.refreshLocked(o.roots)
		c.endedWatched = true
	}
	delete(o.commands, c)
	o.used = time.Now()
	x.announceLocked(o)
}

// Checkpoint ends the command, and returns what its exit carries.
func (c *Command) Checkpoint() machine.Checkpoint {
	c.End()
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	if !c.endedWatched {
		return machine.Checkpoint{}
	}
	return c.index.checkpointLocked(c.owner)
}

// Checkpoint reports what an owner's commands have changed so far. With stop, they are watched no longer.
func (x *Index) Checkpoint(_ context.Context, name string, stop bool) (machine.Checkpoint, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	o := x.owners[name]
	if o == nil || !o.watched() && len(o.steps)+len(o.exceeded) == 0 {
		return machine.Checkpoint{}, nil
	}
	if o.watched() {
		x.refreshLocked(o.roots)
	}
	if stop {
		o.unwatch()
		x.announceLocked(o)
	}
	return x.checkpointLocked(o), nil
}

func (x *Index) watchedLocked() (owners []*owner) {
	for _, o := range x.owners {
		if o.watched() {
			owners = append(owners, o)
		}
	}
	return owners
}

// refreshLocked scans roots, and the watched ones that share files with them.
// It gives each difference to the owners that are watched there.
func (x *Index) refreshLocked(roots []*root) {
	if x.closed.Load() {
		return
	}
	watched, all := x.watchedLocked(), slices.Clone(roots)
	for _, o := range watched {
		for _, r := range o.roots {
			if !slices.Contains(all, r) && slices.ContainsFunc(roots, func(asked *root) bool { return overlap(asked.path, r.path) }) {
				all = append(all, r)
			}
		}
	}
	x.store.tidy()
	for _, r := range all {
		since := r.scanned
		found := r.refresh(slices.ContainsFunc(watched, func(o *owner) bool { return slices.Contains(o.roots, r) }))
		for _, o := range watched {
			if len(found.steps) > 0 && slices.Contains(o.roots, r) {
				o.receive(r, found, x.rivalRoots(o, watched, since))
			}
		}
	}
}

// rivalRoots returns where the commands of others may have been writing.
func (x *Index) rivalRoots(o *owner, watched []*owner, since time.Time) []machine.Path {
	paths := x.noticedRoots(o.name, since)
	for _, other := range watched {
		if other != o {
			paths = append(paths, pathsOf(other.roots)...)
		}
	}
	return paths
}

func (o *owner) receive(from *root, found *backlog, rivals []machine.Path) {
	if o.noteLosses(found) {
		o.exceed(from.path)
	}
	for _, s := range found.steps {
		if deepest(o.roots, s.path) == from {
			s.contested = slices.ContainsFunc(rivals, func(rival machine.Path) bool { return rival.Contains(s.path) })
			if !o.add(s, from.maxChanges) {
				o.exceed(from.path)
			} else if s.before.copy != nil && len(o.replaced) < from.maxChanges {
				o.replaced = append(o.replaced, s.before.copy)
			}
		}
	}
}

func (o *owner) exceed(root machine.Path) {
	if !slices.Contains(o.exceeded, root) {
		o.exceeded = append(o.exceeded, root)
	}
}

func pathsOf(roots []*root) []machine.Path {
	paths := make([]machine.Path, len(roots))
	for i, r := range roots {
		paths[i] = r.path
	}
	return paths
}
