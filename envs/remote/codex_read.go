package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// codexCalls is how many requests wait for an executor at once.
const codexCalls = 32

// codexFiles makes do with the methods of Codex's executor, which cannot tell
// a file's mode or a link's target, and takes a dangling link for nothing.
type codexFiles struct{ remote *Machine }

// forReading drops a profile that hides nothing, as that executor starts a sandbox for each call that has one.
func forReading(profile sandbox.Profile) sandbox.Profile {
	if !profile.Confines() || len(profile.DenyRead) == 0 {
		return sandbox.Unconfined()
	}
	return profile
}

// eachOf runs work for every index below n, many at once, until one fails.
func eachOf(ctx context.Context, n int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(codexCalls)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

// refusal separates what an executor said about one path from a failure to ask it.
func refusal(err error) (*execproto.FileError, error) {
	if refused, ok := errors.AsType[*execproto.FileError](fileError(err)); ok {
		return refused, nil
	}
	return nil, err
}

func (f codexFiles) read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	return f.readWhen(ctx, paths, limit, profile, func() error { return nil })
}

// readWhen looks at the paths at once, but reads their data only when ready has returned.
func (f codexFiles) readWhen(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile, ready func() error) ([]machine.File, error) {
	confined, err := confine(forReading(profile))
	if err != nil {
		return nil, err
	}
	known, err := f.metadata(ctx, paths, confined)
	if err == nil {
		err = ready()
	}
	if err != nil {
		return nil, err
	}
	files := make([]machine.File, len(paths))
	err = eachOf(ctx, len(paths), func(ctx context.Context, i int) error {
		file := &files[i]
		file.Path = paths[i]
		err := f.describe(ctx, file, known, confined)
		if err == nil { // that executor shows a hidden file as an empty one, or as none
			err = profile.CheckRead(file.Resolved)
		}
		if err == nil && file.Kind == machine.Regular && limit > 0 {
			err = f.fill(ctx, file, limit, confined)
		}
		if refused, failure := refusal(err); refused != nil {
			file.Err = refused
		} else if errors.Is(failure, sandbox.ErrDenied) {
			file.Err = failure
		} else {
			return failure
		}
		return nil
	})
	if err == nil {
		f.remote.files.markAliases(ctx, files, profile)
	}
	return files, err
}

// metadata looks at paths and at all the folders above them.
func (f codexFiles) metadata(ctx context.Context, paths []machine.Path, confined execproto.Confined) (map[machine.Path]execproto.MetadataResult, error) {
	known := map[machine.Path]execproto.MetadataResult{}
	for _, path := range paths {
		for _, seen := known[path]; !seen; _, seen = known[path] {
			known[path], path = execproto.MetadataResult{}, path.Dir()
		}
	}
	batched, err := f.remote.supports(ctx, execproto.CanBatchMetadata)
	if err != nil {
		return nil, err
	}
	paths = slices.Collect(maps.Keys(known))
	var results []execproto.MetadataResult
	if batched {
		for chunk := range slices.Chunk(paths, execproto.MaxBatch) {
			batch, err := query(ctx, f.remote, execproto.FileMetadataBatch, execproto.PathsParams{Paths: chunk, Confined: confined})
			if err != nil {
				return nil, fileError(err)
			}
			results = append(results, batch.Results...)
		}
	} else {
		results = make([]execproto.MetadataResult, len(paths))
		err = eachOf(ctx, len(paths), func(ctx context.Context, i int) error {
			found, err := query(ctx, f.remote, execproto.FileMetadata, execproto.PathParams{Path: paths[i], Confined: confined})
			if err == nil {
				results[i].Ok = &found
			}
			results[i].Err, err = refusal(err)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if len(results) != len(paths) {
		return nil, errMiscounted
	}
	for i, path := range paths {
		known[path] = results[i]
	}
	return known, nil
}

// describe fills in all of file but its data.
func (f codexFiles) describe(ctx context.Context, file *machine.File, known map[machine.Path]execproto.MetadataResult, confined execproto.Confined) (err error) {
	existing, missing := file.Path, 0
	for ; known[existing].Ok == nil && existing != "/"; existing = existing.Dir() {
		missing++
	}
	own := known[file.Path]
	belowFile := known[existing].Ok != nil && !known[existing].Ok.IsDirectory
	switch {
	case own.Ok == nil && (belowFile || errors.Is(own.Err.Cause(), fs.ErrNotExist)):
		file.Kind, file.MissingDirs = machine.Missing, missing-1
	case own.Ok == nil && own.Err == nil:
		return errMiscounted
	case own.Ok == nil:
		return own.Err
	case own.Ok.IsFile:
		file.Kind, file.Size = machine.Regular, own.Ok.Size
	case own.Ok.IsDirectory:
		file.Kind = machine.Directory
	default:
		file.Kind = machine.Special
	}

	// resolve asks only about a path that has a link in it.
	resolve := func(path machine.Path) (machine.Path, error) {
		for part := path; part != "/"; part = part.Dir() {
			if found := known[part].Ok; found != nil && found.IsSymlink {
				canonical, err := query(ctx, f.remote, execproto.FileCanonicalize, execproto.PathParams{Path: path, Confined: confined})
				return canonical.Path, err
			}
		}
		return path, nil
	}
	resolved, err := resolve(existing)
	file.Resolved = resolved.Resolve(file.Path.RelativeTo(existing))
	if err == nil && own.Ok != nil && own.Ok.IsSymlink {
		resolved, err = resolve(file.Path.Dir())
		file.Link = &machine.Link{At: resolved.Resolve(file.Path.Base())}
	}
	return err
}

func (f codexFiles) fill(ctx context.Context, file *machine.File, limit int64, confined execproto.Confined) error {
	where := execproto.PathParams{Path: file.Resolved, Confined: confined}
	if file.Size <= max(min(limit, execproto.MaxPayload), execproto.MaxBlock) {
		whole, err := query(ctx, f.remote, execproto.FileRead, where)
		file.Size = int64(len(whole.Data))
		file.Data = whole.Data[:min(file.Size, limit)]
		return err
	}
	return f.withHandle(ctx, execproto.OpenParams{PathParams: where}, func(handle execproto.Handle) error {
		for offset := int64(0); offset < limit; offset = int64(len(file.Data)) {
			block, err := call(ctx, f.remote, execproto.FileReadBlock, execproto.ReadBlockParams{Handle: handle, Offset: offset, Length: int(min(limit-offset, execproto.MaxBlock))})
			if file.Data = append(file.Data, block.Chunk...); err != nil || block.EOF || len(block.Chunk) == 0 {
				file.Size = int64(len(file.Data))
				return err
			}
		}
		return nil
	})
}

func (f codexFiles) withHandle(ctx context.Context, open execproto.OpenParams, use func(execproto.Handle) error) error {
	open.ID = rand.Text()
	if _, err := call(ctx, f.remote, execproto.FileOpen, open); err != nil {
		return err
	}
	err := use(open.Handle)
	ctx, cancel := envs.Outlasting(ctx, commitGrace)
	defer cancel()
	if _, closeErr := call(ctx, f.remote, execproto.FileClose, open.Handle); err == nil {
		err = closeErr
	}
	return err
}
