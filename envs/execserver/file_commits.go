package execserver

import (
	"context"
	"maps"
	"slices"
	"sync"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
)

const (
	rememberedCommits = 1024
	maxCommitID       = 64
)

// A commitLog remembers how the latest commits ended, for clients that missed the answer.
type commitLog struct {
	mu      sync.Mutex
	entries map[string]*commitEntry
	order   []string
}

type commitEntry struct {
	done    chan struct{}
	outcome execproto.Outcome // set before done is closed
}

// claim returns the entry for id. Whoever is first must settle it.
func (l *commitLog) claim(id string) (entry *commitEntry, first bool, err error) {
	if id == "" || len(id) > maxCommitID {
		return nil, false, badParams("a commit id has 1 to %d bytes", maxCommitID)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry := l.entries[id]; entry != nil {
		return entry, false, nil
	}
	if l.entries == nil {
		l.entries = map[string]*commitEntry{}
	}
	if l.order = append(l.order, id); len(l.order) > rememberedCommits {
		delete(l.entries, l.order[0])
		l.order = l.order[1:]
	}
	l.entries[id] = &commitEntry{done: make(chan struct{})}
	return l.entries[id], true, nil
}

// once returns the outcome of the commit with that id, and has decide give it if it is the first to ask.
func (f *files) once(ctx context.Context, id string, decide func() execproto.Outcome) (execproto.Outcome, error) {
	entry, first, err := f.commits.claim(id)
	if err != nil {
		return execproto.Outcome{}, err
	}
	rpc.Async(ctx)
	if first {
		defer close(entry.done)
		entry.outcome.Err = execproto.NewFileError(machine.ErrUncertain) // should decide panic
		entry.outcome = decide()
		return entry.outcome, nil
	}
	select {
	case <-entry.done:
		return entry.outcome, nil
	case <-ctx.Done():
		return execproto.Outcome{}, ctx.Err()
	}
}

type uploadKey struct {
	commitID string
	change   int
}

func (f *files) upload(_ context.Context, p execproto.UploadParams) (execproto.Empty, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(p.Chunk) == 0 || len(p.ID) > maxCommitID {
		return execproto.Empty{}, badParams("an upload has a chunk, and a commit id of at most %d bytes", maxCommitID)
	}
	if f.uploaded+len(p.Chunk) > execproto.MaxUploads {
		clear(f.uploads) // most were abandoned, and the others' commits will notice
		f.uploaded = 0
		return execproto.Empty{}, badRequest("uploads have reached the limit of %d MiB", execproto.MaxUploads>>20)
	}
	key := uploadKey{p.ID, p.Change}
	f.uploads[key] = append(f.uploads[key], p.Chunk)
	f.uploaded += len(p.Chunk)
	return execproto.Empty{}, nil
}

func (f *files) takeUploads(commitID string) map[int][][]byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := map[int][][]byte{}
	maps.DeleteFunc(f.uploads, func(key uploadKey, chunks [][]byte) bool {
		if key.commitID == commitID {
			taken[key.change] = chunks
			f.uploaded -= sizeOf(chunks)
		}
		return key.commitID == commitID
	})
	return taken
}

func sizeOf(chunks [][]byte) (size int) {
	for _, chunk := range chunks {
		size += len(chunk)
	}
	return size
}

func (f *files) commit(ctx context.Context, p execproto.CommitParams) (execproto.Outcome, error) {
	uploads := f.takeUploads(p.ID)
	profile, err := execproto.DecodeIntent(p.Sandbox)
	if err != nil {
		return execproto.Outcome{}, badParams("%v", err)
	}
	changes := make([]machine.Change, len(p.Changes))
	for i, change := range p.Changes {
		changes[i] = machine.Change{Path: change.Path, Before: change.Before, From: change.From, Prune: change.Prune}
		if after := change.After; after != nil {
			if size := sizeOf(uploads[i]); size != after.Uploaded {
				return execproto.Outcome{}, badRequest("%d of %d bytes were uploaded for %q", size, after.Uploaded, change.Path)
			}
			if after.Uploaded > 0 {
				after.Data = slices.Concat(append(uploads[i], after.Data)...)
				delete(uploads, i)
			}
			changes[i].After = &machine.Content{Data: after.Data, Link: after.Link, Mode: after.Mode}
		}
	}
	defer f.standing.recheck()
	return f.once(ctx, p.ID, func() execproto.Outcome {
		return execproto.Outcome{Err: execproto.NewFileError(f.Commit(changes, profile)), Repairs: f.Repairs()}
	})
}

// commitOutcome also sees to it that a commit which is still on its way never runs.
func (f *files) commitOutcome(ctx context.Context, p execproto.CommitRef) (execproto.Outcome, error) {
	return f.once(ctx, p.ID, func() execproto.Outcome {
		f.Settle() // the executor before this one may have had it
		return execproto.Outcome{Unseen: true, Repairs: f.Repairs()}
	})
}

func (f *files) rearrange(_ context.Context, p execproto.RearrangeParams) (result execproto.Rearranged, _ error) {
	profile, err := execproto.DecodeIntent(p.Sandbox)
	if err != nil {
		return result, badParams("%v", err)
	}
	for _, err := range f.Rearrange(p.Changes, profile) {
		result.Errors = append(result.Errors, execproto.NewFileError(err))
	}
	return result, nil
}
