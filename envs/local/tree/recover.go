package tree

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
)

// Recover returns what has changed since an owner's commands were last taken under watch in a turn, by
// this process or one that has ended. It is nil if that is no longer known. Anybody may have made those changes.
func (x *Index) Recover(ctx context.Context, name, turn string) (*machine.Checkpoint, error) {
	x.firstUse.Do(x.setUp)
	x.dropBacklog(name, turn)
	snapshots, latest := x.snapshots(name, turn)
	if latest == nil {
		return nil, nil
	}
	then := &owner{name: name, hidden: latest.Watch.Hidden}
	var unknown []machine.Gap
	for _, path := range latest.Watch.Roots {
		if s := snapshots[path]; s != nil {
			then.roots = append(then.roots, s.restore(&x.settings))
		} else {
			unknown = append(unknown, lost.at(path))
		}
	}
	for _, r := range then.roots {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		then.receive(r, r.refresh(true), nil)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed.Load() {
		return nil, errClosed
	}
	checkpoint := x.checkpointLocked(then)
	checkpoint.Gaps = append(checkpoint.Gaps, unknown...)
	o := x.ownerLocked(name)
	o.leftOut, o.used = append(o.leftOut, then.leftOut...), time.Now()
	return &checkpoint, nil
}

// dropBacklog forgets what an owner has yet to hear of a turn, as the recovery reports that too.
func (x *Index) dropBacklog(name, turn string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o := x.owners[name]; o != nil && o.turn == turn {
		x.refreshLocked(o.roots)
		o.backlog, o.exceeded = backlog{}, nil
	}
}

// Abandon says that a client has gone, perhaps without a Checkpoint. What Recover needs then outlasts Close.
func (x *Index) Abandon() { x.holding.abandon() }

// snapshots returns the latest of each root, and the latest of all.
func (x *Index) snapshots(owner, turn string) (byRoot map[machine.Path]*snapshot, latest *snapshot) {
	byRoot = map[machine.Path]*snapshot{}
	for _, dir := range x.holding.all() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), journalSuffix) {
				continue
			}
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			s := readSnapshot(data, owner, turn)
			if s == nil || byRoot[s.Root] != nil && byRoot[s.Root].Scanned.After(s.Scanned) {
				continue
			}
			if s.holding, byRoot[s.Root] = dir, s; latest == nil || s.Scanned.After(latest.Scanned) {
				latest = s
			}
		}
	}
	return byRoot, latest
}

// restore returns a root that has last been scanned at the mark.
func (s *snapshot) restore(shared *settings) *root {
	r := newRoot(shared, s.Root, s.Watch.Hidden)
	r.mode, r.scanned = s.Mode, s.Scanned
	r.outer, _ = r.surroundings()
	s.fill(r, r.top, "", r.outer.repo, readStore(filepath.Join(s.holding, storeName)))
	return r
}

func (s *snapshot) fill(r *root, f *folder, path string, repo *git.Repository, copies map[git.ID]*blob) {
	var flagsOf []int64
	for c := s.folders[path]; len(c) > 0; {
		e, flags := c.entry()
		f.entries, flagsOf = append(f.entries, e), append(flagsOf, flags)
	}
	r.count.Add(int64(len(f.entries)))
	if f.find(".git") != nil {
		f.repo = git.Open(string(r.path) + path)
		repo = f.repo
	}
	for i, flags := range flagsOf {
		switch e := &f.entries[i]; {
		case flags&isFolder != 0:
			e.folder = &folder{parent: f, ignored: flags&isIgnoredFolder != 0}
			s.fill(r, e.folder, path+"/"+e.name, repo, copies)
		case flags&(inPack|inStore) != 0:
			if flags&inPack != 0 {
				e.content.pack = repo.Holder(e.content.id)
			} else {
				e.content.copy = copies[e.content.id]
			}
			if !e.content.kept() {
				e.gap = lost
			}
		}
	}
}
