package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// commitGrace is how long an interrupted commit is still waited for, to learn how it ended.
const commitGrace = 5 * time.Second

// fileSystem is the file system of a remote. With our own executor a read is
// one round trip and a commit another; codexFiles stands in for any other.
type fileSystem struct {
	remote *Machine

	mu      sync.Mutex
	repairs []string
}

// Files returns the machine's file system.
func (r *Machine) Files() envs.ExecutorFileSystem { return &r.files }

func (f *fileSystem) Repairs() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	repairs := f.repairs
	f.repairs = nil
	return repairs
}

func (f *fileSystem) heard(repairs []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repairs = append(f.repairs, repairs...)
}

// confine returns the part of a request that carries profile.
func confine(profile sandbox.Profile) (execproto.Confined, error) {
	intent, err := execproto.EncodeIntent(profile)
	return execproto.Confined{Sandbox: intent}, err
}

// fileError gives an executor's refusal the cause that it had over there.
func fileError(err error) error {
	refusal, ok := errors.AsType[*jsonrpc2.Error](err)
	if !ok {
		return err
	}
	cause := &execproto.FileError{Code: refusal.Code, Message: refusal.Message}
	_ = json.Unmarshal(refusal.Data, &cause.Data) // only ours says more than the code
	return cause
}

var errMiscounted = errors.New("the executor's answer does not fit the request")

func (f *fileSystem) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	return f.read(ctx, paths, execproto.ReadBatchParams{Limit: limit}, profile)
}

// read completes params for each batch of paths.
func (f *fileSystem) read(ctx context.Context, paths []machine.Path, params execproto.ReadBatchParams, profile sandbox.Profile) ([]machine.File, error) {
	profile, err := f.remote.enforceable(ctx, profile)
	if err != nil {
		return nil, err
	}
	params.Limit = min(params.Limit, machine.MaxFileSize)
	if ours, err := f.remote.supports(ctx, execproto.CanBatchReads); err != nil {
		return nil, err
	} else if !ours {
		return codexFiles{f.remote}.read(ctx, paths, params.Limit, profile)
	}
	if params.Confined, err = confine(profile); err != nil {
		return nil, err
	}
	files := make([]machine.File, len(paths))
	wanted := make([]*machine.File, len(paths))
	for i, path := range paths {
		files[i].Path, wanted[i] = path, &files[i]
	}
	for len(wanted) > 0 {
		batch := wanted[:min(len(wanted), execproto.MaxBatch)]
		unfinished, err := f.readBatch(ctx, batch, params)
		if err != nil {
			return nil, err
		}
		wanted = slices.Concat(unfinished, wanted[len(batch):])
	}
	f.markAliases(ctx, files, profile)
	return files, nil
}

// readBatch reads on in files, and returns those that did not fit into the answer.
func (f *fileSystem) readBatch(ctx context.Context, files []*machine.File, params execproto.ReadBatchParams) (unfinished []*machine.File, err error) {
	params.Reads = make([]execproto.Read, len(files))
	for i, file := range files {
		params.Reads[i] = execproto.Read{Path: file.Path, Offset: int64(len(file.Data))}
	}
	batch, err := query(ctx, f.remote, execproto.FileReadBatch, params)
	if err != nil {
		return nil, fileError(err)
	}
	f.heard(batch.Repairs)
	if len(batch.Files) != len(files) || batch.Files[0].More && len(batch.Files[0].Data) == 0 {
		return nil, errMiscounted
	}
	for i, found := range batch.Files {
		file := files[i]
		if len(file.Data) > 0 {
			found.Data = append(file.Data, found.Data...)
		}
		if int64(len(found.Data)) > params.Limit {
			return nil, errMiscounted
		}
		*file = machine.File{
			Path: file.Path, Resolved: cmp.Or(found.Resolved, file.Path), Kind: found.Kind, Mode: found.Mode,
			Size: found.Size, Data: found.Data, MissingDirs: found.MissingDirs, HardLinked: found.HardLinked, Fresh: found.Fresh,
			Guarded: found.Guarded, Err: found.Err.Cause(),
		}
		if found.LinkAt != "" {
			file.Link = &machine.Link{At: found.LinkAt, Target: string(found.LinkTarget)}
		}
		if found.More {
			unfinished = append(unfinished, file)
		}
	}
	return unfinished, nil
}

func (f *fileSystem) Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) ([]machine.Entry, bool, error) {
	profile, err := f.remote.enforceable(ctx, profile)
	if err != nil {
		return nil, false, err
	}
	ours, err := f.remote.supports(ctx, execproto.CanBatchReads)
	if err != nil {
		return nil, false, err
	}
	if !ours {
		profile = forReading(profile)
	}
	confined, err := confine(profile)
	if err != nil {
		return nil, false, err
	}
	result, err := query(ctx, f.remote, execproto.FileWalk, execproto.WalkParams{
		PathParams: execproto.PathParams{Path: dir, Confined: confined},
		Options: execproto.WalkOptions{
			MaxDepth:       min(max(limits.Depth-1, 0), execproto.MaxWalkDepth),
			MaxDirectories: min(cmp.Or(limits.Folders, execproto.MaxWalkFolders), execproto.MaxWalkFolders),
			MaxEntries:     min(max(limits.Entries, 1), execproto.MaxWalkEntries),
			FollowLinks:    limits.FollowLinks, PruneHidden: limits.SkipHidden,
		},
	})
	entries := make([]machine.Entry, len(result.Entries))
	for i, entry := range result.Entries {
		entries[i] = machine.Entry(entry)
	}
	return entries, result.Truncated, fileError(err)
}

func (f *fileSystem) Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	profile, err := f.remote.enforceable(ctx, profile)
	if err != nil {
		return err
	}
	ours, err := f.remote.supports(ctx, execproto.CanCommit)
	if err != nil {
		return err
	}
	size := 0
	for _, change := range changes {
		if change.After != nil {
			if size += len(change.After.Data); len(change.After.Data) > machine.MaxFileSize {
				return fmt.Errorf("%s: %w", change.Path, machine.ErrTooLarge)
			}
		}
	}
	if size > execproto.MaxUploads {
		return fmt.Errorf("one edit can write at most %d MiB on another machine", execproto.MaxUploads>>20)
	}
	if !ours {
		return codexFiles{f.remote}.commit(ctx, changes, profile)
	}
	params, err := f.prepare(ctx, changes, profile)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}

	ctx, cancel := envs.Outlasting(ctx, commitGrace)
	defer cancel()
	outcome, err := call(ctx, f.remote, execproto.FileCommit, params)
	if errors.Is(err, envs.ErrOutcomeUnknown) || err != nil && ctx.Err() != nil {
		return f.inquire(ctx, params.CommitRef, changes, profile)
	}
	f.heard(outcome.Repairs)
	return cmp.Or(fileError(err), outcome.Err.Cause())
}

// prepare returns the request for a commit, and uploads what does not fit into it.
func (f *fileSystem) prepare(ctx context.Context, changes []machine.Change, profile sandbox.Profile) (params execproto.CommitParams, err error) {
	params.ID = rand.Text()
	if params.Confined, err = confine(profile); err != nil {
		return params, err
	}
	room := execproto.MaxPayload
	for i, change := range changes {
		params.Changes = append(params.Changes, execproto.Change{Path: change.Path, Before: change.Before, From: change.From, Prune: change.Prune})
		after := change.After
		if after == nil {
			continue
		}
		uploaded := max(len(after.Data)-room, 0)
		room -= len(after.Data) - uploaded
		params.Changes[i].After = &execproto.Content{Uploaded: uploaded, Data: after.Data[uploaded:], Link: after.Link, Mode: after.Mode}
		for chunk := range slices.Chunk(after.Data[:uploaded], execproto.MaxPayload) {
			_, err := call(ctx, f.remote, execproto.FileUpload, execproto.UploadParams{CommitRef: params.CommitRef, Change: i, Chunk: chunk})
			if errors.Is(err, envs.ErrOutcomeUnknown) {
				err = f.notMade()
			}
			if err != nil {
				return params, err
			}
		}
	}
	return params, nil
}

// inquire finds out what became of a commit whose answer was lost. It never sends it again.
func (f *fileSystem) inquire(ctx context.Context, commit execproto.CommitRef, changes []machine.Change, profile sandbox.Profile) error {
	paths := machine.PathsOf(changes)
	outcome, err := query(ctx, f.remote, execproto.FileCommitOutcome, commit)
	f.heard(outcome.Repairs)
	if err == nil && !outcome.Unseen {
		return outcome.Err.Cause()
	}
	// It never arrived, or the executor that had it is gone. The files tell.
	var files []machine.File
	if err == nil {
		files, err = f.Read(ctx, paths, machine.MaxFileSize, profile)
	}
	if err != nil {
		return fmt.Errorf("%w: %s did not say whether it made the edit of %s, which is all or nothing: %s", machine.ErrUncertain, f.remote.ID(), paths, err.Error())
	}
	made, untouched := true, true
	for i, file := range files {
		content, err := file.Content()
		sum := content.Sum()
		made = made && err == nil && sum == changes[i].After.Sum()
		untouched = untouched && err == nil && sum == changes[i].Before
	}
	switch {
	case made:
		return nil
	case untouched:
		return f.notMade()
	default:
		return fmt.Errorf("%w: the link to %s broke during the edit of %s, and they are now neither as before nor as after it", machine.ErrUncertain, f.remote.ID(), paths)
	}
}

func (f *fileSystem) notMade() error {
	return fmt.Errorf("the link to %s broke, and the edit was not made", f.remote.ID())
}

func (f *fileSystem) Rearrange(ctx context.Context, changes []machine.LayoutChange, profile sandbox.Profile) (outcomes []error, err error) {
	if able, err := f.remote.supports(ctx, execproto.CanRearrange); err != nil {
		return nil, err
	} else if !able {
		return nil, fmt.Errorf("the executor of %s cannot restore folders: %w", f.remote.ID(), errors.ErrUnsupported)
	}
	if profile, err = f.remote.enforceable(ctx, profile); err != nil {
		return nil, err
	}
	confined, err := confine(profile)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(changes, execproto.MaxBatch) {
		result, err := call(ctx, f.remote, execproto.FileRearrange, execproto.RearrangeParams{Changes: batch, Confined: confined})
		if err != nil {
			return nil, fileError(err)
		} else if len(result.Errors) != len(batch) {
			return nil, fmt.Errorf("%s sent %d outcomes for %d changes", f.remote.ID(), len(result.Errors), len(batch))
		}
		for _, failure := range result.Errors {
			outcomes = append(outcomes, failure.Cause())
		}
	}
	return outcomes, nil
}
