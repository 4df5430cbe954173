package execserver

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
)

// maxWatches leaves most of the user's 128 inotify instances to their editor.
const maxWatches = 8

// watchMissing declines whatever it cannot promise: the client then looks for itself.
func (f *files) watchMissing(_ hostfs.Access, p execproto.WatchParams) (execproto.Watching, error) {
	if err := checkBatch(len(p.Missing)); err != nil {
		return execproto.Watching{}, err
	}
	watcher, err := hostfs.NewWatcher()
	if err != nil {
		return execproto.Watching{}, nil
	}
	holds := f.holds(watcher, p)

	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.watches[p.ID]; old != nil {
		_ = old.Close()
		delete(f.watches, p.ID)
	}
	if !holds || f.stopped || len(f.watches) == maxWatches {
		_ = watcher.Close()
		return execproto.Watching{}, nil
	}
	f.watches[p.ID] = watcher
	f.watching.Go(func() { f.watch(watcher, p) })
	return execproto.Watching{Watching: true}, nil
}

func (f *files) watch(watcher *hostfs.Watcher, p execproto.WatchParams) {
	for watching := true; watching; {
		watching = watcher.Wait() == nil && f.holds(watcher, p)
	}
	f.mu.Lock()
	wanted := f.watches[p.ID] == watcher && !f.stopped
	if wanted {
		delete(f.watches, p.ID)
	}
	f.mu.Unlock()
	if wanted {
		_ = f.peer.Notify(context.Background(), execproto.FileMissingChanged, p.Watch)
		_ = watcher.Close()
	}
}

// holds watches the folders as they are now, and only then checks the paths, so that no change slips between.
func (f *files) holds(watcher *hostfs.Watcher, p execproto.WatchParams) bool {
	watched := p.Missing
	if p.Present != "" {
		watched = append(slices.Clip(watched), p.Present)
	}
	if watcher.Add(watched) != nil {
		return false
	}
	access, err := f.access(p.Confined)
	if err == nil && p.Present != "" {
		_, err = access.Stat(p.Present)
	}
	return err == nil && !slices.ContainsFunc(p.Missing, func(path machine.Path) bool {
		_, err := access.Stat(path)
		return !errors.Is(err, fs.ErrNotExist)
	})
}
